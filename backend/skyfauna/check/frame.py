"""The sampling frame of a check: every window that may be drawn, its stratum and size measure."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.check.grid import Places, windows_over
from skyfauna.check.order import Order, sizes_of, strata_of
from skyfauna.errors import UserError
from skyfauna.estimate.draft import Draft, as_it_stood
from skyfauna.estimate.plans import KEY, Plan, extent_of
from skyfauna.estimate.sample import Surveyed, unit_of
from skyfauna.estimate.study import Study
from skyfauna.estimate.totals import Totals
from skyfauna.geometry import Array, centres
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.link.stage import linked_again
from skyfauna.survey.survey import Survey
from skyfauna.text import folded

_OTHER_LABEL_WEIGHT = 0.2  # of a box whose label was not asked for, in the size measure. A guess
_EDGE_TOLERANCE = 0.02  # share of a window's side by which lens distortion may move it. A guess


class Frame:
    """The windows of a survey as it stood when the round began, at row `start` of the review.

    In `windows`, `kind` is the stratum, `size` is the size measure for sampling with unequal
    probabilities, and `carried` marks those that were already checked in an earlier round.
    """

    def __init__(self, survey: Survey, start: int, plan: Plan) -> None:
        at_start = as_it_stood(survey, start)
        self.places, self.surveyed = Places(survey), Surveyed(linked_again(at_start))
        self.study = Study.restored(plan.study, survey.coverage) if plan.study else None
        windows = survey.keyed(self.places.mapped(windows_over(survey, plan.window_px)))
        self.partly_outside: set[str] = set()
        """Images with windows outside the study area. They can never be marked complete."""
        if plan.ground:
            near = _touching(windows, Study.restored(plan.ground, survey.coverage))
            self.partly_outside = set(windows["image"][near]) & set(windows["image"][~near])
            windows = windows[near].reset_index(drop=True)
            if windows.empty:
                raise UserError(f"No image of {survey.name} lies in the study area.")
        units = self.surveyed.units[self.surveyed.units["seen"]]
        boxes = units[BOX].to_numpy(float)
        self.units = {
            image: (units.index.to_numpy()[own], boxes[own])
            for image, own in units.groupby("image").indices.items()
        }
        first = units.drop_duplicates("image").set_index("image")
        whole = windows["image"].isin(at_start.complete_images)
        self.windows = windows.assign(
            occasion=windows["image"].map(first["occasion"]),
            carried=at_start.review.complete(windows) | whole,
            **self._sizes(at_start, windows, plan.focus),
        )
        self._drafts: dict[str, Draft] = {}

    def draft(self, occasion: str) -> Draft:
        """The occasion's count from the detections alone, which checked windows then correct."""
        if occasion not in self._drafts:
            totals = Totals.of(self.surveyed, occasion, self.study)
            self._drafts[occasion] = Draft(self.surveyed, totals, self.windows)
        return self._drafts[occasion]

    def units_at(self, image: str, boxes: Array) -> Array:
        """For each box, the processed sampling unit that holds its centre, or -1."""
        (index, units), middles = self.units[image], centres(boxes)[:, None]
        holds = ((middles >= units[:, :2]) & (middles <= units[:, 2:])).all(-1)
        return np.where(holds.any(1), index[holds.argmax(1)], -1)

    def _sizes(self, at_start: Survey, windows: GeoDataFrame, focus: list[str]) -> dict[str, Array]:
        """Each window's stratum and size measure.

        They use the boxes and not the links, which a verdict on a pair may change at any time.
        """
        rows = at_start.with_more(at_start.weak)
        rows = rows[rows["status"] != schema.REJECTED]
        window, weak = unit_of(rows, windows, borders=False), rows.index >= len(at_start.detections)
        wanted = np.where(
            rows["label"].map(folded).isin(focus) | (not focus), 1, _OTHER_LABEL_WEIGHT
        )
        boxes, scores = (
            np.bincount(window + 1, values, len(windows) + 1)[1:]
            for values in (wanted * ~weak, weak * rows["score"].fillna(0).to_numpy())
        )
        cells = pd.MultiIndex.from_frame(windows[["image", "row", "column"]])
        occupied = windows[boxes > 0]
        beside = np.any(
            [
                cells.isin(
                    pd.MultiIndex.from_arrays(
                        [occupied["image"], occupied["row"] + y, occupied["column"] + x]
                    )
                )
                for y, x in ((0, 1), (0, -1), (1, 0), (-1, 0))
            ],
            0,
        )
        # An animal has less weight where images overlap, and more after a partial search.
        unit, units = (
            unit_of(windows, self.surveyed.units[self.surveyed.units["seen"]]),
            self.surveyed.units,
        )
        weight = np.where(unit >= 0, 1 / units["inclusion"].to_numpy(float)[unit], 1)
        if self.surveyed.on_earth:
            points = shapely.centroid(windows.geometry.to_numpy())
            weight *= np.where(unit >= 0, self.surveyed.overlap.shares(points, unit.clip(0)), 1)
        return {"kind": strata_of(boxes, scores, beside), "size": sizes_of(boxes, scores) * weight}

    @cached_property
    def _digest(self) -> bytes:
        rows = self.windows[[*KEY, "occasion", "carried", "kind", "size"]]
        return hashlib.sha256(rows.to_csv(index=False, float_format="%.5g").encode()).digest()

    def ordered(self, plan: Plan) -> tuple[Plan, dict[str, tuple[Array, Order]]]:
        """The plan for this frame and, per occasion, the windows to draw from and their order."""
        rng, orders = np.random.default_rng([plan.seed, plan.round]), {}
        digest = hashlib.sha256(self._digest + rng.bytes(8)).hexdigest()[:16]
        occasions, open_ = self.windows["occasion"].to_numpy(), ~self.windows["carried"].to_numpy()
        kinds, sizes = (self.windows[name].to_numpy() for name in ("kind", "size"))
        for occasion in sorted(set(occasions), key=int):
            rows = np.flatnonzero((occasions == occasion) & open_)
            orders[occasion] = rows, Order(kinds[rows], sizes[rows], rng)
        first = {
            f"{occasion}/{kind}": int(least)
            for occasion, (_, order) in orders.items()
            for kind, least in enumerate(order.first)
            if least
        }
        survey = self.surveyed.survey
        model = survey.record.model.hash if survey.record.model else None
        return replace(
            plan,
            frame=digest,
            first=first,
            model=model,
            threshold=survey.threshold,
            extent=extent_of(survey),
        ), orders


def _touching(windows: GeoDataFrame, study: Study) -> Array:
    shapes, area = windows.geometry.to_numpy(), shapely.union_all(study.shapes)
    shapely.prepare(area)
    return np.asarray(shapely.dwithin(area, shapes, _EDGE_TOLERANCE * shapely.length(shapes) / 4))
