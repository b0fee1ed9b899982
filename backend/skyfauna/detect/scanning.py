"""Running a detector over whole images: read ahead, batch, cache, and merge across seams."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeVar

import cv2
import numpy as np
import shapely
from rasterio import Affine, features

from skyfauna.detect.area import Area
from skyfauna.detect.cache import ResultCache, key_of
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.seams import clear_of, merge
from skyfauna.detect.tiling import Tile, pixel_size_m, tilings
from skyfauna.errors import ImageError
from skyfauna.geometry import Array, areas, centres, corners
from skyfauna.imagery.pixels import Image, Pixels, Reader, Window
from skyfauna.layers.schema import FAILED, PROCESSED, SKIPPED
from skyfauna.settings import DetectSettings

T = TypeVar("T")

NO_DATA, OUT_OF_RANGE = "it holds no data", "it shows no ground within range"
OUTSIDE_AREA = "it lies outside the area of interest"
_READ_AHEAD = 8
_LEAST_VALID_BOX, _WEAK = 0.9, 0.65
_OUTLINE_CELLS = 48


@dataclass(frozen=True, slots=True)
class Part:
    """What became of one tile's core."""

    core: Window
    state: str
    problem: str | None = None
    valid_share: float = 0.0
    saturated: bool = False
    valid: shapely.Geometry | None = None
    """Where it holds data, as shares of the core, if that is not everywhere."""


@dataclass(frozen=True)
class Scan:
    image: Image
    boxes: Boxes
    """In source pixels."""
    parts: list[Part]
    """They fill the image, without overlap."""
    content_hash: str | None
    weak: Boxes = field(default_factory=Boxes)
    """A little under the threshold, and clear of the others. Other photos may confirm them."""

    @property
    def processed(self) -> bool:
        states = {part.state for part in self.parts}
        return PROCESSED in states and FAILED not in states


@dataclass
class _Step:
    """One tile on its way through."""

    image: Image
    tile: Tile
    part: Part
    first_pass: bool
    content_hash: str | None
    pixels: Pixels | None = None
    key: bytes = b""
    boxes: Boxes = field(default_factory=Boxes)
    weak: Boxes = field(default_factory=Boxes)


