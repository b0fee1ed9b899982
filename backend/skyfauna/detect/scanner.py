"""Detection in whole images: plan the tiles, run inference, and merge the tiles' boxes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from skyfauna.detect.interface import Boxes
from skyfauna.detect.outcomes import NO_BOXES, Job, Outcome, Part, Work
from skyfauna.detect.runner import Runner
from skyfauna.detect.seams import clear_of, merge
from skyfauna.detect.tiles import NOT_MEASURED, Scale, Tile, Tiling, tilings
from skyfauna.geometry import centres, shared_areas
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.layers.schema import FAILED, PROCESSED

TileDone = Callable[[Outcome], None]


@dataclass(frozen=True)
class Scan:
    """The result of detection in one image."""

    image: Image
    boxes: Boxes
    """In source pixels."""
    parts: list[Part]
    """The coverage, in parts that fill the image without overlap. A photo has one part."""
    content_hash: str | None
    weak: Boxes = NO_BOXES
    """Boxes just under the threshold and apart from `boxes`. Other photos may confirm them."""

    @property
    def processed(self) -> bool:
        states = {part.state for part in self.parts}
        return PROCESSED in states and FAILED not in states


class Scanner:
    def __init__(
        self, runner: Runner, scale: Scale = NOT_MEASURED, infer: Work | None = None
    ) -> None:
        self.runner, self.detector, self.settings = runner, runner.detector, runner.settings
        self.scale = scale
        self.infer = infer or runner.outcomes
        """Runs the detector on tiles: in this process, or with --scheduler on a Dask cluster."""

    def passes(self, image: Image) -> list[Tiling]:
        """One grid of tiles per animal size, the finest first."""
        return tilings(image, self.detector, self.settings, self.scale)

    def tiles_in(self, image: Image) -> int:
        return sum(map(len, self.passes(image)))

    def plan_tiles(self, image: Image) -> Job:
        return Job(image, [tile for tiling in self.passes(image) for tile in tiling])

    def scan(self, images: Sequence[Image], tile_done: TileDone) -> Iterator[Scan]:
        """Yield one `Scan` per image, in order. Inference runs ahead into the next images."""
        with closing(self.infer(map(self.plan_tiles, images))) as outcomes:
            for image in images:
                done = []
                for tile, outcome in zip(self.plan_tiles(image).tiles, outcomes, strict=False):
                    done.append((tile, outcome))
                    tile_done(outcome)
                yield self._merge_tiles(image, done)

    def _merge_tiles(self, image: Image, done: Sequence[tuple[Tile, Outcome]]) -> Scan:
        """Combine the outcomes of all an image's tiles into its boxes and its coverage."""
        parts, hashes = [one.part for _, one in done], {one.content_hash for _, one in done}
        count, content_hash = len(self.passes(image)[0]), next(filter(None, hashes), None)
        failures = [part for part in parts if part.state == FAILED]
        if None in hashes:
            return Scan(image, NO_BOXES, [replace(failures[0], core=image.whole)], content_hash)
        finest = parts[:count]
        # Where a coarser pass failed, larger species were missed, so that ground counts as failed.
        for failure in (part for part in parts[count:] if part.state == FAILED):
            under = shared_areas(np.array([part.core for part in finest]), np.array(failure.core))
            for number in np.flatnonzero(under):
                finest[number] = replace(failure, core=finest[number].core)
        boxes = self.merge_boxes(image, [(tile, one.boxes) for tile, one in done if one.boxes])
        weak = self.merge_boxes(image, [(tile, one.weak) for tile, one in done if one.weak])
        parts = [_as_one_part(image, finest)] if isinstance(image, Photo) else finest
        return Scan(image, boxes, parts, content_hash, clear_of(weak, boxes))

    def merge_boxes(self, image: Image, found: Sequence[tuple[Tile, Boxes]]) -> Boxes:
        """One box per animal, without those out of range or outside the area of interest."""
        boxes = merge(found, (image.width, image.height))
        return boxes[self.runner.reader.surveyed(image, centres(boxes.xyxy))]


def _as_one_part(photo: Image, parts: Sequence[Part]) -> Part:
    """A photo fails whole if any tile fails. Its footprint already omits ground out of range."""
    states = {part.state: part for part in parts}
    part = states.get(FAILED) or states.get(PROCESSED) or parts[0]
    saturated = any(part.saturated for part in parts)
    return Part(photo.whole, part.state, part.problem, part.state == PROCESSED, saturated)
