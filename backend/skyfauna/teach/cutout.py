"""A window of an image that behaves as an image of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Georeference, Image, Pixels, Reader, Window


@dataclass
class _Shifted(Georeference):
    place: Georeference
    origin: Array

    def lonlat(self, pixels: Array) -> Array:
        return self.place.lonlat(pixels + self.origin)

    def in_range(self, pixels: Array) -> Array:
        return self.place.in_range(pixels + self.origin)

    def pixel_size_m(self, pixels: Array) -> Array:
        return self.place.pixel_size_m(pixels + self.origin)


class Cutout(Image):
    """The `ground` window of an image plus a margin. `window` is both, in the source's pixels."""

    def __init__(self, source: Image, ground: Window, margin_px: int) -> None:
        self._source, self.ground, self.thermal = source, ground, source.thermal
        low, high = np.subtract(ground[:2], margin_px), np.add(ground[2:], margin_px)
        self.window = Window.covering(low, high, source.whole.size)
        self.width, self.height = self.window.size
        self.location = "{}#{:07}_{:07}_{}_{}".format(source.location, *ground)
        place = source.georeference
        self.georeference = place and _Shifted(place, np.array(self.window[:2]))

    @contextmanager
    def opened(self, zoom: float = 1) -> Iterator[Reader]:
        with self._source.opened(zoom) as read_source:

            def read(window: Window, size: tuple[int, int]) -> Pixels:
                shifted = Window(*np.add(window, self.window[:2] * 2).tolist())
                return replace(read_source(shifted, size), window=window)

            yield read

    @cached_property
    def source_hash(self) -> str:
        return self._source.content_hash()

    def content_hash(self) -> str:
        return f"{self.source_hash} {tuple(self.window)}"
