"""Overlapping windows over an image, at the zoom that suits the animals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyfauna.detect.interface import Detector
from skyfauna.errors import UserError
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Image, Window
from skyfauna.settings import DetectSettings
from skyfauna.species import Species

MAX_TILES = 500_000
SMALLEST_ANIMAL_PX = 6
USEFUL_ZOOM, _GREATEST_ZOOM = 2.7, 8.0
_SIZES_A_PASS = 2.5
_ONE_TILE_WITHIN = (0.8, 1.25)
_OVERLAP_OF_LONGEST, _OVERLAPS, _BLIND_OVERLAP = 1.15, (0.1, 0.5), 0.25


@dataclass(frozen=True, slots=True)
class Tile:
    window: Window
    core: Window
    """The part that is nearer this tile's middle than any other's. Cores fill the image exactly."""
    size: tuple[int, int]
    """What the window is resampled to."""


@dataclass(frozen=True)
class Tiling:
    image_size: tuple[int, int]
    tile_size: tuple[int, int]
    """In source pixels. It is a square on the ground, whatever the shape of a pixel."""
    overlap: float
    model_px: int
    snug: bool = False
    """Whether tiles shrink until they overlap no more than they must."""

    @cached_property
    def _spans(self) -> list[list[tuple[int, int, int, int]]]:
        """For x and for y: each window's start and end, and its core's."""
        spans = []
        for length, tile in zip(self.image_size, self.tile_size, strict=True):
            spare, stride = max(length - tile, 0), max(int(tile * (1 - self.overlap)), 1)
            count = math.ceil(spare / stride) + 1
            if self.snug and spare:
                tile = math.ceil((length + (count - 1) * (tile - stride)) / count)
            starts = np.linspace(0, max(length - tile, 0), count).round().astype(int)
            ends = np.minimum(starts + tile, length)
            seams = [0, *((starts[1:] + ends[:-1]) // 2).tolist(), length]
            spans.append(list(zip(starts.tolist(), ends.tolist(), seams, seams[1:], strict=False)))
        return spans

    def __len__(self) -> int:
        return len(self._spans[0]) * len(self._spans[1])

    def __iter__(self) -> Iterator[Tile]:
        """Row by row, which reads a striped file once."""
        shown = np.divide([spans[0][1] for spans in self._spans], self.tile_size)
        width, height = np.maximum(np.rint(shown * self.model_px), 1).astype(int).tolist()
        for y in self._spans[1]:
            for x in self._spans[0]:
                window, core = Window(x[0], y[0], x[1], y[1]), Window(x[2], y[2], x[3], y[3])
                yield Tile(window, core, (width, height))


def pixel_size_m(image: Image, at: Window, settings: DetectSettings) -> Array | None:
    """Metres across and down a source pixel, in the middle of a window."""
    if not image.georeference:
        return np.full(2, settings.gsd) if settings.gsd else None
    size = image.georeference.pixel_size_m(np.add(at[:2], at[2:]) / 2)
    return size * (settings.gsd / np.sqrt(size.prod())) if settings.gsd else size


def tilings(image: Image, detector: Detector, settings: DetectSettings) -> list[Tiling]:
    """One pass over the image for each group of species of like size, the finest first."""
    size = image.width, image.height
    pixel_m = pixel_size_m(image, image.whole, settings) if detector.knows_size else None
    gsd_m = None if pixel_m is None else float(np.sqrt(pixel_m.prod()))
    groups = _size_groups(detector) if gsd_m and not settings.tile else [list(detector.species)]
    passes = []
    for group in groups:
        if settings.tile:
            tile = np.full(2, float(settings.tile))
        elif pixel_m is not None and gsd_m:
            length_m = math.sqrt(group[0].length_m * group[-1].length_m)
            tile = detector.tile_px / _zoom(length_m / gsd_m, detector) * gsd_m / pixel_m
        else:
            tile = np.full(2, detector.tile_px / detector.pixel_scale)
        # An image of about one tile is looked at whole, and so has no seams.
        nearly_one = _ONE_TILE_WITHIN[0] <= max(size / tile) <= _ONE_TILE_WITHIN[1]
        if nearly_one and detector.stretches and not settings.tile:
            tile *= max(size / tile)
        overlap = min(_BLIND_OVERLAP, 3 * detector.animal_px / detector.tile_px)
        if gsd_m:
            longest_px = max(one.longest_m for one in group) / gsd_m
            overlap = np.clip(_OVERLAP_OF_LONGEST * longest_px / np.sqrt(tile.prod()), *_OVERLAPS)
        overlap = (detector.overlap or overlap) if settings.overlap is None else settings.overlap
        width, height = np.maximum(np.rint(tile), 1).astype(int).tolist()
        if np.prod(np.divide(size, (width, height)) / (1 - overlap)) > MAX_TILES:
            raise UserError(
                f"{image.location} is over the limit of {MAX_TILES:,} tiles an image, at {width:,} "
                "pixels a tile. Check --gsd, --length and --tile, or split it."
            )
        snug = detector.any_shape and not settings.tile
        passes.append(Tiling(size, (width, height), float(overlap), detector.tile_px, snug))
    return list(dict.fromkeys(passes))


def _zoom(animal_px: float, detector: Detector) -> float:
    """Enlarging adds no detail, so small animals are shown at no more than half the ideal size."""
    ideal = detector.animal_px / animal_px
    return min(ideal, max(USEFUL_ZOOM, ideal / 2), _GREATEST_ZOOM)


def _size_groups(detector: Detector) -> list[list[Species]]:
    groups: list[list[Species]] = []
    for one in sorted(detector.species, key=lambda one: one.length_m):
        if groups and one.length_m <= _SIZES_A_PASS * groups[-1][0].length_m:
            groups[-1].append(one)
        else:
            groups.append([one])
    return groups
