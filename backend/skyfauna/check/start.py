"""The state from which a check starts or resumes: its plan, its frame and the work so far."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from skyfauna.check.frame import Frame
from skyfauna.check.grid import animal_px, window_size
from skyfauna.check.marks import Mark, WindowMarks
from skyfauna.errors import UserError
from skyfauna.estimate import plans
from skyfauna.estimate.checked_windows import covers, marks_in
from skyfauna.estimate.draft import Marks
from skyfauna.estimate.plans import KEY, Plan
from skyfauna.estimate.sample import occasion_names, unit_of, units_of
from skyfauna.estimate.study import Study, study_of
from skyfauna.geometry import Array, centred_in, centres
from skyfauna.layers import schema
from skyfauna.settings import AuditSettings, EstimateSettings
from skyfauna.survey import review
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.text import folded

_DEFAULT_PRECISION = 0.05  # half-width of the 95% interval, as a share of the total. A convention
_CONTEXT_LENGTHS = 4  # animal lengths around a window in which other marks are shown. A guess


def plan_for(survey: Survey, settings: AuditSettings) -> Plan:
    """Settings that are not given keep the last check's values, except labels and reviewers."""
    units_of(survey)  # raises if the survey cannot be sampled
    rounds = plans.rounds_of(survey)
    last = rounds[0].plan if rounds else Plan(_DEFAULT_PRECISION, window_px=window_size(survey))
    area = EstimateSettings(study_area=settings.study_area, section_field=settings.section_field)
    study = study_of(area, survey.coverage.crs)
    if study and (study.shapes is None or not survey.coverage.crs.geodetic_crs):
        raise UserError(
            f"{settings.study_area}: a check's study area needs polygons, and placed images."
        )
    return replace(
        last,
        precision=last.precision if settings.precision is None else settings.precision,
        separate=settings.separate or last.separate,
        study=study.stored() if study else site_of(survey).sections or last.study,
        seed=last.seed if rounds else settings.seed,
        label=list(settings.label),
        reviewers=list(settings.reviewer),
    )


