"""A trend for each label and section, with what a reader must know of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skyfauna.events import counted
from skyfauna.survey.count import ALL, DRAFT
from skyfauna.trend.fit import Line, fit_trend

# All of these are judgements.
_SAME_AREA = 1.1  # the largest area over the smallest
_SAME_SEASON_YEARS = 2 / 12
_SHORT_YEARS = 0.75
_ENOUGH_FOR_RUNS, _CARRIED_OVER = (
    8,
    0.3,
)  # counts, and the correlation of one residual with the next
_FINEST, _LARGEST = 0.001, 10  # changes per year, as shares, that are worth printing


def percent(change: float) -> str:
    if change > _LARGEST:
        return f"over {_LARGEST:+,.0%}"
    return f"{change:+.1%}" if abs(change) >= _FINEST / 2 else "0.0%"


@dataclass(frozen=True)
class Trend:
    label: str
    section: str
    counts: pd.DataFrame
    """In order of time."""
    line: Line | None
    uncounted: int = 0
    """Surveys of its section that have no row for its label."""

    @property
    def name(self) -> str:
        return (
            ", ".join(name for name in (self.label, self.section) if name != ALL) or "All animals"
        )

    @property
    def change(self) -> list[float]:
        """Per year as a share, and the ends of its 95% interval. NaN for what is not known."""
        shares = self.line.change if self.line else np.full(3, np.nan)
        return np.where(np.isfinite(shares), shares, np.nan).tolist()

    @property
    def interval(self) -> str:
        """In words, and empty if there is none."""
        _, low, high = self.change
        if np.isnan(high):
            return ""
        if high - low < _FINEST:
            return f"narrower than {_FINEST:.1%}"
        return f"{percent(low)} to {percent(high)}"

    @property
    def headline(self) -> str:
        if np.isnan(change := self.change[0]):
            return "no trend"
        ends = f"95% interval {self.interval}" if self.interval else "no interval"
        return f"{percent(change)} per year ({ends})"

    @property
    def cautions(self) -> list[str]:
        counts = self.counts
        if not self.line:
            return [
                "No animals were counted."
                if len(set(counts["year"])) > 1
                else "It was counted on one date only."
            ]
        said, areas, years = [], counts["area_km2"], counts["year"]
        if np.isnan(self.line.reach):
            said.append(
                "Two counts give an interval only if they have errors. A third count would show "
                "the scatter between years."
            )
        elif len(counts) == 2:
            said.append(
                "With two counts, the interval covers their own errors only, and not the scatter "
                "between years. It tells whether the two differ, not whether there is a trend."
            )
        elif _in_runs(counts, self.line):
            said.append(
                "The counts lie above and below the line in runs, so the interval is too narrow."
            )
        if np.ptp(years) < _SHORT_YEARS:
            said.append("The counts are months apart or less, so the change may be the season's.")
        elif _seasons_spanned(years[counts["dated"]]) > _SAME_SEASON_YEARS:
            said.append("The counts are from different times of year, which may be part of it.")
        if areas.max() > _SAME_AREA * areas.min():
            said.append(
                f"The ground that was counted varies from {areas.min():.3g} to {areas.max():.3g} "
                "km², which may be part of it. Compare them over a study area that every "
                "survey covers in full."
            )
        if self.uncounted:
            said.append(
                f"{counted(self.uncounted, 'date')} lacked this label, which is not taken as 0."
            )
        if (counts["standing"] == DRAFT).any():
            said.append("Some counts are drafts, whose errors omit false and missed detections.")
        return said


def _seasons_spanned(years: pd.Series) -> float:
    """The shortest part of the year that holds all of these times."""
    seasons = np.sort(years % 1)
    return float(1 - np.diff(seasons, append=seasons[0] + 1).max()) if len(seasons) else 0


def _in_runs(counts: pd.DataFrame, line: Line) -> bool:
    """Whether each count's departure from the line carries over into the next."""
    if len(counts) < _ENOUGH_FOR_RUNS or not line.scatter or not counts["total"].all():
        return False
    off = np.log(counts["total"].to_numpy()) - line.at(counts["year"])
    return bool(off[1:] @ off[:-1] > _CARRIED_OVER * (off @ off))


def trends_of(counts: pd.DataFrame) -> list[Trend]:
    """`counts` are from `series.joined`. Sums come first."""
    dates = counts[counts["standing"].notna()].groupby("section")["date"].agg(set)
    trends = [
        Trend(
            label,
            section,
            own,
            fit_trend(own["year"], own["total"], own["se"]),
            len(dates.get(section, set()) - set(own["date"])),
        )
        for (label, section), own in counts.groupby(["label", "section"])
    ]
    return sorted(trends, key=lambda one: (one.section != ALL, one.section, one.label != ALL))


def trend_table(trends: list[Trend]) -> pd.DataFrame:
    rows = [
        (
            one.label,
            one.section,
            len(one.counts),
            *one.counts["date"].iloc[[0, -1]],
            *one.change,
            " ".join(one.cautions),
        )
        for one in trends
    ]
    names = ["label", "section", "occasions", "first", "last", "change_per_year", "low", "high"]
    return pd.DataFrame(rows, columns=[*names, "note"])
