"""Where a check begins, or goes on from: its plan, its frame, and what the review already holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from skyfauna.check.board import Board, Mark, Row
from skyfauna.check.frame import Frame
from skyfauna.check.grid import animal_px, window_size
from skyfauna.errors import UserError
from skyfauna.estimate import plans
from skyfauna.estimate.checked_windows import covers, marks_in
from skyfauna.estimate.draft import Marks
from skyfauna.estimate.plans import KEY, Plan
from skyfauna.estimate.sample import occasion_names, unit_of, units_of
from skyfauna.estimate.study import Study, study_of
from skyfauna.geometry import Array, centred_in, centres
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.settings import AuditSettings, EstimateSettings
from skyfauna.survey import review as said
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text
from skyfauna.text import folded

USUAL_PRECISION = 0.05


def plan_for(survey: Survey, settings: AuditSettings) -> Plan:
    """What is left unsaid stays as the survey's last check had it, but for labels and reviewers."""
    units_of(survey)  # it refuses a survey that cannot be sampled
    rounds = plans.rounds_of(survey)
    last = rounds[0].plan if rounds else Plan(USUAL_PRECISION, window_px=window_size(survey))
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
    def __init__(self, survey: Survey, plan: Plan, shares_anew: bool = False) -> None:
        """With `shares_anew`, further windows are dealt out to the plan's reviewers."""
        self.survey, self.shares_anew, self.animal_px = survey, shares_anew, animal_px(survey)
        rounds = plans.rounds_of(survey)
        self.logged = rounds[0].plan if rounds else None
        self.plan, self.frame = self._framed(plan, rounds[0] if rounds else None)
        self.frame.surveyed.check_overlaps_known(self.plan.separate)
        windows = self.frame.windows
        self.board, self.names = (
            Board(survey, windows),
            occasion_names(survey, self.frame.surveyed.units),
        )
        self.images, self.occasions = (windows[name].tolist() for name in ("image", "occasion"))
        self.can_relearn = bool(
            survey.record.model and not (survey.unvisited or survey.record.clipped)
        )
        numbered = windows[KEY].reset_index(names="window")
        drawn = plans.windows_of(survey, self.plan).query("stratum != ''").merge(numbered)
        self.drawn = _names_by_window(drawn)
        """The reviewers to whom each drawn window was given."""
        log = survey.review.rows
        self._ticks = log[log["verdict"] == said.COMPLETE].merge(numbered)
        self._ticks[["actions", "seconds"]] = pd.DataFrame(
            plans.details_of(self._ticks, survey.name), columns=["actions", "seconds"], dtype=float
        )
        self.checkers = _names_by_window(self._ticks)
        waiting = plans.unjudged(survey, windows)
        done = plans.ticked(survey, windows) & ~waiting
        self.unjudged = np.flatnonzero(windows["carried"] & waiting).tolist()
        self.finished = self._finished(windows["carried"] | (done & windows.index.isin(self.drawn)))
        """The marks in each, and the actions that it took."""
        self.unticked = {
            image: {*own[~done[own]].tolist()}
            for image, own in windows.groupby("image").indices.items()
        }
        for image in self.frame.cut:
            self.unticked[image].add(-1)

    def _framed(self, plan: Plan, last: plans.Round | None) -> tuple[Plan, Frame]:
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
        actions = self._ticks.groupby("window")["actions"].last().fillna(1)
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
        """What each window has taken this person."""
        ticks = self._ticks[
            self._ticks["reviewer"].fillna("").map(folded) == folded(reviewer or "")
        ]
        return list(ticks["seconds"].dropna())

    def parts(self, image: str) -> list[tuple[float, ...]]:
        """The pixel boxes of an image's processed rows in the coverage."""
        return [*map(tuple, self.frame.units[image][1].tolist())]

    def weighed(self, window: int, marks: list[Mark]) -> Marks:
        image, frame = self.images[window], self.frame
        draft = frame.draft(self.occasions[window])
        boxes = np.array([mark.box for mark in marks], float).reshape(-1, 4)
        points = np.full(len(marks), None)
        if draft.needs_places and marks:
            points = shapely.centroid(frame.places.shapes(image, boxes))
        labels = [mark.label for mark in marks]
        return draft.marks(image, boxes, labels, frame.units_at(image, boxes), points)

    def logged_as(self, rows: list[Row]) -> pd.DataFrame:
        """With the review's fields. A row on a detection also has its `id` and `status`."""
        table = pd.DataFrame(
            rows, columns=["verdict", "image", "box", "label", "id", "detail", "reviewer", "shape"]
        )
        boxes = np.array([row["box"] or [np.nan] * 4 for row in rows], float).reshape(-1, 4)
        shapes = np.full(len(rows), None)
        placed = table["verdict"].isin([*said.STATUS_OF, said.WINDOW]) & np.isfinite(boxes[:, 0])
        for image, own in table[placed].groupby("image").groups.items():
            shapes[own] = self.frame.places.shapes(image, boxes[own])
        if set(self.survey.detections.geom_type[:1]) == {"Point"}:
            shapes = np.where(table["verdict"] == said.WINDOW, shapes, shapely.centroid(shapes))
        known = table["id"].astype(float) >= 0
        return table.drop(columns="box").assign(
            **dict(zip(BOX, boxes.T, strict=True)),
            image_hash=table["image"].map(self.survey.keys),
            shape=np.where(
                table["shape"].isna(),
                as_text(GeoSeries(shapes, crs=self.frame.places.crs)),
                table["shape"],
            ),
            id=table["id"].where(known).astype("Int64"),
            status=table["verdict"].map(said.STATUS_OF).where(known),
        )

    def shown(self, window: int, board: Board) -> dict[str, Any]:
        """A window, for the review workspace."""
        image, box = self.images[window], board.boxes[window]
        place, margin = self.frame.places.of(image), 4 * self.animal_px * np.array([-1, -1, 1, 1])
        context = [
            one
            for one in board.around(window)
            if one.shown and centred_in(np.array([one.box]), box + margin)[0]
        ]
        return {
            "window": window,
            "image": image,
            "box": box.tolist(),
            "marks": [_as_json(one) for one in board.shown(window)],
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