class Start:
    def __init__(self, survey: Survey, plan: Plan, assign_more: bool = False) -> None:
        """With `assign_more`, further windows are assigned to the plan's reviewers."""
        self.survey, self.assign_more, self.animal_px = survey, assign_more, animal_px(survey)
        rounds = plans.rounds_of(survey)
        self.logged_plan = rounds[0].plan if rounds else None
        self.plan, self.frame = self._plan_and_frame(plan, rounds[0] if rounds else None)
        self.frame.surveyed.check_overlaps_known(self.plan.separate)
        windows = self.frame.windows
        self.window_marks, self.names = (
            WindowMarks(survey, windows),
            occasion_names(survey, self.frame.surveyed.units),
        )
        self.images, self.occasions = (windows[name].tolist() for name in ("image", "occasion"))
        self.can_relearn = bool(
            survey.record.model and not (survey.unvisited or survey.record.clipped)
        )
        numbered = windows[KEY].reset_index(names="window")
        drawn = plans.windows_of(survey, self.plan).query("stratum != ''").merge(numbered)
        self.drawn = _names_by_window(drawn)
        """For each drawn window, the reviewers to whom it was assigned."""
        log = survey.review.rows
        self._completions = log[log["verdict"] == review.COMPLETE].merge(numbered)
        self._completions[["actions", "seconds"]] = pd.DataFrame(
            plans.details_of(self._completions, survey.name),
            columns=["actions", "seconds"],
            dtype=float,
        )
        self.checkers = _names_by_window(self._completions)
        """For each finished window, the reviewers who checked it."""
        waiting = plans.unjudged(survey, windows)
        done = plans.ticked(survey, windows) & ~waiting
        self.unjudged = np.flatnonzero(windows["carried"] & waiting).tolist()
        """Windows of an earlier round that now hold boxes with no verdict."""
        self.finished = self._finished(windows["carried"] | (done & windows.index.isin(self.drawn)))
        """For each finished window, its marks and the number of actions that it took."""
        self.unfinished = {
            image: {*own[~done[own]].tolist()}
            for image, own in windows.groupby("image").indices.items()
        }
        for image in self.frame.partly_outside:
            # No window is -1, so this image never becomes complete.
            self.unfinished[image].add(-1)

    def _plan_and_frame(self, plan: Plan, last: plans.Round | None) -> tuple[Plan, Frame]:
        """Resume the last round if its sampling frame is unchanged, or else start a new round."""
        survey = self.survey
        if last and last.plan.extent == plans.extent_of(survey):
            asked = Study.restored(plan.study, survey.coverage) if plan.study else None
            if covers(last.plan, asked, survey):
                frame = Frame(survey, last.start, plan)
                resumed = frame.ordered(plan)[0]
                if resumed.frame == last.plan.frame:
                    return resumed, frame
        focus = sorted(map(folded, plan.label))
        plan = replace(
            plan, round=last.plan.round + 1 if last else 1, focus=focus, ground=plan.study
        )
        frame = Frame(survey, len(survey.review), plan)
        return frame.ordered(plan)[0], frame

    def _finished(self, which: pd.Series) -> dict[int, tuple[Marks, int]]:
        windows, rows = self.frame.windows[which], self.survey.detections
        rows = rows[rows["status"] == schema.ACCEPTED]
        rows = rows.assign(window=unit_of(rows, windows, borders=False))
        actions = self._completions.groupby("window")["actions"].last().fillna(1)
        return {
            window: (marks, int(actions.get(window, 1)))
            for occasion, own in windows.groupby("occasion")
            for window, marks in zip(
                own.index,
                marks_in(self.frame.draft(occasion), self.frame.surveyed.units, rows, own),
                strict=True,
            )
        }

    def carried(self, occasion: str) -> Array:
        """The windows that were checked before this round."""
        windows = self.frame.windows
        return np.flatnonzero(windows["carried"] & (windows["occasion"] == occasion))

    def seconds(self, reviewer: str | None) -> list[float]:
        """The seconds that this reviewer spent on each window."""
        completions = self._completions[
            self._completions["reviewer"].fillna("").map(folded) == folded(reviewer or "")
        ]
        return list(completions["seconds"].dropna())

    def processed_boxes(self, image: str) -> list[tuple[float, ...]]:
        """The pixel boxes of the image's processed parts, from the coverage layer."""
        return [*map(tuple, self.frame.units[image][1].tolist())]

    def weighted_marks(self, window: int, marks: list[Mark]) -> Marks:
        """The marks with their weights in the total, which allow for overlap and for sampling."""
        image, frame = self.images[window], self.frame
        draft = frame.draft(self.occasions[window])
        boxes = np.array([mark.box for mark in marks], float).reshape(-1, 4)
        points = np.full(len(marks), None)
        if draft.needs_places and marks:
            points = shapely.centroid(frame.places.shapes(image, boxes))
        labels = [mark.label for mark in marks]
        return draft.marks(image, boxes, labels, frame.units_at(image, boxes), points)

    def shown(self, window: int, window_marks: WindowMarks) -> dict[str, Any]:
        """A window as JSON for the review workspace, with the marks just outside it as context."""
        image, box = self.images[window], window_marks.boxes[window]
        place = self.frame.places.of(image)
        margin = _CONTEXT_LENGTHS * self.animal_px * np.array([-1, -1, 1, 1])
        context = [
            one
            for one in window_marks.neighbours(window)
            if one.shown and centred_in(np.array([one.box]), box + margin)[0]
        ]
        return {
            "window": window,
            "image": image,
            "box": box.tolist(),
            "marks": [_as_json(one) for one in window_marks.shown(window)],
            "context": [_as_json(one) for one in context],
            "animal_px": self.animal_px,
            "metres_per_px": float(place.gsd_m(centres(box))) if place else None,
        }


def _as_json(mark: Mark) -> dict[str, Any]:
    return {"id": mark.id, "box": list(mark.box), "label": mark.label}


def _names_by_window(rows: pd.DataFrame) -> dict[int, set[str]]:
    names: dict[int, set[str]] = {}
    for window, name in zip(rows["window"].tolist(), rows["reviewer"].fillna(""), strict=True):
        names.setdefault(window, set()).update({folded(name)} - {""})
    return names
