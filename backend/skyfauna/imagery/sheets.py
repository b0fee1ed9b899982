"""Raster files (sheets) that share a pixel grid: where each lies, and which are duplicates."""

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

# Pixels of drift across a sheet that still count as the same grid, since world files round the
# pixel size. A guess.
_DRIFT_PX = 0.25
_BLOCK_PX = 1024  # pixels per side of the blocks in which two sheets are compared. A guess
_JPEG_BLOCK_PX = 8  # pixels per side of a block, in the JPEG standard
_JPEG_ERROR = 12  # grey levels of 255 by which JPEG may change a block's mean. A guess


@dataclass(frozen=True)
class Sheet:
    """What one raster file's header says."""

    location: str
    crs: CRS | None
    transform: Affine
    window: Window
    """Its extent, in pixels of the shared grid."""
    bands: tuple[object, ...]
    """Equal for sheets with the same band layout. A final alpha band is left out."""
    alpha: int | None
    declares_gaps: bool
    sources: frozenset[str]
    """For a VRT, its source files."""


def grids_of(files: Iterable[str]) -> list[list[Sheet]]:
    """Group the files by pixel grid. Those without a geotransform are left out."""
    sheets = list(filter(None, map(_sheet, sorted(files))))
    steps = np.array([sheet.transform[:2] + sheet.transform[3:5] for sheet in sheets])
    grids: dict[int, list[Sheet]] = {}
    for number, sheet in enumerate(sheets):
        # Separately rectified frames may each have their own grid, so rule most out by pixel size.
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
    """The files to skip because another holds all their pixels, such as a mosaic's own tiles.

    Of a mosaic with one file per band, all but the preferred band are skipped too.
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
    """Whether `b` has the same pixels as `a` in these windows, allowing for JPEG compression."""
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
    """The sheet's window in the pixels of `base`, or None if their grids differ."""
    start, *ends = _corners_on(base, sheet)
    drift = np.abs(ends - start - np.diag(sheet.window.size)).max()
    if not (drift <= _DRIFT_PX and sheet.crs == base.crs):
        return None
    x, y = map(round, start)
    return Window(x, y, x + sheet.window.size[0], y + sheet.window.size[1])


def _shows_all(vrt: Sheet, source: Sheet) -> bool:
    """Whether a VRT includes all of its source. One that reprojects it is assumed to."""
    corners = _corners_on(vrt, source)
    inside = (corners >= -1).all() and (corners <= np.add(vrt.window.size, 1)).all()
    return bool(inside or vrt.crs != source.crs)
