"""The first and last steps of a command that writes a survey: check the output, and save."""

from collections.abc import Iterable
from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.events import Findings, Reporter
from skyfauna.files import Location
from skyfauna.layers import schema
from skyfauna.layers.writer import FORMATS, check_layers_output
from skyfauna.survey import writer
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.survey import Survey
from skyfauna.survey.writer import conflicts_in_words, strays_in_words, survey_at


def destination(
    output: Location | None, inputs: Iterable[Surveyish | None], formats: tuple[str, ...] = FORMATS
) -> tuple[Path | None, Survey]:
    """Check the output before any work is done. Returns it, and the survey it would replace."""
    path = None if output is None else Path(output)
    if path:
        check_layers_output(path, map(path_of, inputs), formats)
    return path, survey_at(path)


def save_survey(survey: Survey, output: Location) -> Survey:
    """Write a survey. Any edits to its layers are logged as verdicts."""
    return writer.save_survey(open_survey(survey), output)


def saved(
    survey: Survey, output: Path | None, found: Findings, reporter: Reporter, imported: bool = False
) -> Result:
    """Save the survey if there is an output, pass on its warnings, and make the Result."""
    survey = writer.save_survey(survey, output, imported) if output else survey
    for caution in (*strays_in_words(survey), *conflicts_in_words(survey)):
        reporter.warning(caution)
    layers = survey.layers
    drawn = [name for name, kind in schema.GEOMETRY_TYPES.items() if kind and name != "weak"]
    shown = [name for name in drawn if name == survey.main or len(layers.get(name, ()))]
    return Result(*found, output, shown, survey)
