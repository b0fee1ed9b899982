"""A survey's images cut into screen-sized windows."""

from functools import cache, cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.footprints.layer import views_of
from skyfauna.geometry import Array, centres, corners, longer_sides, on_map, site_unit_m
from skyfauna.imagery.folders import is_photo
from skyfauna.imagery.pixels import Georeference
from skyfauna.imagery.raster import Raster
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.survey import Survey

_SCREEN_PX = np.array([1100, 620])  # width and height left for a window on a laptop. A guess
# Animal lengths on screen to try, from the least that is easy to see. A guess, then steps of √2.
_SHOWN_PX = 18, 26, 37, 52, 74
_MAX_ANIMALS = 10  # per occupied window. More corrections in one window add little. A guess
_DEFAULT_ANIMAL_PX = 30  # an animal's length if nothing was detected or measured. A guess
_STRETCH = 1.2  # a side may grow by up to this factor, so as not to leave a sliver. A guess


def animal_px(survey: Survey) -> float:
    """An animal's typical length in pixels: the median box, or else what the model measured."""
    sides = longer_sides(survey.detections[BOX].dropna().to_numpy(float))
    sides, model = sides[sides > 0], survey.record.model
    measured = [one["pixels"] for one in (model and model.sizes) or ()]
    return (
        float(np.median(sides)) if len(sides) else float(next(iter(measured), _DEFAULT_ANIMAL_PX))
    )


def window_size(survey: Survey) -> list[int]:
    """Width and height in pixels of the largest window whose animals are easy to see and few."""
    rows = survey.detections.dropna(subset=BOX)
    middles, image = centres(rows[BOX].to_numpy(float)), rows["image"].factorize()[0]
    for shown_px in _SHOWN_PX:
        size = np.ceil(_SCREEN_PX * animal_px(survey) / shown_px)
        occupied = np.unique(np.column_stack([image, middles // size]), axis=0)
        if len(rows) <= _MAX_ANIMALS * len(occupied):
            break
    return [int(side) for side in size]


def windows_over(survey: Survey, size_px: list[int]) -> pd.DataFrame:
    """A row per window on processed ground: `image`, its pixel box, `row` and `column`.

    The grid depends only on the images, so a run with another model has the same windows.
    """
    coverage, parts = survey.coverage.dropna(subset=BOX), []
    boxes, seen = coverage[BOX].to_numpy(float), (coverage["state"] == schema.PROCESSED).to_numpy()
    for image, own in sorted(coverage.groupby("image").indices.items()):
        if not seen[own].any():
            continue
        whole = boxes[own, 2:].max(0)
        counts = np.ceil(whole / size_px - (_STRETCH - 1)).clip(1).astype(int)
        xs, ys = (np.linspace(0, w, n + 1).round() for w, n in zip(whole, counts, strict=True))
        processed = np.zeros(counts[::-1], bool)
        for x0, y0, x1, y1 in boxes[own[seen[own]]]:
            rows = slice(np.searchsorted(ys, y0, "right") - 1, np.searchsorted(ys, y1))
            processed[rows, np.searchsorted(xs, x0, "right") - 1 : np.searchsorted(xs, x1)] = True
        row, column = processed.nonzero()
        cells = np.column_stack([xs[column], ys[row], xs[column + 1], ys[row + 1], row, column])
        parts.append((image, cells))
    windows = pd.DataFrame(np.vstack([one for _, one in parts]), columns=[*BOX, "row", "column"])
    return windows.assign(image=np.repeat(*zip(*((i, len(one)) for i, one in parts), strict=True)))


class Places:
    """The georeference of each image of a survey, to put pixel boxes on its map."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self.crs = survey, survey.coverage.crs
        self.of = cache(self._georeference)

    @cached_property
    def _views(self) -> dict[str, Georeference]:
        return dict(views_of(self._survey.footprints))

    def _georeference(self, image: str) -> Georeference | None:
        if not (self.crs and self.crs.geodetic_crs) and not site_unit_m(self.crs):
            return None
        return self._views.get(image) if is_photo(image) else Raster(image).georeference

    def shapes(self, image: str, boxes: Array) -> Array:
        if place := self.of(image):
            return np.asarray(shapely.polygons(on_map(place.lonlat(corners(boxes)), self.crs)))
        in_pixels = self.crs == schema.PIXEL_SPACE
        return (
            shapely.polygons(corners(boxes) * (1, -1)) if in_pixels else np.full(len(boxes), None)
        )

    def mapped(self, windows: pd.DataFrame) -> GeoDataFrame:
        """The windows with their map geometry, less those that show only sky or distant ground."""
        boxes, shapes = windows[BOX].to_numpy(float), np.full(len(windows), None)
        near = np.ones(len(windows), bool)
        for image, own in windows.groupby("image").indices.items():
            shapes[own] = self.shapes(image, boxes[own])
            if place := self.of(image):
                near[own] = place.in_range(corners(boxes[own])).any(1)
                near[own] |= place.in_range(centres(boxes[own]))
        return GeoDataFrame(windows, geometry=shapes, crs=self.crs)[near].reset_index(drop=True)
