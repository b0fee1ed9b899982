"""The training set, and the patches that its images are cut into so that they fit in memory."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from scipy.stats import poisson

from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter import SPOTTER_ANIMAL_PX
from skyfauna.detect.tiles import Tile, Tiling
from skyfauna.events import Reporter, track
from skyfauna.geometry import Array, areas, centred_in, centres, longer_sides, shared_areas
from skyfauna.imagery.pixels import Image, Pixels, Reader, resized
from skyfauna.teach.cutout import Cutout

# All are guesses.
_PATCH_PX = 512  # a patch's side
_OVERLAP = 0.2  # between patches, as a share of the side
_EDGE_PX = 3  # a box this near an image's edge touches it
_OVERSAMPLING = 1.5  # patches keep this many times the network's resolution, for zooming in
_MARKED_PER_BARE = 3  # sets the mix of patches with marks and without


@dataclass(frozen=True)
class Example:
    """One image and its labels, in source pixels."""

    image: Image
    boxes: Array
    labels: Array
    rejected: Array
    """Boxes that a reviewer rejected: known negatives."""
    complete: bool
    """Whether every animal has a box. If not, unmarked ground may hold animals."""
    source: int = 0
    """The index of its data set."""
    unknown: Array = field(default_factory=lambda: np.empty((0, 4)))
    """Regions that training ignores: held-out ground, or what may be unmarked animals."""
    boxes_cut_animals: bool = True
    """False if its data set leaves unlabelled the animals that an image's edge cuts."""

    @classmethod
    def empty(cls, image: Image, complete: bool, source: int = 0) -> "Example":
        """An image with no labels. If `complete`, it is known to hold no animals."""
        return cls(image, np.empty((0, 4)), np.empty(0, int), np.empty((0, 4)), complete, source)

    @property
    def marks(self) -> Array:
        """Every labelled box, accepted or rejected."""
        return np.vstack([self.boxes, self.rejected])

    def without(self, regions: Array) -> "Example":
        """The example with these regions marked unknown, and their labels removed."""
        kept, still = (
            ~np.any([np.zeros(len(boxes), bool), *(centred_in(boxes, r) for r in regions)], 0)
            for boxes in (self.boxes, self.rejected)
        )
        return replace(
            self,
            boxes=self.boxes[kept],
            labels=self.labels[kept],
            rejected=self.rejected[still],
            unknown=np.vstack([self.unknown, regions]),
        )


