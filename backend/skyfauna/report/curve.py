"""A search's discovery curve as a PNG."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from skyfauna.outputs import replacing


def draw_discovery(curve: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes, visited = figure.subplots(), 100 * curve["share_visited"]
    axes.plot(visited, curve["found"], color="#0072b2", linewidth=2, label="This search")
    axes.plot(visited, curve["at_random"], "--", color="#787878", label="Random order, on average")
    axes.set(xlabel="Images visited (%)", ylabel="Sightings found", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure


def save_discovery(output: Path, curve: pd.DataFrame) -> None:
    with replacing(output) as scratch:
        draw_discovery(curve).savefig(scratch, dpi=110)
