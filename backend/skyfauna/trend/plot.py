"""Trends as an SVG plot, with a panel per trend."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skyfauna.trend.table import Trend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CREATOR = "Skyfauna"
MOST_PANELS = 24  # panels per plot. A guess at the most that can be read on a page
_BLUE, _GREY = "#0072b2", "#555555"
_HEADROOM = 1.6  # times the highest error bar, above which a wide band is cut off. A guess
_Z_95 = 1.96  # standard errors in half of a normal 95% interval
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False, "font.size": 9}


def trend_svg(trends: Sequence[Trend]) -> str:
    """Plot the first `MOST_PANELS` fitted trends. The text is escaped, so HTML can embed it."""
    import matplotlib
    from matplotlib.figure import Figure

    shown = ([one for one in trends if one.line] or trends)[:MOST_PANELS]
    columns = min(len(shown), 2)
    rows = math.ceil(len(shown) / columns)
    # The viewer's fonts draw the text, so glyphs that matplotlib's font lacks do no harm.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        height = (3.6 if columns == 1 else 2.5 * rows) + 0.3
        figure = Figure(figsize=(7, height), layout="constrained")
        for number, trend in enumerate(shown, 1):
            _draw(figure.add_subplot(rows, columns, number), trend)
        key = "Bars, bands and brackets are 95% intervals. A count with no bar has no known error."
        figure.supxlabel(key, fontsize=8, color=_GREY)
        figure.savefig(
            text := io.StringIO(), format="svg", metadata={"Creator": CREATOR, "Date": None}
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _draw(axes: "Axes", trend: Trend) -> None:
    from matplotlib.ticker import MaxNLocator

    counts = trend.counts
    # If only years are known, draw each count above its year's tick.
    shift = 0 if counts["dated"].any() else float(counts["year"].iloc[0] % 1)
    years, totals = counts["year"].to_numpy(), counts["total"].to_numpy()
    cv = (counts["se"] / counts["total"].where(totals > 0)).fillna(0).to_numpy()
    factor = np.exp(_Z_95 * np.sqrt(np.log1p(cv**2)))  # a log-normal interval
    bars = totals - totals / factor, totals * factor - totals
    axes.errorbar(years - shift, totals, bars, fmt="none", ecolor="black", elinewidth=1)
    axes.plot(years - shift, totals, "o", color="black", markersize=4, clip_on=False, zorder=3)
    top = max((totals * factor).max(), 1)
    if line := trend.line:
        x = np.linspace(years.min(), years.max(), 50)
        middle, low, high = np.exp(
            np.minimum([line.at(x), *line.band(x)], np.log(2 * _HEADROOM * top))
        )
        axes.plot(x - shift, middle, color=_BLUE, linewidth=2)
        axes.fill_between(x - shift, low, high, color=_BLUE, alpha=0.15, linewidth=0)
        top = float(np.clip(np.nanmax([middle, high]), top, _HEADROOM * top))
    name = textwrap.shorten("".join(filter(str.isprintable, trend.name)), 45, placeholder="…")
    axes.set_title(f"{name}\n{trend.headline.replace('95% interval ', '')}", loc="left", fontsize=9)
    axes.set(ylabel="Animals", ylim=(0, 1.08 * top))
    if counts["dated"].all() and len(counts) <= 3:
        axes.set_xticks(years, counts["date"])
        axes.margins(x=0.15)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter("{x:.6g}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
