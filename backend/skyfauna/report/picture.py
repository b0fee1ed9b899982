"""A survey's map as a PNG, drawn without QGIS."""

from pathlib import Path

import numpy as np
from geopandas import GeoDataFrame
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rasterio.plot import plotting_extent

from skyfauna.imagery.datasets import open_dataset
from skyfauna.outputs import replacing
from skyfauna.survey.survey import Survey

_BACKDROP_PX = 1400  # the longer side of the raster as drawn, a little over the figure's size
_LOOKS = {
    "footprints": ("photos", "#ffffff", 0.3),
    "detections": ("sightings", "#f0e442", 0.9),
    "links": ("links", "#56b4e9", 1.6),
}
_INDIVIDUAL = {"marker": "o", "color": "#cc79a7", "markeredgecolor": "black", "linestyle": ""}


def save_map(output: Path, title: str, survey: Survey, animals: GeoDataFrame, raster: Path) -> None:
    """Draw the survey's layers over an 8-bit colour raster in the same CRS."""
    figure = Figure(figsize=(9, 9.4), layout="constrained")
    axes = figure.subplots()
    with open_dataset(str(raster)) as dataset:
        shape = np.multiply(dataset.shape, min(_BACKDROP_PX / max(dataset.shape), 1)).astype(int)
        backdrop = np.moveaxis(dataset.read([1, 2, 3], out_shape=tuple(shape)), 0, -1)
        axes.imshow(backdrop, extent=plotting_extent(dataset))
    keys = []
    for name, (label, colour, width) in _LOOKS.items():
        if (frame := survey.layers.get(name)) is not None and len(frame):
            frame.plot(ax=axes, facecolor="none", edgecolor=colour, linewidth=width)
        keys.append(Line2D([], [], color=colour, label=label))
    points = animals.centroid
    keys += axes.plot(points.x, points.y, label="individuals", **_INDIVIDUAL)  # type: ignore[arg-type]
    axes.legend(handles=keys, loc="lower right", facecolor="#303030", labelcolor="white")
    axes.set(title=title, xlabel="Easting (m)", ylabel="Northing (m)")
    axes.ticklabel_format(useOffset=False, style="plain")
    with replacing(output) as scratch:
        figure.savefig(scratch, dpi=130)
