"""The report's map, drawn from the layers alone."""

import io

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from skyfauna.geometry import WGS84, centres_lonlat, map_crs
from skyfauna.layers import schema
from skyfauna.layers.coarse import cells_of

_GROUND = {
    schema.SKIPPED: ("not looked at", "#d9d9d9"),
    schema.FAILED: ("failed", "#f0a070"),
    schema.PROCESSED: ("looked at", "#cfe6dc"),
}
_ANIMAL, _LABELLED_CELLS = "#8c2d6b", 150


def map_png(animals: GeoDataFrame, coverage: GeoDataFrame, coarse_m: float | None) -> bytes | None:
    """None where nothing has a place on the Earth."""
    coverage = animals[:0].assign(state="") if coverage.empty else coverage
    places = np.vstack([centres_lonlat(one.geometry) for one in (animals, coverage)])
    if not len(places := places[np.isfinite(places).all(1)]):
        return None
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots()
    animals, coverage = (one[one.geometry.notna()] for one in (animals, coverage))
    if coarse_m:
        _cells(axes, animals, coverage, coarse_m)
    else:
        _exact(axes, animals, coverage, map_crs(places))
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=6)
    figure.savefig(stream := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
    return stream.getvalue()


def _exact(axes: Axes, animals: GeoDataFrame, coverage: GeoDataFrame, crs: object) -> None:
    keys = []
    for state, (label, colour) in _GROUND.items():
        if len(own := coverage[coverage["state"] == state]):
            own.to_crs(crs).plot(ax=axes, color=colour, edgecolor=colour, linewidth=0.2)
            keys.append(Patch(color=colour, label=label))
    x, y = shapely.get_coordinates(shapely.centroid(animals.to_crs(crs).geometry.to_numpy())).T
    size = float(np.clip(3000 / max(len(x), 1), 2, 22))
    dots = axes.scatter(x, y, size, _ANIMAL, edgecolors="white", linewidths=0.4, label="animals")
    axes.legend(handles=[dots, *keys], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    unit = "°" if crs == WGS84 else "m"
    axes.set(
        xlabel=f"East ({unit}), {getattr(crs, 'name', '')}",
        ylabel=f"North ({unit})",
        aspect="equal",
    )


def _cells(axes: Axes, animals: GeoDataFrame, coverage: GeoDataFrame, side_m: float) -> None:
    looked = coverage[coverage["state"] == schema.PROCESSED]
    found, empty = (
        pd.DataFrame(cells_of(one.geometry, side_m)).assign(n=n)
        for one, n in ((animals, 1), (looked, 0))
    )
    cells = pd.concat([found, empty]).groupby([0, 1, 2, 3], as_index=False)["n"].sum()
    boxes = shapely.box(*cells[[0, 1, 2, 3]].to_numpy().T)
    GeoDataFrame(cells[["n"]], geometry=GeoSeries(boxes, crs=WGS84)).plot(
        "n", ax=axes, cmap="RdPu", vmin=0, vmax=1.6 * max(cells["n"].max(), 1), edgecolor="grey",
        legend=len(cells) > _LABELLED_CELLS,
    )  # fmt: skip
    for middle, count in zip(shapely.centroid(boxes), cells["n"], strict=True):
        if len(cells) <= _LABELLED_CELLS:
            axes.annotate(f"{count:,}", (middle.x, middle.y), ha="center", va="center")
    axes.set(
        xlabel="Longitude (°)", ylabel="Latitude (°)", title=f"Animals in cells of {side_m:,g} m"
    )
