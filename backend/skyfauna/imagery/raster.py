"""Reading any GDAL raster one window at a time, as QGIS would display it."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError
from skyfauna.geometry import Array
from skyfauna.imagery.bands import band_files, band_kinds, chosen_bands
from skyfauna.imagery.datasets import alpha_band, declares_gaps, open_dataset
from skyfauna.imagery.fill import collar, filled, outliers_of
from skyfauna.imagery.grid import Grid
from skyfauna.imagery.mosaic import mosaic_at
from skyfauna.imagery.pixels import Image, Pixels, Reader, Window, resized
from skyfauna.imagery.stretch import Stretch

# The content hash is made from the sample, so changing these two would detach stored verdicts.
_SAMPLES_PER_SIDE = 10  # sample windows across and down the raster. A guess
_SAMPLE_PX = 96  # pixels per side of each sample window. A guess
_SPECK_PX = 5  # pixels: narrower patches of nodata are treated as valid. A guess
_CACHE_BYTES = (32 << 20, 800 << 20)  # least and greatest size of GDAL's block cache. Guesses


class _Sampled(NamedTuple):
    content_hash: str
    stretch: Stretch | None = None
    fills: tuple[float, ...] = ()


class Raster(Image):
    def __init__(
        self, location: str, bands: str | None = None, thermal: bool | None = None
    ) -> None:
        self.location, self.mosaic = location, mosaic_at(location)
        with self._dataset() as dataset:
            self.height, self.width = dataset.shape
            self.bands = chosen_bands(location, dataset, bands)
            self.georeference = grid = Grid.of(dataset)
            self._palette = _palette(dataset, self.bands)
            self._masked = any(
                MaskFlags.all_valid not in dataset.mask_flag_enums[band - 1] for band in self.bands
            )
            self._alpha = alpha_band(dataset)
            self._declares_gaps = (
                self.mosaic.declares_gaps if self.mosaic else declares_gaps(dataset)
            )
            self._eight_bit = dataset.dtypes[self.bands[0] - 1] == "uint8"
            kind = band_kinds(dataset)[self.bands[0] - 1]
        if grid and not grid.on_earth:
            raise ImageError(location, "its coordinates do not fit its CRS. Assign the right CRS")
        files = band_files(self.mosaic.tiles[0].location if self.mosaic else location)
        one_band = len(self.bands) == 1 and self._palette is None and not files
        self.thermal = one_band and kind in ("", "thermal", "other") if thermal is None else thermal

    @contextmanager
    def opened(self, zoom: float = 1) -> Iterator[Reader]:
        with self._dataset() as dataset:
            yield partial(self._read, dataset)

    def _dataset(self) -> AbstractContextManager[DatasetReader]:
        return self.mosaic.opened() if self.mosaic else open_dataset(self.location)

    def content_hash(self) -> str:
        """A hash of its size and a fixed sample, since a mosaic may be too large to read twice."""
        return self._sampled.content_hash

    def _read(self, dataset: DatasetReader, window: Window, size: tuple[int, int]) -> Pixels:
        _, stretch, fills = self._sampled
        # GDAL's default cache grows to 5% of memory. Limit it to one row of windows, which is
        # enough to decode each strip of a striped file only once.
        depth = dataset.count * np.dtype(dataset.dtypes[0]).itemsize + 1
        columns = self.width if dataset.block_shapes[0][1] == self.width else 4 * window.size[0]
        needed = int(np.clip(1.5 * columns * window.size[1] * depth, *_CACHE_BYTES))
        with rasterio.Env(GDAL_CACHEMAX=needed):
            values, valid = self._values(dataset, window, tuple(np.minimum(size, window.size)))
        if fills:
            valid &= ~filled(values, fills)
        if self._palette is not None:
            rgb = self._palette[values[..., 0]]
        else:
            rgb = np.repeat(stretch(values) if stretch else values, 3 // len(self.bands), axis=2)
        if not (self._declares_gaps or self.thermal):
            valid &= ~collar(rgb)
        # Ignore specks of nodata, which are mostly real pixels that happen to be black or white.
        missing = cv2.morphologyEx(
            (~valid).view(np.uint8), cv2.MORPH_OPEN, np.ones((_SPECK_PX, _SPECK_PX))
        )
        if missing.any() and not missing.all():
            # Paint nodata in the median colour, because a hard edge causes false positives.
            ground = np.median(rgb[missing == 0], 0).astype(np.uint8)
            rgb = np.where(missing[..., None], ground, rgb)
        valid = cv2.resize(missing, size, interpolation=cv2.INTER_NEAREST) == 0
        return Pixels(resized(rgb, size), valid, window, self.thermal)

    def _values(
        self, dataset: DatasetReader, window: Window, size: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Raw (row, column, band) values and their mask. Shrinking uses the file's overviews."""
        part = {"window": ((window.y0, window.y1), (window.x0, window.x1)), "out_shape": size[::-1]}
        resampling = Resampling.average if self._palette is None else Resampling.nearest
        try:
            values = np.moveaxis(dataset.read(self.bands, resampling=resampling, **part), 0, -1)
            valid = np.isfinite(values).all(-1)
            if self._masked:
                valid &= dataset.read_masks(self.bands, **part).any(0)
            if self._alpha:
                valid &= dataset.read(self._alpha, **part) > 0
        except RasterioError as error:
            cause = f"part of it cannot be read ({error.__cause__ or error})"
            raise ImageError(self.location, cause) from error
        return values, valid

    @cached_property
    def _sampled(self) -> _Sampled:
        """The content hash, contrast stretch and fill values, all from one sample."""
        parts = list(self._sample())

        def levels(fills: tuple[float, ...]) -> Array:
            kept = (v[valid & v.any(-1) & ~filled(v, fills)].ravel() for _, v, valid in parts)
            return np.concatenate([np.empty(0), *kept], dtype=np.float32)

        content_hash = hashlib.sha256(str(self.whole).encode() + levels(()).tobytes()).hexdigest()
        if self._eight_bit or self._palette is not None:
            return _Sampled(content_hash)
        if not parts:
            return _Sampled(content_hash, Stretch(0, 1))
        sample = np.concatenate([values[valid] for _, values, valid in parts])
        border, corners = (
            np.concatenate([values[valid & (self._sides(at) >= n)] for at, values, valid in parts])
            for n in (1, 2)
        )
        fills, glare = outliers_of(sample, border, corners)
        return _Sampled(content_hash, Stretch.of(levels(fills + glare), self.thermal), fills)

    def _sides(self, window: Window) -> Array:
        """How many of the raster's edges each pixel lies on: 1 on the border, 2 at a corner."""
        y, x = np.ogrid[window.y0 : window.y1, window.x0 : window.x1]
        return np.isin(y, (0, self.height - 1)).astype(int) + np.isin(x, (0, self.width - 1))

    def _sample(self) -> Iterator[tuple[Window, Array, Array]]:
        """Small windows spread over the raster, with their values and masks at full resolution."""
        across, down = (
            np.unique(np.linspace(0, max(side - _SAMPLE_PX, 0), _SAMPLES_PER_SIDE).astype(int))
            for side in (self.width, self.height)
        )
        starts = [(x, y) for y in down for x in across]
        if self.mosaic:  # tiles along a coast fill little of their rectangle
            starts += self.mosaic.middles(len(starts))
        with self._dataset() as dataset, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES[0]):
            for x, y in starts:
                end = min(x + _SAMPLE_PX, self.width), min(y + _SAMPLE_PX, self.height)
                window = Window(x, y, *end)
                with suppress(ImageError):  # reported when the window is read for detection
                    yield window, *self._values(dataset, window, window.size)


def _palette(dataset: DatasetReader, bands: list[int]) -> Array | None:
    if dataset.colorinterp[bands[0] - 1] != ColorInterp.palette:
        return None
    table = np.zeros((1 << 16, 3), np.uint8)
    for value, colour in dataset.colormap(bands[0]).items():
        table[value] = colour[:3]
    return table
