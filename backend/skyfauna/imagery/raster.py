"""Any raster that GDAL reads, a window at a time, as QGIS would show it."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError
from skyfauna.files import is_url
from skyfauna.geometry import Array
from skyfauna.imagery.grid import Grid
from skyfauna.imagery.pixels import Image, Pixels, Reader, Window, resized
from skyfauna.imagery.stretch import Stretch

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_SAMPLES_A_SIDE, _SAMPLE_PX = 10, 96
_CACHE_BYTES = (32 << 20, 800 << 20)
_COLLAR_CORE, _COLLAR_FRINGE, _COLLAR_PX = 2, 24, 15

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def open_dataset(location: str) -> Iterator[DatasetReader]:
    remote = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if is_url(location) else {}
    with rasterio.Env(GTIFF_REPORT_COMPD_CS=True, GDAL_VRT_ENABLE_PYTHON="NO", **remote):
        try:
            dataset = rasterio.open(location)
        except RasterioIOError as error:
            cause = (
                str(error).replace(f"'{location}' ", "").replace(f"{location}: ", "").rstrip(".")
            )
            raise ImageError(location, f"it cannot be opened as a raster ({cause})") from error
        with dataset:
            yield dataset


class Raster(Image):
    def __init__(
        self, location: str, bands: str | None = None, thermal: bool | None = None
    ) -> None:
        self.location = location
        with open_dataset(location) as dataset:
            self.height, self.width = dataset.shape
            self.bands = _chosen_bands(location, dataset, bands)
            self.georeference = grid = Grid.of(dataset)
            self._palette = _palette(dataset, self.bands)
            self._masked = any(
                MaskFlags.all_valid not in dataset.mask_flag_enums[band - 1] for band in self.bands
            )
            # GDAL applies alpha itself only in some band layouts and data types.
            kinds = enumerate(dataset.colorinterp, 1)
            self._alpha = next((band for band, kind in kinds if kind == ColorInterp.alpha), None)
            self._eight_bit = dataset.dtypes[self.bands[0] - 1] == "uint8"
        if grid and not grid.on_earth:
            raise ImageError(location, "its coordinates do not fit its CRS. Assign the right CRS")
        one_band = len(self.bands) == 1 and self._palette is None
        self.thermal = one_band if thermal is None else thermal

    @contextmanager
    def opened(self, zoom: float = 1) -> Iterator[Reader]:
        with open_dataset(self.location) as dataset:
            yield partial(self._read, dataset)

    def content_hash(self) -> str:
        """Of the size and a fixed sample of pixels: a mosaic can be too large to read twice."""
        return self._sampled[0]

    def _read(self, dataset: DatasetReader, window: Window, size: tuple[int, int]) -> Pixels:
        stretch = self._sampled[1]
        # GDAL's default cache grows to 5% of memory. One row of windows is what a striped file
        # needs if each strip is to be decoded once.
        depth = dataset.count * np.dtype(dataset.dtypes[0]).itemsize + 1
        columns = self.width if dataset.block_shapes[0][1] == self.width else 4 * window.size[0]
        needed = int(np.clip(1.5 * columns * window.size[1] * depth, *_CACHE_BYTES))
        with rasterio.Env(GDAL_CACHEMAX=needed):
            values, valid = self._values(dataset, window, tuple(np.minimum(size, window.size)))
        if self._palette is not None:
            rgb = self._palette[values[..., 0]]
        else:
            rgb = np.repeat(stretch(values) if stretch else values, 3 // len(self.bands), axis=2)
        if not (self._masked or self._alpha or self.thermal):
            valid &= ~_collar(rgb)
        # Specks of nodata are mostly pure black or white pixels of the picture itself.
        missing = cv2.morphologyEx((~valid).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        if missing.any() and not missing.all():
            # A hard edge draws boxes. Plain ground does not.
            rgb = np.where(missing[..., None], np.median(rgb[missing == 0], 0), rgb).astype(
                np.uint8
            )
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
    def _sampled(self) -> tuple[str, Stretch | None]:
        sample, as_stored = self._sample(), self._eight_bit or self._palette is not None
        content_hash = hashlib.sha256(str(self.whole).encode() + sample.tobytes()).hexdigest()
        return content_hash, None if as_stored else Stretch.of(sample, self.thermal)

    def _sample(self) -> Array:
        """Valid values from small windows spread over the raster, at full resolution."""
        found = [np.empty(0, np.float32)]
        across, down = (
            np.unique(np.linspace(0, max(side - _SAMPLE_PX, 0), _SAMPLES_A_SIDE).astype(int))
            for side in (self.width, self.height)
        )
        with open_dataset(self.location) as dataset, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES[0]):
            for y, x in ((y, x) for y in down for x in across):
                end = min(x + _SAMPLE_PX, self.width), min(y + _SAMPLE_PX, self.height)
                window = Window(x, y, *end)
                try:
                    values, valid = self._values(dataset, window, window.size)
                except ImageError:
                    continue  # reported when the window is read for detection
                found.append(values[valid & values.any(-1)].ravel())
        return np.concatenate(found, dtype=np.float32)


def _chosen_bands(location: str, dataset: DatasetReader, asked: str | None) -> list[int]:
    kinds = list(dataset.colorinterp)
    if not kinds or "complex" in dataset.dtypes[0]:
        raise ImageError(location, "it holds no picture bands")
    if asked:
        numbers = asked.replace(",", " ").split()
        known = [str(band) for band in dataset.indexes]
        if len(numbers) not in (1, 3) or not set(numbers) <= set(known):
            cause = f"--bands needs one or three numbers from 1 to {dataset.count}, not {asked!r}"
            raise ImageError(location, cause)
        return [int(number) for number in numbers]
    if set(_RGB) <= set(kinds):
        return [kinds.index(kind) + 1 for kind in _RGB]
    names = [(name or "").lower() for name in dataset.descriptions]
    if {kind.name for kind in _RGB} <= set(names):
        return [names.index(kind.name) + 1 for kind in _RGB]
    picture = [band for band, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha] or [1]
    return picture[:3] if len(picture) >= 3 else picture[:1]


def _palette(dataset: DatasetReader, bands: list[int]) -> Array | None:
    if dataset.colorinterp[bands[0] - 1] != ColorInterp.palette:
        return None
    table = np.zeros((1 << 16, 3), np.uint8)
    for value, colour in dataset.colormap(bands[0]).items():
        table[value] = colour[:3]
    return table


def _collar(rgb: Array) -> Array:
    """Solid black that reaches the window's edge, with the dark fringe that JPEG leaves on it."""
    brightest = cv2.max(cv2.max(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    square = np.ones((_COLLAR_PX, _COLLAR_PX))
    solid = cv2.morphologyEx((brightest <= _COLLAR_CORE).view(np.uint8), cv2.MORPH_OPEN, square)
    if not solid.any():
        return solid > 0
    regions = cv2.connectedComponents(solid)[1]
    at_edge = np.concatenate([regions[[0, -1]].ravel(), regions[:, [0, -1]].ravel()])
    collar = np.isin(regions, at_edge[at_edge > 0]).view(np.uint8)
    return (cv2.dilate(collar, square) > 0) & (brightest <= _COLLAR_FRINGE)