class Scanner:
    def __init__(self, detector: Detector, settings: DetectSettings, cache: ResultCache) -> None:
        self.detector, self.settings, self._cache = detector, settings, cache
        self.threshold = detector.threshold if settings.threshold is None else settings.threshold
        self.area = Area(settings.area) if settings.area else None
        # A model with classes of its own reports them all, unless only some of them are asked for.
        asked, known = (
            [name.strip().casefold() for name in names]
            for names in (settings.find, detector.labels)
        )
        self._wanted = np.isin(known, asked) | (not asked or not set(asked) <= set(known))

    def tiles_in(self, image: Image) -> int:
        return sum(map(len, tilings(image, self.detector, self.settings)))

    def scan(self, images: Sequence[Image], tile_done: Callable[[], None]) -> Iterator[Scan]:
        """A Scan an image, in order. Batches run across images, and only boxes are kept."""
        passes = ((image, tilings(image, self.detector, self.settings)) for image in images)
        steps = self._detected(_ahead(step for own in passes for step in self._read(*own)))
        for image, of_image in groupby(steps, lambda step: step.image):
            found, weak, parts, failure = [], [], [], None
            for step in of_image:
                if len(step.boxes):
                    found.append((step.tile, step.boxes))
                if len(step.weak):
                    weak.append((step.tile, step.weak))
                if step.first_pass:
                    parts.append(replace(step.part, saturated=step.boxes.saturated))
                elif step.part.state == FAILED:
                    failure = step.part.problem
                tile_done()
            if failure and all(part.state != FAILED for part in parts):
                found, weak, parts = [], [], [Part(image.whole, FAILED, failure)]
            boxes = self.merged(image, found)
            clear = clear_of(self.merged(image, weak), boxes)
            yield Scan(image, boxes, parts, step.content_hash, clear)

    def scan_tiles(
        self, image: Image, tiles: Sequence[Tile], tile_done: Callable[[], None]
    ) -> Iterator[tuple[Part, Boxes]]:
        """Each tile's own outcome, before any merging."""
        steps, failure = self._detected(_ahead(self._read(image, [tiles]))), None
        for tile in tiles:
            step = failure or next(steps)
            failure = None if step.content_hash else step
            tile_done()
            yield replace(step.part, core=tile.core, saturated=step.boxes.saturated), step.boxes

    def merged(self, image: Image, found: Sequence[tuple[Tile, Boxes]]) -> Boxes:
        boxes = merge(found, (image.width, image.height))
        return boxes[self._surveyed(image, centres(boxes.xyxy))]

    def candidates(self, pixels: Pixels) -> Boxes:
        """What the detector proposes for one tile, through the cache."""
        if (boxes := self._cached(key := key_of(pixels, self.detector))) is None:
            (boxes,) = self.detector.detect([pixels])
            self._cache.put(key, boxes)
        return boxes

    def _cached(self, key: bytes) -> Boxes | None:
        return self._cache.get(key, self.detector.needs_features)

    def _surveyed(self, image: Image, pixels: Array) -> Array:
        if not image.georeference or not len(pixels):
            return np.ones(len(pixels), bool)
        near = image.georeference.in_range(pixels)
        return near & self.area.holds(image.georeference.lonlat(pixels)) if self.area else near

    def _read(self, image: Image, passes: Sequence[Iterable[Tile]]) -> Generator[_Step, None, None]:
        try:
            content_hash = image.content_hash()
            with image.opened() as read:
                for number, tiling in enumerate(passes):
                    for tile in tiling:
                        part, pixels = self.read_tile(image, tile, read)
                        key = key_of(pixels, self.detector) if pixels else b""
                        yield _Step(image, tile, part, number == 0, content_hash, pixels, key)
        except ImageError as error:
            whole = Tile(image.whole, image.whole, (1, 1))
            yield _Step(image, whole, Part(image.whole, FAILED, error.cause), True, None)

    def skipped(self, image: Image, tile: Tile) -> Part | None:
        """For a tile that is known to be of no use without reading it."""
        if place := image.georeference:
            ring = corners(np.array([tile.window], float))[0]
            if not place.in_range(np.vstack([ring, ring.mean(0)])).any():
                return Part(tile.core, SKIPPED, OUT_OF_RANGE)
            if self.area and not self.area.meets(place.lonlat(ring)):
                return Part(tile.core, SKIPPED, OUTSIDE_AREA)
        return None

    def read_tile(self, image: Image, tile: Tile, read: Reader) -> tuple[Part, Pixels | None]:
        if part := self.skipped(image, tile):
            return part, None
        try:
            pixels = read(tile.window, tile.size)
        except ImageError as error:
            return Part(tile.core, FAILED, error.cause), None
        if not pixels.valid.any():
            return Part(tile.core, SKIPPED, NO_DATA), None
        if (pixel_m := pixel_size_m(image, tile.window, self.settings)) is not None:
            pixels = replace(pixels, gsd_m=float(np.sqrt((pixel_m / pixels.zoom).prod())))
        core = (np.array([tile.core]) - np.tile(tile.window[:2], 2)) * np.tile(pixels.zoom, 2)
        share = _valid_shares(pixels, core)[0]
        valid = _valid_outline(pixels, core[0]) if share < 1 else None
        return Part(tile.core, PROCESSED, valid_share=share, valid=valid), pixels

    def _detected(self, steps: Iterator[_Step]) -> Iterator[_Step]:
        """The steps in order, each with its boxes and without its pixels."""
        waiting: list[_Step] = []
        for step in steps:
            if step.pixels and (known := self._cached(step.key)) is not None:
                self._finish(step, step.pixels, known)
            waiting.append(step)
            unseen = sum(step.pixels is not None for step in waiting)
            if not unseen or unseen >= self.detector.batch_size or len(waiting) > 100:
                yield from self._run(waiting)
                waiting = []
        yield from self._run(waiting)

    def _run(self, steps: list[_Step]) -> list[_Step]:
        if batch := [(step, step.pixels) for step in steps if step.pixels]:
            results = self.detector.detect([pixels for _, pixels in batch])
            for (step, pixels), boxes in zip(batch, results, strict=True):
                self._cache.put(step.key, boxes)
                self._finish(step, pixels, boxes)
        return steps

    def _finish(self, step: _Step, pixels: Pixels, boxes: Boxes) -> None:
        boxes = self.detector.refine(boxes, pixels)
        boxes = boxes[
            self._wanted[boxes.labels]
            & (boxes.scores >= _WEAK * self.threshold)
            & (areas(boxes.xyxy) >= 1)
        ]
        boxes = boxes[_valid_shares(pixels, boxes.xyxy) >= _LEAST_VALID_BOX]
        boxes, strong = (
            replace(boxes, xyxy=pixels.to_source(boxes.xyxy)),
            boxes.scores >= self.threshold,
        )
        step.boxes, step.weak, step.pixels = boxes[strong], boxes[~strong], None


def _valid_shares(pixels: Pixels, boxes: Array) -> Array:
    if pixels.valid.all():
        return np.ones(len(boxes))
    sums = cv2.integral(pixels.valid.view(np.uint8))
    whole = np.rint(boxes).clip(0, pixels.valid.shape[::-1] * 2).astype(int)
    x0, y0, x1, y1 = whole.T
    return (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / np.maximum(areas(whole), 1)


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


def _ahead(items: Generator[T, None, None]) -> Iterator[T]:
    """The items, made a few in advance on one other thread, which also closes their files."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(_READ_AHEAD))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, items, None))
                yield item
        finally:
            for pending in coming:
                pending.cancel()
            reader.submit(items.close)
