"""Planning tiles: overlapping windows over an image, at the zoom that suits the animals' size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyfauna.detect.interface import Detector
from skyfauna.errors import UserError
from skyfauna.imagery.pixels import Image, Window
from skyfauna.settings import DetectSettings
from skyfauna.species import Species

MAX_TILES = 500_000  # per image and pass. More suggests a wrong GSD or animal length. A guess
SMALLEST_ANIMAL_PX = 6  # body length in source pixels, below which the user is warned. A guess
_MAX_ZOOM = 8.0  # model pixels per source pixel. A guess
SIZES_PER_PASS = 2.5  # longest over shortest body length that one zoom serves. A guess
_LONGEST_OVER_TYPICAL = 2.0  # body lengths: about a bull elephant seal's over its colony's median
# An image's side in tiles, within which it is resized to one tile. A guess.
_ONE_TILE_WITHIN = (0.8, 1.25)
# Tile overlap in lengths of the longest animal, so that every animal is whole in some tile. The
# margin over 1 is a guess.
_OVERLAP_IN_LENGTHS = 1.15
_OVERLAP_LIMITS = (0.1, 0.5)  # least and greatest tile overlap, as shares of a tile's side. Guesses
# Greatest tile overlap when the animals' size is unknown, as a share of a tile's side. A guess.
_UNKNOWN_SIZE_OVERLAP = 0.25
_UNKNOWN_SIZE_LENGTHS = 3  # that overlap otherwise, in the model's best body lengths. A guess


@dataclass(frozen=True, slots=True)
class Tile:
    window: Window
    core: Window
    """The part that is nearer this tile's centre than any other's. Cores partition the image."""
    size: tuple[int, int]
    """The width and height to which the window is resampled for the model."""

    @property
    def zoom(self) -> float:
        return self.size[0] / self.window.size[0]


@dataclass(frozen=True)
class Scale:
    """The animals' sizes as measured in the imagery, each as a box's longer side.

    Each size gets its own pass over the image.
    """

    sizes_m: tuple[float, ...] = ()
    """For images with a ground sample distance."""
    sizes_px: tuple[float, ...] = ()
    """For images without one."""

    def in_pixels(self, gsd_m: float | None) -> tuple[float, ...]:
        return tuple(size / gsd_m for size in self.sizes_m) if gsd_m else self.sizes_px


NOT_MEASURED = Scale()


@dataclass(frozen=True)
class Tiling:
    """A grid of overlapping tiles over one image. `overlap` is a share of a tile's side."""

    image_size: tuple[int, int]
    tile_size: tuple[int, int]
    """In source pixels. It is a square on the ground, whatever the shape of a pixel."""
    overlap: float
    model_px: int
    snug: bool = False
    """Whether tiles shrink to fit the image, so that they overlap no more than `overlap`."""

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

    @cached_property
    def _resampled_size(self) -> tuple[int, int]:
        shown = np.divide([spans[0][1] for spans in self._spans], self.tile_size)
        width, height = np.maximum(np.rint(shown * self.model_px), 1).astype(int).tolist()
        return width, height

    def __getitem__(self, number: int) -> Tile:
        row, column = divmod(number, len(self._spans[0]))
        x, y = self._spans[0][column], self._spans[1][row]
        return Tile(
            Window(x[0], y[0], x[1], y[1]), Window(x[2], y[2], x[3], y[3]), self._resampled_size
        )

    def __iter__(self) -> Iterator[Tile]:
        """Row by row, so that each strip of a striped TIFF is decoded once."""
        return (self[number] for number in range(len(self)))


def tilings(
    image: Image, detector: Detector, settings: DetectSettings, scale: Scale = NOT_MEASURED
) -> list[Tiling]:
    """Plan one grid of tiles for each size of animal, the finest first."""
    gsd_m = settings.gsd or image.gsd_m
    sizes: list[tuple[float, float] | None] = [None]
    if measured := (settings.size,) if settings.size else scale.in_pixels(gsd_m):
        sizes = [(size, _LONGEST_OVER_TYPICAL * size) for size in sorted(measured)]
    elif gsd_m and detector.knows_size:
        groups = [list(detector.species)] if settings.tile else size_groups(detector.species)
        sizes = [(length_of(own) / gsd_m, max(s.longest_m for s in own) / gsd_m) for own in groups]
    passes = [tiling_for(image, detector, settings, size) for size in sizes]
    for one in passes:
        if np.prod(np.divide(one.image_size, one.tile_size) / (1 - one.overlap)) > MAX_TILES:
            raise UserError(
                f"{image.location} is over the limit of {MAX_TILES:,} tiles per image, at "
                f"{one.tile_size[0]:,} pixels per tile. Check --gsd, --length and --tile, or "
                "split it."
            )
    return list(dict.fromkeys(passes))


def tiling_for(
    image: Image, detector: Detector, settings: DetectSettings, size_px: tuple[float, float] | None
) -> Tiling:
    """One grid of tiles. `size_px` is the typical and the longest animal's size, if known."""
    size = image.width, image.height
    if settings.tile:
        tile = np.full(2, float(settings.tile))
    elif size_px:
        pixel_m = image.pixel_m
        squareness = np.ones(2) if pixel_m is None else np.sqrt(pixel_m.prod()) / pixel_m
        tile = detector.tile_px / zoom_for(size_px[0], detector) * squareness
    else:
        tile = np.full(2, detector.tile_px / detector.pixel_scale)
    # An image of about one tile is resized to fit one, and so has no seams.
    nearly_one = _ONE_TILE_WITHIN[0] <= max(size / tile) <= _ONE_TILE_WITHIN[1]
    if nearly_one and detector.stretches and not settings.tile:
        tile *= max(size / tile)
    overlap = min(
        _UNKNOWN_SIZE_OVERLAP, _UNKNOWN_SIZE_LENGTHS * detector.animal_px / detector.tile_px
    )
    if size_px:
        overlap = np.clip(_OVERLAP_IN_LENGTHS * size_px[1] / np.sqrt(tile.prod()), *_OVERLAP_LIMITS)
    overlap = (detector.overlap or overlap) if settings.overlap is None else settings.overlap
    width, height = np.maximum(np.rint(tile), 1).astype(int).tolist()
    snug = detector.any_shape and not settings.tile
    return Tiling(size, (width, height), float(overlap), detector.tile_px, snug)


def zoom_for(animal_px: float, detector: Detector | type[Detector]) -> float:
    """The zoom that shows an animal of `animal_px` source pixels at the detector's best size.

    Enlarging adds no detail, so past `useful_zoom` an animal is shown at as little as half that
    size.
    """
    ideal = detector.animal_px / animal_px
    return min(ideal, max(detector.useful_zoom, ideal / 2), _MAX_ZOOM)


def size_groups(species: Sequence[Species]) -> list[list[Species]]:
    """Group species of similar length, which can share a pass. The smallest come first."""
    groups: list[list[Species]] = []
    for one in sorted(species, key=lambda one: one.length_m):
        if groups and one.length_m <= SIZES_PER_PASS * groups[-1][0].length_m:
            groups[-1].append(one)
        else:
            groups.append([one])
    return groups


def length_of(group: Sequence[Species]) -> float:
    """The geometric mean of a size group's shortest and longest species, in metres."""
    return math.sqrt(group[0].length_m * group[-1].length_m)
