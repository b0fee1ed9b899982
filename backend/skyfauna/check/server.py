"""Serves a check to the review workspace, with one JSON answer per request."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from skyfauna.check.check import Check
from skyfauna.check.marks import Mark
from skyfauna.check.progress import CHECKING
from skyfauna.check.rows import review_rows
from skyfauna.check.start import Start, plan_for
from skyfauna.errors import UserError
from skyfauna.estimate import plans
from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.stage import count_of, occasions_of
from skyfauna.files import relative
from skyfauna.settings import AuditSettings, EstimateSettings
from skyfauna.survey.count import DRAFT
from skyfauna.survey.reader import open_survey
from skyfauna.survey.review import now
from skyfauna.survey.views import viewed

_SETTINGS = "precision", "label", "separate", "study_area", "section_field"


class Server:
    """It never writes to the survey. The workspace appends each answer's rows to the review.

    A setting that a `start` request leaves out keeps its last value. An empty `study_area` means
    all the ground.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._check: Check | None = None
        self._new_rows: list[pd.DataFrame] = []

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["do"] == "start":
            self._check = self._new_check(request)
        elif not self._check:
            raise UserError("The check has not been started.")
        elif request["do"] == "accept":
            marks = [Mark(tuple(one["box"]), one["label"], one["id"]) for one in request["marks"]]
            self._check.accept(request["window"], marks, request["actions"], request.get("seconds"))
        else:
            self._check.reopen(request["window"])
        return self._state(self._check)

    def _new_check(self, request: dict[str, Any]) -> Check:
        survey = open_survey(self._path)
        given = {name: request[name] for name in _SETTINGS if request.get(name) is not None}
        for last in plans.rounds_of(survey)[:1]:
            given = {"label": last.plan.label, "reviewer": last.plan.reviewers} | given
        everywhere = given.get("study_area") == "" and not given.pop("study_area")
        plan = plan_for(survey, AuditSettings(**given))
        plan = replace(plan, separate=given.get("separate", plan.separate))
        self._start = Start(survey, replace(plan, study=None) if everywhere else plan)
        self._new_rows = []
        self._time = max(survey.review.rows["time"].dropna(), default=pd.Timestamp(0))
        return Check(self._start, request.get("reviewer"))

    def _state(self, check: Check) -> dict[str, Any]:
        check.refresh_estimate()
        start, folder, progress = self._start, self._path.resolve().parent, check.progress
        self._time = max(now(), self._time + pd.Timedelta(1, "ms"))
        rows = review_rows(check.rows, start.survey, start.frame.places).assign(time=self._time)
        check.rows = []
        self._new_rows.append(rows)
        if progress.state != CHECKING and not progress.waiting_for:
            progress = replace(progress, estimate=self._final_estimate(check) or progress.estimate)
        rows = rows.assign(
            image=[relative(image, folder) for image in rows["image"]],
            time=self._time.isoformat("T", "milliseconds") + "Z",
        )
        windows = [start.shown(window, check.window_marks) for window in check.upcoming()]
        plan = check.plan
        return {
            "rows": [
                {k: v for k, v in row.items() if pd.notna(v)} for row in rows.to_dict("records")
            ],
            "windows": [one | {"image": relative(one["image"], folder)} for one in windows],
            "progress": progress.figures() | {"words": progress.words()},
            "settings": {
                "precision": plan.precision,
                "label": plan.label,
                "separate": plan.separate,
                "sections": [one["name"] for one in plan.study or ()],
                "reviewers": plan.reviewers,
            },
        }

    def _final_estimate(self, check: Check) -> Estimate | None:
        """The final estimate: the survey's own Count, once the new verdicts have been linked."""
        survey = self._start.survey
        rows = pd.concat(self._new_rows, ignore_index=True)
        # All rows get the same time here, so keep only the last of any identical ones.
        rows = rows.drop_duplicates(
            ["verdict", "label", "detail", "reviewer", "shape", *plans.KEY], keep="last"
        )
        survey = viewed(replace(survey, review=survey.review.then(rows, now())))
        settings = EstimateSettings(
            label=tuple(check.plan.label), occasion=occasions_of(survey)[-1]
        )
        count = count_of(survey, settings)
        total = None if count.standing == DRAFT else count.total
        return Estimate(total.total, total.se**2, total.low, total.high) if total else None
