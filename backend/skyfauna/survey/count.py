"""A count of animals: its total, interval and standing, as figures and in words."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import by_label, counted

ALL = "all"
"""In the table of results, a sum over sections or labels."""
RESULTS = "occasion section label counted total se cv low high area_km2 per_km2 standing"
DRAFT, CHECKED, COMPLETE = "draft", "checked", "complete"
_MEANING = {
    DRAFT: "No random sample has been checked, so false and missed detections are not allowed for.",
    CHECKED: "A person has checked a random sample in full.",
    COMPLETE: "A person has looked at all of it.",
}


def gaps_in_words(failed: int, unvisited: int) -> list[str]:
    said = f"The count is partial. Images not visited: {unvisited:,}. Failed: {failed:,}."
    return [said] if failed or unvisited else []


@dataclass(frozen=True)
class Total:
    total: float
    se: float
    low: float
    high: float
    quantity: str
    estimator: str
    method: str
    details: dict[str, Any] = field(default_factory=dict)

    def figures(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if name != "details"} | self.details

    def methods(self) -> list[str]:
        said = [f"Method: {self.method}."]
        if audit := self.details.get("audit"):
            said.append(
                f"Corrected from {audit['uncorrected_total']:,.0f} by a check of "
                f"{counted(audit['images'], 'random ' + audit.get('unit', 'image'))}."
            )
        return said

    def cautions(self) -> list[str]:
        failed = self.details.get("failed", 0)
        said = (
            f"{counted(failed, 'image')} had no count. Ground that only they show is assumed to "
            "have the same density as the rest, or is left out if its area is unknown."
        )
        return [said] if failed else []

    @property
    def where(self) -> str:
        km2 = self.details.get("study_km2")
        if (part := self.details.get("part_seen", 1)) < 1:
            share = f"{min(part, 0.999):.1%}"
            return f"in the {share} of the study area that was surveyed, {km2:,.4g} km²"
        return f"in the study area of {km2:,.4g} km²" if km2 else "on the ground that was surveyed"


@dataclass(frozen=True, eq=False)
class Count:
    standing: str
    total: Total | None
    problem: str | None = None
    """Why there is no total."""
    animals: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each counted animal's best sighting. A table of counts has none."""
    doubted: int = 0
    linked_range: tuple[int, int] = 0, 0
    """The fewest and the most `animals` that the uncertain links allow."""
    failed: int = 0
    unvisited: int = 0
    cautions: tuple[str, ...] = ()
    digest: str | None = None
    """The digest of the survey that was counted."""
    played: bool = False
    """Whether its check was simulated from labels."""
    tabulate: Callable[[], tuple[pd.DataFrame, pd.DataFrame]] | None = None

    @cached_property
    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        if not self.tabulate:
            raise UserError(self.problem or "This count has no table.")
        return self.tabulate()

    @property
    def table(self) -> pd.DataFrame:
        """The results by occasion, section and label, with each section's polygon as `geometry`.

        It is worked out when first wanted. Raises UserError if the survey fits no estimator.
        """
        return self._tables[0]

    @property
    def ratios(self) -> pd.DataFrame:
        """The requested ratios, by occasion and section."""
        return self._tables[1]

    def ratios_in_words(self) -> list[str]:
        """The ratios over all sections, as sentences."""
        return [
            f"{row.ratio}: {row.value:.3g}"
            + (f" ({row.low:.3g} to {row.high:.3g})." if row.high > row.low else ".")
            for row in self.ratios[self.ratios["section"] == ALL]
            .dropna(subset="value")
            .itertuples()
        ]

    @property
    def partial(self) -> bool:
        return bool(self.failed or self.unvisited)

    @property
    def gaps(self) -> list[str]:
        return gaps_in_words(self.failed, self.unvisited)

    @property
    def seen(self) -> str:
        """The individuals seen, in words. Occasions may share animals, so they are not added up."""
        occasions = self.animals.groupby("occasion")
        if occasions.ngroups < 2:
            return by_label(self.animals, "individual")
        return " and ".join(
            f"{by_label(own, 'individual')} on occasion {n}" for n, own in occasions
        )

    @property
    def headline(self) -> str:
        return f"{self.total.total:,.0f} {self.total.quantity}" if self.total else self.seen

    @property
    def spread(self) -> str:
        """The limits in words. A draft's are no interval, as they omit the detector's errors."""
        low, high = (self.total.low, self.total.high) if self.total else self.linked_range
        if high <= low or (not self.total and self.animals["occasion"].nunique() > 1):
            return ""
        ends = f"{low:,.0f} to {high:,.0f}"
        if self.standing == DRAFT:
            return f"Sampling and doubtful links alone allow {ends}."
        return f"95% interval: {ends}" + (f" (SE {self.total.se:,.1f})." if self.total else ".")

    @property
    def trust(self) -> str:
        if self.played and self.standing != DRAFT:
            return f"Standing: {self.standing}, in a replay."
        return f"Standing: {self.standing}. {_MEANING[self.standing]}"

    def of_total(self) -> str:
        first = f"{self.headline} {self.total.where}." if self.total else ""
        return f"{first} {self.spread}".strip()

    def in_words(self) -> list[str]:
        """A survey's count as sentences."""
        figures = self.figures()
        said = [
            f"{self.seen} from {counted(figures['sightings'], 'sighting')}; "
            f"{figures['across_lines']:,} seen on more than one line."
        ]
        return [*filter(None, [*said, self.of_total()]), self.trust, *self.gaps, *self.cautions]

    def figures(self) -> dict[str, Any]:
        """A survey's count as values. `low` and `high` are the limits of `individuals`."""
        animals = self.animals
        return {
            "individuals": len(animals),
            "low": self.linked_range[0],
            "high": self.linked_range[1],
            "total": self.total and self.total.total,
            "standing": self.standing,
            "partial": self.partial,
            "doubted": self.doubted,
            "sightings": int(animals["sightings"].sum()),
            "across_lines": int((animals["lines"] > 1).sum()),
            "by_label": animals["label"].value_counts().to_dict(),
            "by_occasion": animals["occasion"].astype(str).value_counts().sort_index().to_dict(),
        }
