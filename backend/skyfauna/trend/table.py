"""A trend per label and section, with the cautions that a reader needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skyfauna.events import counted
from skyfauna.survey.count import ALL, DRAFT
from skyfauna.trend.fit import Line, fit_trend

# All are guesses.
_MAX_AREA_RATIO = 1.1  # largest area over smallest, above which the effort is said to differ
_SAME_SEASON_YEARS = 2 / 12  # counts within this part of the year are of one season
_SHORT_YEARS = 0.75  # a series shorter than this may show only the seasons
_MIN_FOR_AUTOCORRELATION = 8  # counts, before the residuals are tested
_MAX_AUTOCORRELATION = 0.3  # of the residuals at lag 1, above which the note warns
_FINEST = 0.001  # the smallest proportional change per year that is printed
_LARGEST = 10  # and the largest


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
    """None if no trend can be fitted."""
    uncounted: int = 0
    """The number of surveys of this section that have no row for this label."""

    @property
    def name(self) -> str:
        return (
            ", ".join(name for name in (self.label, self.section) if name != ALL) or "All animals"
        )

    @property
    def change(self) -> list[float]:
        """The proportional change per year, and its 95% limits. NaN where unknown."""
        shares = self.line.change if self.line else np.full(3, np.nan)
        return np.where(np.isfinite(shares), shares, np.nan).tolist()

    @property
    def interval(self) -> str:
        """The interval as text, or "" if there is none."""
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
        notes, areas, years = [], counts["area_km2"], counts["year"]
        if np.isnan(self.line.critical_value):
            notes.append(
                "Two counts give an interval only if they have errors. A third count would show "
                "the scatter between years."
            )
        elif len(counts) == 2:
            notes.append(
                "With two counts, the interval covers their own errors only, and not the scatter "
                "between years. It tells whether the two differ, not whether there is a trend."
            )
        elif _autocorrelated(counts, self.line):
            notes.append(
                "The counts lie above and below the line in runs (autocorrelation), so the "
                "interval is too narrow."
            )
        if np.ptp(years) < _SHORT_YEARS:
            notes.append("The counts are months apart or less, so the change may be seasonal.")
        elif _seasons_spanned(years[counts["dated"]]) > _SAME_SEASON_YEARS:
            notes.append(
                "The counts are from different times of year, which may explain some change."
            )
        if areas.max() > _MAX_AREA_RATIO * areas.min():
            notes.append(
                f"The ground that was counted varies from {areas.min():.3g} to {areas.max():.3g} "
                "km², which may explain some change. Compare them over a study area that every "
                "survey covers in full."
            )
        if self.uncounted:
            notes.append(
                f"{counted(self.uncounted, 'date')} lacked this label, which is not taken as 0."
            )
        if (counts["standing"] == DRAFT).any():
            notes.append("Some counts are drafts, whose errors omit false and missed detections.")
        return notes


def _seasons_spanned(years: pd.Series) -> float:
    """The shortest part of the year, in years, that holds the seasons of all these times."""
    seasons = np.sort(years % 1)
    return float(1 - np.diff(seasons, append=seasons[0] + 1).max()) if len(seasons) else 0


def _autocorrelated(counts: pd.DataFrame, line: Line) -> bool:
    """Whether the residuals of the log counts are autocorrelated at lag 1."""
    if len(counts) < _MIN_FOR_AUTOCORRELATION or not line.scatter or not counts["total"].all():
        return False
    residuals = np.log(counts["total"].to_numpy()) - line.at(counts["year"])
    return bool(residuals[1:] @ residuals[:-1] > _MAX_AUTOCORRELATION * (residuals @ residuals))


def trends_of(counts: pd.DataFrame) -> list[Trend]:
    """`counts` is from `series.joined`. Totals over all labels or sections come first."""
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
