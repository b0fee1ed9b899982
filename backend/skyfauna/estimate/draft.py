"""The detector's draft count, and its correction from the windows that a person has checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.movement import overlap_cv
from skyfauna.estimate.regression import Corrected, Drawn, Part, Regression
from skyfauna.estimate.repeats import Repeats
from skyfauna.estimate.sample import Surveyed, unit_of
from skyfauna.estimate.totals import Cell, Totals
from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.review import PLAN, Review
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed
from skyfauna.text import folded

_MOST_LABELS = 8  # labels with a regression coefficient of their own. A guess


def as_it_stood(survey: Survey, verdicts: int) -> Survey:
    """The survey with only the first `verdicts` rows of its review, and all verdicts on pairs."""
    log, rows = survey.review.rows, survey.with_more(survey.weak).dropna(subset="score")
    rows = rows.assign(status=schema.UNREVIEWED, label=schema.detected_as(rows))
    rows = rows.sort_values(["image", *BOX]).reset_index(drop=True)
    rows = rows.assign(id=rows.index + 1)
    raw = survey.split(rows, rows["score"] < (survey.threshold or 0))
    # Later rows are blanked and not dropped, since verdicts on pairs refer to them in `follows`.
    later = (np.arange(len(log)) >= verdicts) & log["other_image_hash"].isna()
    log = log.assign(verdict=log["verdict"].mask(later, PLAN))
    return viewed(replace(raw, review=Review(log), links=None))


@dataclass(frozen=True)
class Marks:
    """The animals that a person left marked in one window."""

    label: Array
    section: Array
    weight: Array
    """Each animal's weight in the total. It is 0 outside the study area."""


