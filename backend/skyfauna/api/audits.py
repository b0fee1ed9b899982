"""The audit command, and the check and relearn commands that the review workspace uses."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from skyfauna.api.destination import destination, saved
from skyfauna.api.detection import prepared_run
from skyfauna.api.results import Result
from skyfauna.api.workspace import served
from skyfauna.check.server import Server
from skyfauna.check.stage import audit_played, checked
from skyfauna.errors import UserError
from skyfauna.estimate.image_audit import with_audit
from skyfauna.estimate.plans import effort_of
from skyfauna.estimate.sample import unit_of
from skyfauna.estimate.stage import count_of, current, occasions_of
from skyfauna.events import QUIET, Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.intake.run import run_summary
from skyfauna.settings import AuditSettings, EstimateSettings, FootprintSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.survey import Survey
from skyfauna.survey.writer import taking_over
from skyfauna.text import folded


def audit(
    detections: Surveyish,
    output: Location | None = None,
    sampling: AuditSettings = AuditSettings(),
    reporter: Reporter = QUIET,
    replay: Surveyish | None = None,
) -> Result:
    """Copy a survey and draw random windows to check. With `replay`, labels do the checking."""
    path, earlier = destination(output, [detections, replay, sampling.study_area], (".gpkg",))
    if replay and earlier.review.is_only_played:
        earlier = Survey()  # it holds only an earlier replay, so no person's work is lost
    survey = taking_over(open_survey(path_of(detections) or detections, earlier.review), earlier)
    if sampling.precision is None:
        survey, found = _of_fixed_size(survey, sampling, replay, reporter)
    else:
        survey, progress = checked(survey, sampling, replay, reporter)
        found = progress.words(), progress.figures() | {"images": progress.windows_left}
    survey = survey if survey.individuals is None else current(survey)
    if replay:
        last = occasions_of(survey)[-1]
        asked = EstimateSettings(label=sampling.label, separate=sampling.separate, occasion=last)
        count = count_of(survey, asked)
        effort = effort_of(survey) or {"windows": 0, "actions": 0}
        spent = f"It took {counted(effort['windows'], 'window')} and {effort['actions']:,} actions."
        said = [count.of_total() or count.seen, count.trust, spent]
        found = said, found[1] | (count.total.figures() if count.total else {}) | {"effort": effort}
    elif found[1].get("state") == "checking":
        for name in sampling.label:
            if folded(name) not in set(map(folded, set(survey.detections["label"]))):
                reporter.warning(
                    f"No animal is labelled {name!r} yet. Set that class as you check."
                )
        found[0].append("Open it in the review workspace of QGIS, and check the windows there.")
    return saved(survey, path, found, reporter)


def _of_fixed_size(
    survey: Survey, sampling: AuditSettings, replay: Surveyish | None, reporter: Reporter
) -> tuple[Survey, Findings]:
    if sampling.label or sampling.study_area or sampling.reviewer:
        raise UserError("--label, --study-area and --reviewer need --precision, such as 0.05.")
    survey = with_audit(survey, sampling.size, sampling.seed)
    drawn = survey.review.draw
    empty = len(drawn) - len({*unit_of(survey.detections, survey.audit)} - {-1})
    summary = [
        f"Drew {counted(len(drawn), 'image')} to audit, {empty:,} of them with no detections.",
        "In each, accept or reject every detection and draw every missed animal. Then tick "
        "complete in the audit layer, and run estimate.",
    ]
    survey = audit_played(survey, replay, reporter) if replay else survey
    return survey, (summary, {"images": len(drawn)})


def check(
    survey: Location, reporter: Reporter = QUIET, requests: Iterable[str] | None = None
) -> Result:
    """Answer each JSON line of standard input with verdicts to log, and the next windows."""
    return served(Server(path_of(survey) or Path()).answer, requests)


def relearn(survey: Location, output: Location, model: str, reporter: Reporter = QUIET) -> Result:
    """Detect again in a survey's images with a taught model, keeping their places and dates."""
    path, earlier = destination(output, [survey], (".gpkg",))
    before = taking_over(open_survey(survey, earlier.review), earlier)
    if before.unvisited or before.record.clipped:
        raise UserError(
            f"{survey} is of only part of its imagery. Count animals again with the same settings, "
            f"and {model} as the model."
        )
    placed = set(before.footprints["image"])
    inputs = [image for image in before.coverage["image"].unique() if image not in placed]
    settings = replace(before.record.as_surveyed, model=model, size=None, tile=None)
    sources = [*([before] if placed else []), *inputs]
    with prepared_run(sources, settings, FootprintSettings(), reporter, before.review) as run:
        made = taking_over(run.detect_all(), before)
    dates = before.coverage.groupby("image")["date"].first()
    made = replace(made, coverage=made.coverage.assign(date=made.coverage["image"].map(dates)))
    made = made.noting(link=before.record.link, footprints=before.record.footprints)
    return saved(current(made), path, run_summary(made), reporter)
