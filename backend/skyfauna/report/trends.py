"""The report's trend: the survey's dated occasions, after any past counts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skyfauna.events import some
from skyfauna.files import storable
from skyfauna.report.pages import embedded
from skyfauna.report.results import Results
from skyfauna.report.words import NONE, Table
from skyfauna.survey.count import ALL, DRAFT
from skyfauna.trend.plot import trend_svg
from skyfauna.trend.series import falls_in, joined, series_of
from skyfauna.trend.table import Trend, percent, trends_of

_PANELS = 4  # plots that fit on one printed page with their table
_OF_DRAFTS = "No uncertainty is given for a trend that rests on a draft."


@dataclass(frozen=True)
class Trends:
    table: Table
    plot: str
    notes: list[str]
    past: Table | None


def trends_in(results: Results) -> Trends | None:
    """The trends, if there are counts on two dates.

    Each day has one count: its last occasion, in preference to any past count of that day.
    """
    days = {one.day: one for one in results.occasions if one.day and len(one.table)}
    if not days or len(days) + len(results.past) < 2:
        return None
    own = [series_of(one.table.assign(occasion=day), "") for day, one in days.items()]
    past = results.past
    if len(past):
        past = past[[not any(falls_in(day, when) for day in days) for when in past["date"]]]
        past = past.drop_duplicates(["date", "label", "section"])
        past = past.astype({"se": float, "area_km2": float})
    every = trends_of(joined([*own, *([past] if len(past) else [])]))
    if len({one.label for one in every} - {ALL}) < 2:  # one label's trend would repeat that of all
        firsts = {(one.section, *one.counts["date"]): one for one in every[::-1]}
        every = [one for one in every if firsts[one.section, *one.counts["date"]] is one]
    if not (trends := [_without_draft_errors(one) for one in every if one.line]):
        return None
    notes = _notes(trends)
    if results.settings.availability_se:
        notes.append(
            "The error of availability is counted anew on each date. If it is the same on all of "
            "them, the change is surer than is shown."
        )
    if len(days) < sum(bool(one.day and len(one.table)) for one in results.occasions):
        notes.append("Where a day has several occasions, its last is used.")
    plot = storable(trend_svg(trends[:_PANELS])).encode()
    return Trends(_table(trends), embedded(plot, "svg+xml"), notes, _past(past))


def _is_draft(trend: Trend) -> bool:
    return bool((trend.counts["standing"] == DRAFT).any())


def _without_draft_errors(trend: Trend) -> Trend:
    if not (trend.line and _is_draft(trend)):
        return trend
    counts = trend.counts.assign(se=trend.counts["se"].mask(trend.counts["standing"] == DRAFT))
    return replace(trend, counts=counts, line=replace(trend.line, critical_value=np.nan))


def _notes(trends: list[Trend]) -> list[str]:
    of: dict[str, list[str]] = {}
    for one in trends:
        said = one.cautions
        if _is_draft(one):
            said = [_OF_DRAFTS, *(note for note in said if "interval" not in note)]
        for note in said:
            of.setdefault(note, []).append(one.name)
    return [
        note if len(names) == len(trends) else f"{some([f'“{n}”' for n in names])}: {note}"
        for note, names in of.items()
    ]


def _table(trends: list[Trend]) -> Table:
    heads = ["Of", "Counts", "First", "Last", "Change per year", "95% interval"]
    rows = []
    for one in trends:
        change = one.change[0]
        ends = [f"{row.total:,.0f} ({row.date})" for row in one.counts.iloc[[0, -1]].itertuples()]
        rows.append([
            one.name,
            f"{len(one.counts):,}",
            *ends,
            NONE if np.isnan(change) else percent(change),
            one.interval or NONE,
        ])  # fmt: skip
    width = len(heads) - all(row[-1] == NONE for row in rows)
    bold = [one.label == one.section == ALL for one in trends]
    return Table(heads[:width], [row[:width] for row in rows], 1, bold)


def _past(past: pd.DataFrame) -> Table | None:
    if past.empty:
        return None
    rows = []
    for source, own in past.sort_values("year").groupby("source", sort=False):
        whole = own[(own["label"] == ALL) & (own["section"] == ALL)].set_index("date")["total"]
        days = [f"{d} ({whole[d]:,.0f})" if d in whole else d for d in own["date"].unique()]
        rows.append([str(source), ", ".join(days)])
    return Table(["Past counts from", "Dates and totals"], rows, 2)
