"""Totals by section and label from a sample of the ground, before any correction by a check."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.estimate import designs
from skyfauna.estimate.designs import Design
from skyfauna.estimate.interval import Estimate, exactly, log_normal, of_occasions
from skyfauna.estimate.movement import overlap_cv
from skyfauna.estimate.sample import Sample, Surveyed
from skyfauna.estimate.study import Study


@dataclass(frozen=True)
class Cell:
    """A cell of the table of results. Names are folded, and None or () means all."""

    section: str | None = None
    labels: tuple[str, ...] = ()

    def labelled(self, animals: pd.DataFrame) -> pd.DataFrame:
        return animals[animals["label"].isin(self.labels)] if self.labels else animals


class Totals:
    """The totals of one occasion, or of all occasions taken as one survey."""

    def __init__(
        self, sample: Sample, occasion: str | None, study: Study | None, source: str
    ) -> None:
        self.sample, self.study = designs.within(sample, occasion, source), study
        names = sample.units["occasion"]
        self.own = (names == occasion if occasion in set(names) else names.notna()).to_numpy()
        """Whether each unit belongs to the occasion."""
        self._anywhere = self.sample.animals
        if study:
            if sample.linked:
                self.study = designs.as_covered(study, sample.units[self.own], source)
            self.sample = designs.located(self.sample, study, source)
        elif sample.units["stratum"].any():
            raise UserError(
                f"{source} is a stratified sample. Give each stratum's area in --study-area."
            )
        self._source, self._links = source, exactly(0)
        self.design = cache(self._design)

    @classmethod
    def of(
        cls, surveyed: Surveyed, occasion: str | None, study: Study | None, spread: bool = False
    ) -> "Totals":
        survey, failed = surveyed.survey, bool(surveyed.units["failed"].any())
        made = cls(surveyed.sample(spread or failed or bool(study)), occasion, study, survey.name)
        counts = survey.record.counts or {}
        made._links = of_occasions([counts[occasion]] if occasion in counts else [*counts.values()])
        return made

    def by_overlap(self, cv: float) -> None:
        """Replace the uncertainty of the links with that of a count by overlap."""
        self._links = log_normal(self._links.total, (cv * self._links.total) ** 2)
        self.design.cache_clear()

    def reconcile(self, surveyed: Surveyed) -> None:
        """For a complete survey, widen the links' interval if the count by overlap disagrees."""
        if (cv := overlap_cv(surveyed)) is None:
            return
        rows, links = surveyed.sightings, self._links
        rows = rows[self.own[rows["unit"]]]
        total = surveyed.overlap.shares(rows["point"].to_numpy(), rows["unit"].to_numpy()).sum()
        other = log_normal(total, (cv * total) ** 2)
        if other.high < links.low or other.low > links.high:
            low, high = min(links.low, other.low), max(links.high, other.high)
            self._links = Estimate(links.total, (links.total - total) ** 2, low, high)
            self.design.cache_clear()

    def animals(self, cell: Cell) -> pd.DataFrame:
        rows = cell.labelled(self.sample.animals)
        return rows if cell.section is None else rows[rows["stratum"] == cell.section]

    def _design(self, cell: Cell) -> Design:
        """The cell's estimate, including the uncertainty of the links."""
        sample, study = replace(self.sample, animals=self.animals(cell)), self.study
        if study:
            own = study if cell.section is None else study.only([cell.section])
            design = designs.in_study_area(sample, own, self._source)
        else:
            design = designs.on_surveyed_ground(sample, self._source)
        counted = round(float(sample.animals["seen"].sum()), 9)
        failed = int(sample.units["failed"][sample.ground["unit"].unique()].sum())
        links = self._linking(counted)
        estimate = design.estimate * links if links.high > links.low else design.estimate
        details = {"counted": counted, "failed": failed} | design.details
        if study and cell.section is None:
            anywhere = cell.labelled(self._anywhere)["seen"].sum()
            if outside := round(anywhere - counted):
                details["outside"] = outside
        return replace(design, estimate=estimate, details=details)

    def _linking(self, animals: float) -> Estimate:
        """The links' uncertainty as a factor of 1. A subset of animals has its share of the
        variance.
        """
        return self._links.relative(np.sqrt(max(self._links.total / max(animals, 1), 1)))

    def at_least(self, estimate: Estimate, cell: Cell, known: str) -> Estimate:
        """Keep the estimate above the `known` animals, allowing for uncertain links."""
        animals = float(self.animals(cell)[known].sum())
        low = max(estimate.low, animals * self._linking(animals).low)
        return replace(estimate.at_least(animals), low=low)

    def doubt(self, cell: Cell) -> Estimate:
        """The uncertainty from sampling the ground and from linking, as a factor of 1."""
        own = self.design(cell).estimate
        return (own if own.total else self.design(Cell(cell.section)).estimate).relative()

    def area_km2(self, section: str | None) -> float:
        """The area that the total applies to."""
        if self.study:
            return float(self.design(Cell(section)).details["study_km2"])
        return float(self.sample.ground["area_m2"].sum(min_count=1)) / 1e6