class Draft:
    """A linked survey as it was before its check, with each box's weight in the total."""

    def __init__(self, surveyed: Surveyed, totals: Totals, windows: GeoDataFrame) -> None:
        survey, self.totals = surveyed.survey, totals
        self._surveyed, self._windows = surveyed, len(windows)
        rows = survey.with_more(survey.weak)
        rows = rows.assign(
            unit=unit_of(rows, surveyed.units[surveyed.units["seen"]]),
            point=shapely.centroid(rows.geometry.to_numpy()),
        )
        rows = rows[(rows["unit"] >= 0) & (rows["status"] != schema.REJECTED)]
        rows = rows.reset_index(drop=True)
        sighted = rows[rows["individual"].notna() & rows["id"].isin(survey.detections["id"])]
        # A weak box is taken to be seen again in the other images of its place.
        shares = surveyed.shares(sighted).reindex(rows.index).to_numpy(float)
        points, units = rows["point"].to_numpy(object), rows["unit"].to_numpy()
        cv = overlap_cv(surveyed)
        self.unlinked = cv is not None
        """Whether sightings are weighted by image overlap alone, without using links."""
        if cv is not None:
            totals.by_overlap(cv)
        by_overlap = np.isnan(shares) | self.unlinked
        self._shares = np.where(by_overlap, self._by_overlap(points, units), shares)
        self._sections, self._scale = self._placed(points, units)
        self._rows = {row[1:]: row[0] for row in sighted[["image", *BOX]].itertuples(name=None)}
        self._repeats = None if self.unlinked else Repeats.among(sighted, surveyed)
        self._window = unit_of(rows, windows, borders=False)
        labels = surveyed.sightings.set_index("id")["label"].map(folded)
        self._features = _features(rows, rows["id"].map(labels), survey.threshold)
        self._sums: dict[str | None, tuple[Array, Array]] = {}

    @property
    def needs_places(self) -> bool:
        """Whether an added animal's place on the ground changes its weight."""
        clipped = self._surveyed.survey.record.clipped
        return bool(self.unlinked or self._repeats or self.totals.study or clipped)

    def marks(
        self, image: str, boxes: Array, labels: Sequence[str], units: Array, points: Array
    ) -> Marks:
        """Weigh the animals marked in one window.

        One that the draft has is divided among its sightings. One that the draft missed is divided
        among the images that show its place.
        """
        rows = np.array([self._rows.get((image, *box), -1) for box in boxes.tolist()], int)
        new, looked = rows < 0, units >= 0
        shares = self._shares[rows] if self._repeats else np.ones(len(rows))
        if self._surveyed.survey.record.clipped:
            looked &= ~new | shapely.intersects(
                self._surveyed.units.geometry.to_numpy()[units], points
            )
        if self.unlinked:
            shares = self._by_overlap(points, units)
        elif self._repeats and (new := new & looked).any():
            shares[new] = self._by_overlap(points[new], units[new])
            again, own = self._repeats.match(image, points[new], rows)
            shares[np.flatnonzero(new)[again]] = np.where(own < 0, 0, self._shares[own])
        sections, scale = self._placed(points, units)
        return Marks(np.array([*map(folded, labels)], object), sections, shares * scale * looked)

    def _by_overlap(self, points: Array, units: Array) -> Array:
        if not self._surveyed.on_earth:
            return np.ones(len(units))
        return self._surveyed.overlap.shares(points, units)

    def _placed(self, points: Array, units: Array) -> tuple[Array, Array]:
        """Each point's section, and the sampling weight of an animal there."""
        study, design = self.totals.study, self.totals.design(Cell())
        scale, sections = (
            self.totals.own[units] / design.chance[units],
            np.full(len(units), "", object),
        )
        if study:
            sections = study.stratum_at(points, sections)
            scale = scale * [0 if one is None else design.expansion.get(one, 1) for one in sections]
        return sections, scale

    @cached_property
    def _animal(self) -> float:
        weights = (self._shares * self._scale)[self._scale > 0]
        return float(weights.mean()) if len(weights) else 1.0

    def _summed(self, section: str | None) -> tuple[Array, Array]:
        """The sums of a section's box features, per window and in total."""
        if section not in self._sums:
            weights = self._shares * self._scale * (section is None or self._sections == section)
            values = self._features.to_numpy() * weights[:, None]
            sums = np.zeros((self._windows + 1, values.shape[1]))
            np.add.at(sums, self._window, values)
            self._sums[section] = sums[:-1], values.sum(0)
        return self._sums[section]

    def corrected(self, checked: "Checked", cell: Cell) -> Corrected:
        """The corrected total, with only the uncertainty from the check."""
        names, marks = self._features.columns, checked.marks
        prior = (
            names.isin([f"label {one}" for one in cell.labels]) if cell.labels else names == "all"
        )
        wanted = marks.weight * (np.isin(marks.label, cell.labels) if cell.labels else 1)

        def part(section: str | None) -> Part:
            weights = wanted if section is None else wanted * (marks.section == section)
            true, (sums, totals) = (
                np.bincount(checked.holder, weights, len(checked.rows)),
                self._summed(section),
            )
            return Part(true, sums[checked.rows] * checked.fair, totals * checked.fair)

        whole = part(None)
        fit = Regression(checked.drawn, whole, prior.astype(float), self._animal)
        return fit.of(whole if cell.section is None else part(cell.section))

    def with_doubt(self, checked: Estimate, cell: Cell) -> Estimate:
        """Add the uncertainty from sampling the ground and from linking."""
        doubt = self.totals.doubt(cell)
        return checked * doubt if doubt.high > doubt.low else checked


@dataclass(frozen=True)
class Checked:
    """Finished windows that make a probability sample."""

    rows: Array
    """Their indices among the draft's windows."""
    drawn: Drawn
    marks: Marks
    holder: Array
    """For each mark, its window's index in `rows`."""
    fair: bool = True
    """False if the model was trained on them, so its errors there are not representative."""

    @classmethod
    def of(cls, rows: Array, drawn: Drawn, marks: Sequence[Marks], fair: bool = True) -> "Checked":
        joined = (
            np.concatenate([getattr(one, name) for one in marks])
            for name in ("label", "section", "weight")
        )
        holder = np.repeat(np.arange(len(marks)), [len(one.weight) for one in marks])
        return cls(rows, drawn, Marks(*joined), holder, fair)


def _features(rows: pd.DataFrame, counted_as: pd.Series, threshold: float | None) -> pd.DataFrame:
    """Each box's predictors of the true count. `counted_as` is its label, or NaN if uncounted."""
    counted, open_ = counted_as.notna(), rows["status"] == schema.UNREVIEWED
    score, floor = rows["score"].fillna(1).clip(0, 1), threshold or 0
    features = {
        "all": counted,
        "doubt": (counted & open_) * (1 - score) / max(1 - floor, 0.01),
        "accepted": counted & ~open_,
        "uncounted": ~counted * score,
    }
    usual = counted_as.value_counts().index[:_MOST_LABELS]
    return pd.DataFrame(features | {f"label {one}": counted_as == one for one in usual}).astype(
        float
    )