@dataclass(frozen=True)
class TrainingSet:
    """All the labelled images, with what they have in common."""

    examples: list[Example]
    classes: list[str]
    length_px: float
    """The animals' median length."""
    gsd_m: float | None
    match: str
    """How detections are matched to labels: "iou", or "centre" if some labels are points."""
    survey: dict[str, Any]
    """The detect settings of the reviewed survey, if the labels came from one."""
    unlabelled: Sequence[Example] = ()
    """Some unmarked images of that survey, as a source of background."""

    def zoom(self, example: Example, animal_px: float = SPOTTER_ANIMAL_PX) -> float:
        """Network pixels per source pixel."""
        own = example.image.gsd_m
        return animal_px / self.length_px * (own / self.gsd_m if own and self.gsd_m else 1)

    def taught_on(self) -> dict[str, list[list[int]]]:
        """The parts of each image that were trained on, by content hash, for audits to avoid."""
        parts = defaultdict(list)
        for one in self.examples:
            if isinstance(image := one.image, Cutout):
                parts[image.source_hash].append(list(image.ground))
            else:
                whole = one.complete and not len(one.unknown)
                boxes = np.array([image.whole]) if whole else one.marks
                parts[image.content_hash()] += boxes.astype(int).tolist()
        return dict(parts)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.classes).encode())
        for one in self.examples:
            digest.update(one.image.location.encode() + one.boxes.tobytes() + one.labels.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Patch:
    pixels: Pixels
    example: Example
    core: Array
    """The patch without its overlap, in source pixels. Each animal's centre is in one core."""
    scale: float
    """Network pixels per patch pixel."""

    def own(self, boxes: Array) -> Array:
        """Convert boxes from source pixels to the patch's pixels."""
        return (boxes - np.tile(self.pixels.window[:2], 2)) * np.tile(self.pixels.zoom, 2)

    def holds(self, boxes: Array) -> Array:
        return centred_in(boxes, self.core)

    def meets(self, region: Array) -> bool:
        return bool(shared_areas(self.core, region))

    def found(self, finder: Callable[[Array], Boxes]) -> Boxes:
        """Run `finder` at the network's scale. Returns the boxes in the core, in source pixels."""
        size = self.pixels.rgb.shape[1::-1]
        width, height = (max(round(side * self.scale), 1) for side in size)
        boxes = finder(resized(self.pixels.rgb, (width, height)))
        xyxy = self.pixels.to_source(boxes.xyxy * np.tile(np.divide(size, (width, height)), 2))
        return replace(boxes, xyxy=xyxy)[self.holds(xyxy)]


def patch_tiles(example: Example, zoom: float, crop_px: int = 0) -> list[Tile]:
    """`zoom` is in network pixels per source pixel. Each patch can hold a crop of `crop_px`."""
    kept = min(_OVERSAMPLING * zoom, 1)
    side = max(round(_PATCH_PX / max(zoom, 1)), round(_OVERSAMPLING * crop_px * kept / zoom))
    return list(Tiling(example.image.whole.size, (round(side / kept),) * 2, _OVERLAP, side))


def read_patch(example: Example, zoom: float, tile: Tile, read: Reader) -> Patch:
    pixels = read(tile.window, tile.size)
    return Patch(pixels, example, np.array(tile.core), zoom / float(pixels.zoom.mean()))


def shares_of(marks: Array, sources: Array) -> Array:
    """Each patch's sampling probability. Small data sets and patches with marks are oversampled."""
    weights = np.sqrt(1 + marks)
    weights /= np.sqrt(np.bincount(sources, weights))[sources]
    return weights / weights.sum()


def marks_in(tiles: Sequence[Tile], example: Example) -> Array:
    """The number of labelled boxes, accepted or rejected, whose centre is in each tile's core."""
    cores = shapely.box(*np.array([tile.core for tile in tiles]).T)
    marks = shapely.points(centres(example.marks))
    return np.bincount(shapely.STRtree(cores).query(marks)[1], minlength=len(tiles))


def sampled(
    examples: Sequence[Example],
    tiles: Sequence[list[Tile]],
    most: int,
    rng: np.random.Generator,
    unmarked: bool = False,
) -> list[list[Tile]]:
    """Choose up to `most` tiles: those with marks, and bare ground for a third or what is left.

    Bare ground comes only from complete images, unless `unmarked`.
    """
    pairs = [(number, tile) for number, own in enumerate(tiles) for tile in own]
    marks = np.concatenate([marks_in(own, one) for one, own in zip(examples, tiles, strict=True)])
    known = np.array([unmarked or examples[number].complete for number, _ in pairs])
    marked, bare = (rng.permutation(np.flatnonzero(kind)) for kind in (marks, known & (marks == 0)))
    marked = marked[: max(most - min(len(bare), most // _MARKED_PER_BARE), 1)]
    chosen: list[list[Tile]] = [[] for _ in examples]
    for index in np.sort(np.concatenate([marked, bare[: max(most - len(marked), 0)]])):
        chosen[pairs[index][0]].append(pairs[index][1])
    return chosen


def marked_first(patches: Sequence[Patch], rng: np.random.Generator) -> list[int]:
    """The patches in a random order, with one bare patch per three that have marks."""
    marked = np.array([patch.holds(patch.example.marks).any() for patch in patches], bool)
    places = rng.permutation(len(patches)).argsort().astype(float)
    for kind, pace in ((marked, 1), (~marked, _MARKED_PER_BARE)):
        places[kind] = (places[kind].argsort().argsort() + 0.5) * pace
    return places.argsort().tolist()


def cut_patches(
    examples: Sequence[Example],
    zooms: Sequence[float],
    most: int,
    rng: np.random.Generator,
    reporter: Reporter,
    crop_px: int = 0,
    unmarked: bool = False,
) -> list[Patch]:
    """Read up to `most` patches of the examples. Raises if an image cannot be read."""
    if not examples:
        return []
    tiles = [patch_tiles(one, zoom, crop_px) for one, zoom in zip(examples, zooms, strict=True)]
    chosen = sampled(examples, tiles, most, rng, unmarked)
    work = [row for row in zip(examples, zooms, chosen, strict=True) if row[2]]
    patches = []
    for example, zoom, own in track(work, len(work), "Reading labelled images", reporter):
        with example.image.opened() as read:
            patches += [read_patch(example, zoom, tile, read) for tile in own]
    return [patch for patch in patches if patch.pixels.valid.any()]


def boxes_cut_animals(examples: Sequence[Example]) -> bool:
    """Whether the data set labels animals that an image's edge cuts.

    It does not if under half the boxes expected by chance touch an edge, and a Poisson test at 5%
    agrees.
    """
    touching = expected = 0.0
    for one in examples:
        size = np.array(one.image.whole.size)
        near = (one.boxes[:, :2] < _EDGE_PX) | (one.boxes[:, 2:] > size - _EDGE_PX)
        touching += near.any(1).sum()
        expected += ((one.boxes[:, 2:] - one.boxes[:, :2]) / size).sum()
    return bool(touching > expected / 2 or poisson.cdf(touching, expected) > 0.05)


def on_any(boxes: Array, regions: Array) -> Array:
    """Which boxes have their centre pixel in any of the regions."""
    middles = np.tile(centres(boxes), 2) + np.array([0, 0, 1, 1])
    return np.any(shared_areas(middles[:, None], regions), axis=1)


def typical_length_px(boxes: Array) -> float:
    return float(np.median(longer_sides(boxes[areas(boxes) > 0])))
