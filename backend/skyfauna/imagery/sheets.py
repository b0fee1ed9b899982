"""Rasters that share a map grid: where each lies on it, and which repeat another's pixels."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from pyproj import CRS
from rasterio import Affine
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError
from skyfauna.files import absolute, is_url
from skyfauna.geometry import Array
from skyfauna.imagery.bands import band_files
from skyfauna.imagery.datasets import alpha_band, declares_gaps, open_dataset
from skyfauna.imagery.grid import crs_of
from skyfauna.imagery.pixels import Window

_DRIFT_PX = 0.25  # across a sheet, by which its pixel size may differ: world files round it
_BLOCK_PX = 1024  # compared at a time
_JPEG_BLOCK_PX, _JPEG_ERROR = 8, 12  # JPEG keeps the mean of a block to within a few levels of 255


@dataclass(frozen=True)
class Sheet:
    """One raster file, from its header."""

    location: str
    crs: CRS | None
    transform: Affine
    window: Window
    """In the pixels of the grid that it shares."""
    bands: tuple[object, ...]
    """Equal where two sheets' bands mean the same. A last band of alpha is not among them."""
    alpha: int | None
    declares_gaps: bool
    sources: frozenset[str]
    """The files that a VRT shows."""


def grids_of(files: Iterable[str]) -> list[list[Sheet]]:
    """The files that have a map grid, grouped by it. Others are left out."""
    sheets = list(filter(None, map(_sheet, sorted(files))))
    steps = np.array([sheet.transform[:2] + sheet.transform[3:5] for sheet in sheets])
    grids: dict[int, list[Sheet]] = {}
    for number, sheet in enumerate(sheets):
        # Frames that were put on the map one by one may each have a grid, so sift them quickly.
        changes = np.abs(steps[list(grids)] - steps[number]).max(1, initial=0)
        alike = changes * min(sheet.window.size) <= np.abs(steps[number]).max()
        for first in itertools.compress(grids, alike):
            if window := _on_grid_of(sheets[first], sheet):
                grids[first].append(replace(sheet, window=window))
                break
        else:
            grids[number] = [sheet]
    return list(grids.values())


def neighbours(sheets: list[Sheet]) -> list[tuple[int, int]]:
    """Each pair that touches or overlaps, in both orders. Rounding may leave a pixel between."""
    boxes = shapely.box(*np.array([sheet.window for sheet in sheets]).T)
    pairs = shapely.STRtree(boxes).query(boxes, "dwithin", 1).T.tolist()
    return sorted((a, b) for a, b in pairs if a != b)


def overlap(a: Sheet, b: Sheet) -> Window:
    start = np.maximum(a.window[:2], b.window[:2])
    return Window(*start.tolist(), *np.minimum(a.window[2:], b.window[2:]).clip(start).tolist())


def repeats(grids: list[list[Sheet]]) -> set[str]:
    """The files whose every pixel another shows too: a mosaic's tiles, or a second copy of it.

    With them come all but the clearest of a mosaic's single bands.
    """
    sheets = {sheet.location: sheet for grid in grids for sheet in grid}
    found = {
        source
        for sheet in sheets.values()
        for source in sheet.sources
        if source not in sheets or _shows_all(sheet, sheets[source])
    }
    for grid in grids:
        single = {sheet.location: sheet.window for sheet in grid if len(sheet.bands) == 1}
        for file, window in single.items():
            bands = (band for band in band_files(file) if single.get(band) == window)
            if next(bands, file) != file:
                found.add(file)
        for inner, outer in ((grid[a], grid[b]) for a, b in reversed(neighbours(grid))):
            if found.isdisjoint((inner.location, outer.location)) and (
                overlap(inner, outer) == inner.window and agree(inner, outer, _blocks(inner.window))
            ):
                found.add(inner.location)
    return found


def agree(a: Sheet, b: Sheet, windows: Iterable[Window]) -> bool:
    """Whether `b` shows what `a` does in these windows of their grid, but for JPEG's errors."""
    with (
        suppress(ImageError, RasterioError),
        open_dataset(a.location) as first,
        open_dataset(b.location) as second,
    ):
        return all(_same(_read(first, a, at), _read(second, b, at)) for at in windows)
    return False


def _same(a: np.ma.MaskedArray, b: np.ma.MaskedArray) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    change = np.where(np.ma.getmaskarray(a), 0, a.data.astype(np.float32) - b.filled(0))
    blurred = cv2.blur(np.moveaxis(change, 0, -1), (_JPEG_BLOCK_PX,) * 2)
    return bool(np.abs(blurred).max() <= (_JPEG_ERROR if a.dtype == np.uint8 else 0))


def _read(dataset: DatasetReader, sheet: Sheet, window: Window) -> np.ma.MaskedArray:
    x0, y0, x1, y1 = np.subtract(window, sheet.window[:2] * 2).tolist()
    bands = [band for band in dataset.indexes if band != sheet.alpha][:3]
    return np.ma.masked_invalid(dataset.read(bands, window=((y0, y1), (x0, x1)), masked=True))


def _blocks(window: Window) -> Iterator[Window]:
    rows, columns = range(window.y0, window.y1, _BLOCK_PX), range(window.x0, window.x1, _BLOCK_PX)
    for y, x in itertools.product(rows, columns):
        yield Window(x, y, min(x + _BLOCK_PX, window.x1), min(y + _BLOCK_PX, window.y1))


def _sheet(file: str) -> Sheet | None:
    if is_url(file):
        return None
    with suppress(ImageError), open_dataset(file) as dataset:
        if dataset.count and not (dataset.transform.is_identity or dataset.transform.is_degenerate):
            alpha = alpha_band(dataset)
            kinds = dataset.dtypes, dataset.descriptions, [n == alpha for n in dataset.indexes]
            bands = tuple(zip(*kinds, strict=True))
            return Sheet(
                file,
                crs_of(dataset),
                dataset.transform,
                Window(0, 0, dataset.width, dataset.height),
                bands[:-1] if alpha == dataset.count > 1 else bands,
                alpha,
                declares_gaps(dataset),
                frozenset(map(absolute, dataset.files[1:] if dataset.driver == "VRT" else ())),
            )
    return None


def _corners_on(base: Sheet, sheet: Sheet) -> Array:
    """Its top-left, top-right and bottom-left corners, in the pixels of `base`."""
    width, height = sheet.window.size
    onto = ~base.transform @ sheet.transform
    return np.array([onto @ corner for corner in ((0, 0), (width, 0), (0, height))])


def _on_grid_of(base: Sheet, sheet: Sheet) -> Window | None:
    start, *ends = _corners_on(base, sheet)
    drift = np.abs(ends - start - np.diag(sheet.window.size)).max()
    if not (drift <= _DRIFT_PX and sheet.crs == base.crs):
        return None
    x, y = map(round, start)
    return Window(x, y, x + sheet.window.size[0], y + sheet.window.size[1])


def _shows_all(vrt: Sheet, source: Sheet) -> bool:
    """A VRT may crop its source. One that warps it to another CRS is taken to show it whole."""
    corners = _corners_on(vrt, source)
    inside = (corners >= -1).all() and (corners <= np.add(vrt.window.size, 1)).all()
    return bool(inside or vrt.crs != source.crs)
