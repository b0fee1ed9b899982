"""A tile's pixels, or the reason why it has none."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import shapely
from rasterio import Affine, features

from skyfauna.detect.area import Area
from skyfauna.detect.outcomes import Job, Outcome, Part
from skyfauna.detect.tiles import Tile
from skyfauna.errors import ImageError
from skyfauna.geometry import Array, areas, corners
from skyfauna.imagery.pixels import Image, Pixels, Reader, box_sums
from skyfauna.layers.schema import FAILED, PROCESSED, SKIPPED
from skyfauna.settings import DetectSettings

NO_DATA, OUT_OF_RANGE = "it holds no data", "it shows no ground within range"
OUTSIDE_AREA = "it lies outside the area of interest"
_OUTLINE_CELLS = 48  # per side of a tile, for the outline of its valid data. A guess

Read = tuple[Outcome, Pixels | None]
"""An outcome with no boxes yet, and the pixels to look for them in."""


class TileReader:
    def __init__(self, settings: DetectSettings) -> None:
        self._settings = settings
        self.area = Area(settings.area) if settings.area else None

    def all_of(self, jobs: Iterable[Job]) -> Generator[Read, None, None]:
        """One result per tile. A tile that cannot be read is marked as failed."""
        for job in jobs:
            # A JPEG is decoded at each pass's own scale, so a tile is the same in any job.
            # Over a half, that scale is always the full one.
            for zoom, tiles in groupby(job.tiles, lambda t: 1 if t.zoom > 0.5 else t.zoom):
                yield from self._at_one_zoom(job.image, list(tiles), zoom)

    def _at_one_zoom(self, image: Image, tiles: list[Tile], zoom: float) -> Iterator[Read]:
        done = 0
        try:
            content_hash = image.content_hash()
            with image.opened(zoom) as read:
                for tile in tiles:
                    part, pixels = self.read(image, tile, read)
                    done += 1
                    yield Outcome(part, content_hash), pixels
        except ImageError as error:
            for tile in tiles[done:]:
                yield Outcome(Part(tile.core, FAILED, error.cause), None), None

    def surveyed(self, image: Image, pixels: Array) -> Array:
        """Which of these places are within range, and in the area of interest."""
        if not image.georeference or not len(pixels):
            return np.ones(len(pixels), bool)
        near = image.georeference.in_range(pixels)
        return near & self.area.holds(image.georeference.lonlat(pixels)) if self.area else near

    def skipped(self, image: Image, tile: Tile) -> Part | None:
        """A skipped part if the tile is out of range or outside the area, and otherwise None."""
        if place := image.georeference:
            ring = corners(np.array([tile.window], float))[0]
            if not place.in_range(np.vstack([ring, ring.mean(0)])).any():
                return Part(tile.core, SKIPPED, OUT_OF_RANGE)
            if self.area and not self.area.meets(place.lonlat(ring)):
                return Part(tile.core, SKIPPED, OUTSIDE_AREA)
        return None

    def read(self, image: Image, tile: Tile, read: Reader) -> tuple[Part, Pixels | None]:
        if part := self.skipped(image, tile):
            return part, None
        try:
            pixels = read(tile.window, tile.size)
        except ImageError as error:
            return Part(tile.core, FAILED, error.cause), None
        if not pixels.valid.any():
            return Part(tile.core, SKIPPED, NO_DATA), None
        place, gsd_m = image.georeference, self._settings.gsd
        if place and not gsd_m:
            gsd_m = float(place.gsd_m(np.add(tile.window[:2], tile.window[2:]) / 2))
        pixels = replace(pixels, gsd_m=gsd_m and gsd_m / float(np.sqrt(pixels.zoom.prod())))
        core = (np.array([tile.core]) - np.tile(tile.window[:2], 2)) * np.tile(pixels.zoom, 2)
        share = valid_shares(pixels, core)[0]
        valid = _valid_outline(pixels, core[0]) if share < 1 else None
        return Part(tile.core, PROCESSED, valid_share=share, valid=valid), pixels


def valid_shares(pixels: Pixels, boxes: Array) -> Array:
    if pixels.valid.all():
        return np.ones(len(boxes))
    whole = np.rint(boxes).clip(0, pixels.valid.shape[::-1] * 2).astype(int)
    return box_sums(pixels.valid.view(np.uint8), whole) / np.maximum(areas(whole), 1)


def _valid_outline(pixels: Pixels, core: Array) -> shapely.Geometry:
    x, y = (
        np.linspace(low, high, 2 * _OUTLINE_CELLS + 1)[1::2].astype(int).clip(0, side - 1)
        for low, high, side in zip(core[:2], core[2:], pixels.valid.shape[::-1], strict=True)
    )
    cells = pixels.valid[np.ix_(y, x)]
    found = features.shapes(
        cells.astype(np.uint8), cells, transform=Affine.scale(1 / _OUTLINE_CELLS)
    )
    return shapely.MultiPolygon([shapely.geometry.shape(outline) for outline, _ in found])
