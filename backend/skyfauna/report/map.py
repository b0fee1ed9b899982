"""The report's maps, drawn from the layers alone.

The legend is HTML and not part of the picture, so it can show names of any script and length.
"""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pyproj import CRS

from skyfauna.geometry import WGS84, centres_lonlat, map_crs
from skyfauna.layers import schema
from skyfauna.layers.coarse_places import cells_of
from skyfauna.report.pages import embedded
from skyfauna.report.results import Occasion
from skyfauna.survey.count import ALL

_GROUND = {
    schema.SKIPPED: ("not looked at", "#d9d9d9"),
    schema.FAILED: ("failed", "#f0a070"),
    schema.PROCESSED: ("looked at", "#e3efe9"),
}
# Okabe and Ito's colours, with shapes that tell them apart in a grey print.
_MARKS = (
    ("#0072b2", "o", "●"),
    ("#d55e00", "^", "▲"),
    ("#000000", "s", "■"),
    ("#cc79a7", "D", "◆"),
    ("#009e73", "v", "▼"),
)
_LABELLED_CELLS = 150  # the most cells in which a count can be printed legibly. A guess
_PLACES_FOR_CRS = 1000  # animals. A guess

Key = list[tuple[str, str, str]]
"""A legend: each symbol, its colour, and its meaning."""


@dataclass(frozen=True)
class Map:
    title: str
    picture: str
    key: Key


def maps_of(occasions: list[Occasion], coverage: GeoDataFrame, coarse_m: float | None) -> list[Map]:
    """One map for each occasion that is georeferenced."""
    labels = occasions[0].count.animals["label"].value_counts().index.tolist()
    maps = []
    for one in occasions:
        ground = coverage[coverage["image"].isin(one.images)]
        if drawn := map_png(one.animals, ground, one.sections, labels, coarse_m):
            maps.append(Map(one.title, embedded(drawn[0], "png"), drawn[1]))
    return maps


def map_png(
    animals: GeoDataFrame,
    coverage: GeoDataFrame,
    sections: GeoSeries | None,
    labels: list[str],
    coarse_m: float | None,
) -> tuple[bytes, Key] | None:
    """The map as a PNG, and its legend. None if nothing is georeferenced."""
    coverage = animals[:0].assign(state="") if coverage.empty else coverage
    animals, coverage = (one[one.geometry.notna()] for one in (animals, coverage))
    animals = animals.set_geometry(shapely.centroid(animals.geometry.to_numpy()), crs=animals.crs)
    # The animals lie on the images, so a few are enough to choose the map's CRS.
    few = animals if coverage.empty else animals[:: len(animals) // _PLACES_FOR_CRS + 1]
    places = np.vstack([centres_lonlat(one.geometry) for one in (few, coverage)])
    if not len(places := places[np.isfinite(places).all(1)]):
        return None
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes, key = figure.subplots(), []
    if coarse_m:
        _cells(axes, animals, coverage, coarse_m)
    else:
        crs = map_crs(places)
        ground = _ground(axes, coverage, crs)
        key = [*_animals(axes, animals, labels, crs), *ground, *_sections(axes, sections, crs)]
        unit = "°" if crs == WGS84 else "m"
        axes.set(xlabel=f"East ({unit}), {crs.name}", ylabel=f"North ({unit})", aspect="equal")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=5)
    axes.tick_params(labelsize=8)
    figure.savefig(stream := io.BytesIO(), format="png", dpi=150, bbox_inches="tight")
    return stream.getvalue(), key


def _ground(axes: Axes, coverage: GeoDataFrame, crs: CRS) -> Key:
    key = []
    for state, (label, colour) in _GROUND.items():
        if len(own := coverage[coverage["state"] == state]):
            own.to_crs(crs).plot(ax=axes, color=colour, edgecolor=colour, linewidth=0.2)
            key.append(("█", colour, label))
    return key


def _animals(axes: Axes, animals: GeoDataFrame, labels: list[str], crs: CRS) -> Key:
    """Plot the animals. If there are more labels than symbols, the rarest share the last."""
    key, size = [], float(np.clip(90 / max(len(animals), 1) ** 0.5, 0.7, 5))
    last = len(_MARKS) - 1
    groups = [[label] for label in labels[:last]] + [labels[last:]]
    for group, (colour, marker, sign) in zip(groups, _MARKS, strict=False):
        if len(own := animals.geometry[animals["label"].isin(group)]):
            x, y = shapely.get_coordinates(own.to_crs(crs).to_numpy()).T
            axes.plot(x, y, marker, color=colour, markersize=size, markeredgewidth=0)
            key.append((sign, colour, group[0] if len(group) == 1 else "other classes"))
    return key


def _sections(axes: Axes, sections: GeoSeries | None, crs: CRS) -> Key:
    if sections is None:
        return []
    (shapes := sections.to_crs(crs)).boundary.plot(ax=axes, color="#333333", linewidth=0.9)
    if [*shapes.index] == [ALL]:
        return [("□", "#333333", "study area")]
    ring = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.85}
    for number, middle in enumerate(shapes.representative_point(), 1):
        axes.text(middle.x, middle.y, str(number), ha="center", va="center", bbox=ring)
    return [(f"({n})", "#333333", str(name)) for n, name in enumerate(shapes.index, 1)]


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
