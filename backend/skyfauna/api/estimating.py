"""The estimate and audit commands."""

from pathlib import Path

from skyfauna.api.results import Result, destination, saved
from skyfauna.errors import UserError
from skyfauna.estimate.auditing import with_audit
from skyfauna.estimate.counting import count_of, count_of_table, current, sample_of
from skyfauna.estimate.density import density_layer
from skyfauna.estimate.sample import unit_of
from skyfauna.estimate.stored import write_estimate
from skyfauna.events import QUIET, Reporter, counted
from skyfauna.files import Location
from skyfauna.layers.counts import Counts, read_counts
from skyfauna.layers.writing import check_layers_output, layers_at
from skyfauna.outputs import check_output
from skyfauna.settings import AuditSettings, EstimateSettings
from skyfauna.survey.opening import Surveyish, open_survey, path_of
from skyfauna.survey.saving import taking_over
from skyfauna.survey.survey import Survey


def estimate(
    counts: Surveyish,
    output: Location | None = None,
    density: Location | None = None,
    estimating: EstimateSettings = EstimateSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """A total with its interval, by the estimator that fits how the counts were gathered."""
    path = path_of(counts)
    if density and set(layers_at(Path(density))) - {"density"}:
        raise UserError(f"{density} holds other layers, which would be lost. Choose another name.")
    if output:
        check_output(Path(output), [path, estimating.study_area, density], (".json",))
    if density:
        check_layers_output(Path(density), [path, estimating.study_area])
    if isinstance(source := _counts(counts, estimating), Survey):
        count = count_of(source, estimating)
    else:
        count = count_of_table(source, estimating)
    if not (total := count.total):
        raise UserError(count.problem)
    for caution in (*count.cautions, *total.cautions()):
        reporter.warning(caution)
    shown = []
    if density:
        grid = density_layer(sample_of(source, estimating), estimating.cell, str(counts))
        layer = Survey(density=grid, main="density").noting(estimate=estimating.record())
        shown = saved(layer, Path(density), ([], {}), reporter).layers
    if output:
        write_estimate(count, total, path.name if path else None, estimating, Path(output))
    figures = total.figures() | {"standing": count.standing}
    figures["density"] = density and str(Path(density).absolute())
    summary = [count.of_total(), *total.methods(), count.trust]
    return Result(summary, figures, Path(output) if output else None, shown)


def _counts(source: Surveyish, settings: EstimateSettings) -> Survey | Counts:
    """Any layer of a survey stands for the survey."""
    if isinstance(source, Survey):
        return current(open_survey(source))
    if (path := path_of(source)) and "detections" in layers_at(path):
        return current(open_survey(source if "|selection=" in str(source) else path))
    return read_counts(source, settings.column)


def audit(
    detections: Surveyish,
    output: Location | None = None,
    sampling: AuditSettings = AuditSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Copy a survey, with a random sample of its images to be checked in full."""
    path, earlier = destination(output, [detections], (".gpkg",))
    survey = taking_over(open_survey(path_of(detections) or detections, earlier.review), earlier)
    survey = survey if survey.individuals is None else current(survey)
    survey = with_audit(survey, sampling.size, sampling.seed)
    drawn = survey.review.draw
    empty = len(drawn) - len({*unit_of(survey.detections, survey.audit)} - {-1})
    summary = [
        f"Drew {counted(len(drawn), 'image')} to audit, {empty:,} of them with no detections.",
        "In each, accept or reject every detection and draw every missed animal. Then tick "
        "complete in the audit layer, and run estimate.",
    ]
    return saved(survey, path, (summary, {"images": len(drawn)}), reporter)
