"""The types that carry imagery through every stage.

Pixel coordinates run right (x) and down (y) from the top-left corner of the upright image, so the
first pixel's centre is (0.5, 0.5). Ground coordinates are WGS 84 longitude and latitude.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from pyproj import CRS

from skyfauna.errors import ImageError
from skyfauna.geometry import Array, offsets_m

# A pixel and its neighbours in x and y, for finite differences.
_STEPS = np.array([[0, 0], [1, 0], [0, 1]])
_NEWTON_STEPS = 8  # iterations in `pixels_at`. A guess


class Window(NamedTuple):
    """A rectangle of source pixels."""

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def size(self) -> tuple[int, int]:
        return self.x1 - self.x0, self.y1 - self.y0

    @classmethod
    def covering(cls, low: Array, high: Array, size: tuple[int, int]) -> "Window":
        """The window between two corners, clipped to an image of `size`, and never empty."""
        start = np.floor(low).clip(0, np.subtract(size, 1)).astype(int)
        return cls(*start.tolist(), *np.ceil(high).clip(start + 1, size).astype(int).tolist())


class Georeference(ABC):
    """Where an image's pixels lie on the Earth."""

    crs: CRS | None = None
    """The image's own CRS, if an output layer can use it."""

    @abstractmethod
    def lonlat(self, pixels: Array) -> Array:
        """The longitude and latitude of each (..., xy) pixel."""

    def in_range(self, pixels: Array) -> Array:
        """Which pixels show ground near enough to be surveyed."""
        return np.ones(pixels.shape[:-1], bool)

    def pixel_size_m(self, pixels: Array) -> Array:
        """The width and height of each of these pixels on the ground, in metres."""
        places = self.lonlat(pixels[..., None, :] + _STEPS)
        return np.linalg.norm(offsets_m(places[..., :1, :], places[..., 1:, :]), axis=-1)

    def gsd_m(self, pixels: Array) -> Array:
        """The ground sample distance at each pixel: the geometric mean of its two sides."""
        return np.sqrt(self.pixel_size_m(pixels).prod(-1))


@dataclass(frozen=True)
class Pixels:
    """One window of an image, resampled to the size that its reader asked for."""

    rgb: Array
    """(row, column, 3) of uint8. Thermal imagery is white-hot."""
    valid: Array
    """(row, column), false where there is no data."""
    window: Window
    thermal: bool = False
    gsd_m: float | None = None
    """The ground sample distance: metres per pixel of `rgb`, not of the source."""

    @property
    def zoom(self) -> Array:
        """Pixels of `rgb` per source pixel, in x and y."""
        return np.divide(self.rgb.shape[1::-1], self.window.size)

    def to_source(self, boxes: Array) -> Array:
        """Convert boxes from pixels of `rgb` to pixels of the whole image."""
        return boxes / np.tile(self.zoom, 2) + np.tile(self.window[:2], 2)


Reader = Callable[[Window, tuple[int, int]], Pixels]
"""Reads a window at a (width, height). Raises ImageError if that part cannot be read."""


class Image(ABC):
    """A photo or a raster. Creating one reads only its header."""

    location: str
    width: int
    height: int
    thermal: bool
    georeference: Georeference | None
    date: str | None = None
    """The date of the flight, as 2026-06-14, if it is known."""

    @abstractmethod
    def opened(self, zoom: float = 1) -> AbstractContextManager[Reader]:
        """Open it for reading. `zoom` is the most output pixels per source pixel to be read."""

    @abstractmethod
    def content_hash(self) -> str:
        """Identifies the image whatever its name, so that verdicts can be matched to it."""

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @cached_property
    def pixel_m(self) -> Array | None:
        """The width and height of its centre pixel in metres, if it has a georeference."""
        place = self.georeference
        return place.pixel_size_m(np.divide(self.whole.size, 2)) if place else None

    @property
    def gsd_m(self) -> float | None:
        return None if self.pixel_m is None else float(np.sqrt(self.pixel_m.prod()))

    def pixels_at(self, lonlat: Array) -> Array:
        """The pixels that show these places, by Newton's method from the middle."""
        if not self.georeference:
            raise ImageError(self.location, "it has no georeference")
        pixels = np.zeros(lonlat.shape) + np.divide(self.whole.size, 2)
        for _ in range(_NEWTON_STEPS):
            off = offsets_m(lonlat[:, None], self.georeference.lonlat(pixels[:, None] + _STEPS))
            slopes = (off[:, 1:] - off[:, :1]).transpose(0, 2, 1)
            pixels = pixels - (np.linalg.pinv(slopes) @ off[:, 0, :, None])[..., 0]
        return pixels


def box_sums(picture: Array, boxes: Array) -> Array:
    """The sum of one band of uint8 within each box of whole pixels, from its integral image."""
    sums = cv2.integral(np.ascontiguousarray(picture), sdepth=cv2.CV_64F)
    x0, y0, x1, y1 = np.moveaxis(boxes, -1, 0)
    return sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]


def resized(picture: Array, size: tuple[int, int]) -> Array:
    shrinks = size[0] * size[1] < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
