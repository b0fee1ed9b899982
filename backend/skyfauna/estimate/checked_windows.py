"""Choose the checked windows that correct a survey's count, and gather what was found in them."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate import plans
from skyfauna.estimate.draft import Checked, Draft, Marks, as_it_stood
from skyfauna.estimate.image_audit import audited, taught
from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.regression import Drawn
from skyfauna.estimate.sample import Surveyed, unit_of
from skyfauna.estimate.study import Study
from skyfauna.estimate.totals import Cell, Totals
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.link.stage import linked_again
from skyfauna.survey.survey import Survey

_SAME_AREA = 1e-3  # the share of a study area that may lie outside the checked one. A guess


@dataclass(frozen=True)
class Correction:
    draft: Draft
    checked: Checked
    figures: dict[str, Any]

    @property
    def is_census(self) -> bool:
        return not self.checked.drawn.unchecked.any()

    def of(self, cell: Cell) -> Estimate:
        return self.draft.with_doubt(self.draft.corrected(self.checked, cell).estimate, cell)


class Evidence:
    def __init__(self, surveyed: Surveyed) -> None:
        self._surveyed, self._survey = surveyed, surveyed.survey
        self._draft = cache(lambda start: Surveyed(linked_again(self._stood(start))))
        self.rounds = plans.rounds_of(self._survey)
        drawn = self._survey.review.draw
        if len(drawn) and self.rounds and drawn.index[0] > self.rounds[0].start:
            self.rounds = []  # an audit that was drawn later takes the check's place

    def correction(self, occasion: str | None, study: Study | None) -> Correction | None:
        """The correction from the check's latest round with enough windows, or from the audit."""
        survey = self._survey
        for one in self.rounds:
            plan = one.plan
            if plan.extent != plans.extent_of(survey) or not covers(plan, study, survey):
                continue
            windows = plans.windows_of(survey, plan).drop_duplicates(plans.KEY, ignore_index=True)
            carried = (windows["stratum"] == "").to_numpy()
            finished = plans.ticked(survey, windows) & (carried | ~plans.unjudged(survey, windows))
            finished &= windows["image"].isin(survey.images(schema.PROCESSED)).to_numpy()
            first = {
                name: least
                for name, least in plan.first.items()
                if occasion in (None, "all", name.partition("/")[0])
            }
            strata, sizes, cutoffs = (windows[n].to_numpy() for n in ("stratum", "size", "cutoff"))
            sample = plans.sample_of(strata, sizes, cutoffs, finished, first)
            if sample and finished[carried].all():
                windows, drawn = windows.iloc[sample[0]].reset_index(drop=True), sample[1]
                same = plan.model == (survey.record.model and survey.record.model.hash)
                fair = same or not taught(windows[drawn.stratum > 0], survey).any()
                return self._from(windows, drawn, one.start, fair, occasion, study, "window")
        if survey.audit is None or (self.rounds and not survey.audit["complete"].all()):
            return None
        return self._from(*audited(self._surveyed), 0, True, occasion, study, "image")

    def _stood(self, start: int | None) -> Survey:
        """The survey before the check. With no `start`, all boxes are judged, and added ones
        dropped.
        """
        if start is not None:
            return as_it_stood(self._survey, start)
        return replace(self._survey, detections=self._survey.detections.dropna(subset="score"))

    def _from(
        self,
        windows: GeoDataFrame,
        drawn: Drawn,
        start: int,
        fair: bool,
        occasion: str | None,
        study: Study | None,
        unit: str,
    ) -> Correction:
        survey, sightings = self._survey, self._surveyed.sightings
        _check_none_deleted(survey)
        rows = survey.detections.assign(window=unit_of(survey.detections, windows, borders=False))
        accepted, boxed = rows["status"] == schema.ACCEPTED, rows["score"].notna()
        judged = sightings["confirmed"].all() and (accepted & boxed & (rows["window"] < 0)).any()
        first = self._draft(None if judged else start)
        draft = Draft(first, Totals.of(first, occasion, study), windows)
        marks = marks_in(draft, first.units, rows[accepted], windows)
        checked = Checked.of(np.arange(len(windows)), drawn, marks, fair)
        return Correction(
            draft,
            checked,
            {"images": len(windows), "unit": unit, "by_overlap": draft.unlinked}
            | _accuracy(rows, drawn, survey, fair),
        )


def covers(plan: plans.Plan, study: Study | None, survey: Survey) -> bool:
    """Whether the check was of all of the study area."""
    if not plan.ground:
        return True
    if study is None or study.shapes is None:
        return False
    wanted = study.shapes.union_all()
    checked = shapely.union_all(Study.restored(plan.ground, survey.coverage).shapes)
    return bool(wanted.difference(checked).area <= _SAME_AREA * wanted.area)


def marks_in(
    draft: Draft, units: GeoDataFrame, animals: GeoDataFrame, windows: GeoDataFrame
) -> list[Marks]:
    """The marked animals in each window. `animals` must have a `window` column."""
    unit = unit_of(animals, units[units["seen"]])
    boxes, labels = animals[BOX].to_numpy(float), animals["label"].to_numpy()
    points, held = shapely.centroid(animals.geometry.to_numpy()), animals.groupby("window").indices
    return [
        draft.marks(image, boxes[own], labels[own], unit[own], points[own])
        for window, image in windows["image"].items()
        for own in [held.get(window, np.empty(0, int))]
    ]


def _accuracy(rows: pd.DataFrame, drawn: Drawn, survey: Survey, fair: bool) -> dict[str, Any]:
    """The detector's recall and precision by sighting, with each window at its sampling weight."""
    rows = rows[rows["window"] >= 0]
    detected, true = rows["score"] >= (survey.threshold or 0), rows["status"] == schema.ACCEPTED
    weights = (1 + drawn.unchecked)[rows["window"]]
    if survey.record.taught_on:  # it may have learnt from those that were checked earlier
        weights = weights * fair * (drawn.size < 1)[rows["window"]]
    right, found, present = (float(weights @ one) for one in (detected & true, detected, true))
    return {
        "found": int(detected.sum()),
        "true": int(true.sum()),
        "recall": right / present if present else None,
        "precision": right / found if found else None,
    }


def _check_none_deleted(survey: Survey) -> None:
    coverage = survey.coverage
    made = coverage[coverage["state"] == schema.PROCESSED].groupby("image")["found"].sum()
    left = survey.detections.groupby("image")["score"].count().reindex(made.index, fill_value=0)
    if (lost := made.index[left < made]).size:
        raise UserError(
            f"{survey.name}: detections were deleted from {Path(lost[0]).name}, so the detector's "
            "errors cannot be counted. Detect again into this file, and reject them instead."
        )
