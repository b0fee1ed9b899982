"""Starting a check on a survey, and replaying a check or an audit against true labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skyfauna.check.check import Check
from skyfauna.check.grid import Places, animal_px
from skyfauna.check.marks import Row, WindowMarks
from skyfauna.check.progress import Progress
from skyfauna.check.replay import SimulatedReviewer
from skyfauna.check.rows import review_rows
from skyfauna.check.start import Start, plan_for
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, some
from skyfauna.labels.reader import labels_on
from skyfauna.layers import schema
from skyfauna.settings import AuditSettings
from skyfauna.survey import review
from skyfauna.survey.reader import Surveyish
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed
from skyfauna.text import folded


def checked(
    survey: Survey, settings: AuditSettings, labels: Surveyish | None, reporter: Reporter = QUIET
) -> tuple[Survey, Progress]:
    """The survey with the check's first windows drawn or, given true `labels`, fully replayed."""
    start = Start(survey, plan_for(survey, settings), assign_more=True)
    check = Check(start, review.FROM_REPLAY if labels else None)
    if labels:
        all_classes = check.progress.everything
        simulated_reviewer(survey, labels, start.plan.label, all_classes, reporter).complete(check)
    return with_rows(survey, start.frame.places, check.rows, bool(labels)), check.progress


def audit_played(survey: Survey, labels: Surveyish, reporter: Reporter) -> Survey:
    """The survey with every image of its fixed-size audit corrected from true `labels`."""
    # Two rows apart, so that no image is taken for another's neighbour.
    windows = survey.audit.assign(row=np.arange(len(survey.audit)) * 2, column=0)  # type: ignore[union-attr,arg-type]
    window_marks, rows = WindowMarks(survey, windows), []
    reviewer = simulated_reviewer(survey, labels, reporter=reporter)
    for window, image in enumerate(windows["image"]):
        marks, actions = reviewer.correct(window_marks, window, image)
        rows += window_marks.record(window, marks, actions, None, review.FROM_REPLAY)
    return with_rows(survey, Places(survey), rows, True)


def simulated_reviewer(
    survey: Survey,
    labels: Surveyish,
    classes_asked: Sequence[str] = (),
    all_classes: bool = False,
    reporter: Reporter = QUIET,
) -> SimulatedReviewer:
    """It relabels the classes asked for, or all of them if the detector has classes too."""
    truth, found = labels_on(labels, survey), survey.detections["label"]
    for caution in truth.cautions:
        reporter.warning(caution)
    true_names, asked = ({*map(folded, set(one))} for one in (truth.boxes["label"], classes_asked))
    found_names = {*map(folded, set(found))}
    if unknown := sorted(asked - true_names - found_names):
        known = some(sorted(true_names | found_names))
        raise UserError(
            f"Neither {labels} nor the survey has {unknown[0]!r}. Their labels are: {known}."
        )
    classes = (
        true_names if all_classes or (len(found_names) > 1 and true_names & found_names) else asked
    )
    commonest = next(iter(found.mode()), next(iter(truth.boxes["label"].mode()), schema.UNNAMED))
    return SimulatedReviewer(truth, animal_px(survey), classes, commonest, str(labels))


def with_rows(survey: Survey, places: Places, rows: list[Row], replayed: bool) -> Survey:
    """The survey with these rows appended to its review."""
    table = review_rows(rows, survey, places)
    table = table.assign(origin=review.FROM_REPLAY if replayed else None)
    return viewed(replace(survey, review=survey.review.then(table, review.now())))
