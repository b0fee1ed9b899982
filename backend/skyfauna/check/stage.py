"""Beginning a check on a survey, and replaying one."""

from dataclasses import replace

import numpy as np

from skyfauna.check.board import Board, Row
from skyfauna.check.check import Check
from skyfauna.check.progress import Progress
from skyfauna.check.replay import Player
from skyfauna.check.start import Start, plan_for
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, some
from skyfauna.labels.reader import labels_on
from skyfauna.layers import schema
from skyfauna.settings import AuditSettings
from skyfauna.survey import review as said
from skyfauna.survey.reader import Surveyish
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed
from skyfauna.text import folded


def checked(
    survey: Survey, settings: AuditSettings, labels: Surveyish | None, reporter: Reporter = QUIET
) -> tuple[Survey, Progress]:
    """With the check's first windows drawn or, given true `labels`, with all of it played."""
    start = Start(survey, plan_for(survey, settings), shares_anew=True)
    check = Check(start, said.FROM_REPLAY if labels else None)
    if labels:
        player_of(start, labels, check.progress.everything, reporter).through(check)
    return with_rows(start, check.rows, bool(labels)), check.progress


def audit_played(survey: Survey, labels: Surveyish, reporter: Reporter) -> Survey:
    """With each image of an audit of fixed size checked in full."""
    start = Start(survey, plan_for(survey, AuditSettings(separate=True)))
    windows = survey.audit.assign(row=np.arange(len(survey.audit)) * 2, column=0)  # type: ignore[union-attr,arg-type]
    board, player, rows = Board(survey, windows), player_of(start, labels, False, reporter), []
    for window, image in enumerate(windows["image"]):
        marks, actions = player.marked(board, window, image)
        rows += board.judged(window, marks, actions, None, said.FROM_REPLAY)
    return with_rows(start, rows, True)


def player_of(
    start: Start, labels: Surveyish, everything: bool, reporter: Reporter = QUIET
) -> Player:
    """It sets the classes that are asked for, or all if the detector tells them apart too."""
    truth, found = labels_on(labels, start.survey), start.survey.detections["label"]
    for caution in truth.cautions:
        reporter.warning(caution)
    theirs, asked = ({*map(folded, set(one))} for one in (truth.boxes["label"], start.plan.label))
    ours = {*map(folded, set(found))}
    if odd := sorted(asked - theirs - ours):
        known = some(sorted(theirs | ours))
        raise UserError(
            f"Neither {labels} nor the survey has {odd[0]!r}. Their labels are: {known}."
        )
    classes = theirs if everything or (len(ours) > 1 and theirs & ours) else asked
    usual = next(iter(found.mode()), next(iter(truth.boxes["label"].mode()), schema.UNNAMED))
    return Player(truth, start.animal_px, classes, usual, str(labels))


def with_rows(start: Start, rows: list[Row], played: bool) -> Survey:
    survey, table = start.survey, start.logged_as(rows)
    review = survey.review.then(
        table.assign(origin=said.FROM_REPLAY if played else None), said.now()
    )
    return viewed(replace(survey, review=review))
