"""The import-labels and evaluate commands."""

import json
from collections.abc import Sequence
from pathlib import Path

from skyfauna.api.destination import destination, saved
from skyfauna.api.results import Result
from skyfauna.evaluate.stage import scored
from skyfauna.events import QUIET, Reporter, by_label, counted
from skyfauna.files import Location, several
from skyfauna.intake.labels import survey_of_labels
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import EvaluateSettings, FootprintSettings, ImportSettings
from skyfauna.survey.reader import Surveyish, path_of
from skyfauna.survey.writer import taking_over


def import_labels(
    labels: Location,
    output: Location | None = None,
    footprints: Surveyish | None = None,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
    imagery: Location | Sequence[Location] | None = None,
    importing: ImportSettings = ImportSettings(),
) -> Result:
    """Import labels as a survey. Labels with no score are logged as a person's verdicts."""
    sources = several(imagery)
    path, earlier = destination(output, [labels, footprints, *sources])
    made = survey_of_labels(labels, sources, footprints, importing, placement, reporter)
    survey = taking_over(made, earlier, imported=True)
    rows, images = survey.detections, survey.coverage["image"].nunique()
    summary = f"{by_label(rows, 'detection')} in {counted(images, 'image')}."
    found = [summary], {"detections": len(rows), "images": images}
    return saved(survey, path, found, reporter, imported=True)


def evaluate(
    detections: Surveyish,
    labels: Surveyish,
    output: Location | None = None,
    matching: EvaluateSettings = EvaluateSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Score detections against true labels, on the images that have both."""
    if output:
        check_output(Path(output), map(path_of, (detections, labels)), (".json",))
    summary, figures = scored(detections, labels, matching, reporter)
    if output:
        with replacing(Path(output)) as scratch:
            scratch.write_text(json.dumps(figures, indent=2), encoding="utf-8")
    return Result(summary, figures, Path(output) if output else None)
