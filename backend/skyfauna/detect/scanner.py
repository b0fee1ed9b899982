"""A detector over whole images: their tiles, and one box an animal across the seams."""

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
    image: Image
    boxes: Boxes
    """In source pixels."""
    parts: list[Part]
    """They fill the image, without overlap. A photo has one."""
    content_hash: str | None
    weak: Boxes = NO_BOXES
    """A little under the threshold, and clear of the others. Other photos may confirm them."""

    @property
    def processed(self) -> bool:
        states = {part.state for part in self.parts}
        return PROCESSED in states and FAILED not in states


class Scanner:
    def __init__(self, runner: Runner, scale: Scale = NOT_MEASURED) -> None:
        self.runner, self.detector, self.settings = runner, runner.detector, runner.settings
        self.scale = scale
        self.work: Work = runner.outcomes
        """A cluster may take its place."""

    def passes(self, image: Image) -> list[Tiling]:
        return tilings(image, self.detector, self.settings, self.scale)

    def tiles_in(self, image: Image) -> int:
        return sum(map(len, self.passes(image)))

    def job(self, image: Image) -> Job:
        return Job(image, [tile for tiling in self.passes(image) for tile in tiling])

    def scan(self, images: Sequence[Image], tile_done: TileDone) -> Iterator[Scan]:
        """A Scan an image, in order."""
        with closing(self.work(map(self.job, images))) as outcomes:
            for image in images:
                done = []
                for tile, outcome in zip(self.job(image).tiles, outcomes, strict=False):
                    done.append((tile, outcome))
                    tile_done(outcome)
                yield self._scan(image, done)

    def _scan(self, image: Image, done: Sequence[tuple[Tile, Outcome]]) -> Scan:
        parts, hashes = [one.part for _, one in done], {one.content_hash for _, one in done}
        count, content_hash = len(self.passes(image)[0]), next(filter(None, hashes), None)
        failures = [part for part in parts if part.state == FAILED]
        if None in hashes:
            return Scan(image, NO_BOXES, [replace(failures[0], core=image.whole)], content_hash)
        finest = parts[:count]
        # Where the pass for a larger species failed, the ground was not searched in full.
        for failure in (part for part in parts[count:] if part.state == FAILED):
            under = shared_areas(np.array([part.core for part in finest]), np.array(failure.core))
            for number in np.flatnonzero(under):
                finest[number] = replace(failure, core=finest[number].core)
        boxes = self.merged(image, [(tile, one.boxes) for tile, one in done if one.boxes])
        weak = self.merged(image, [(tile, one.weak) for tile, one in done if one.weak])
        parts = [_as_one(image, finest)] if isinstance(image, Photo) else finest
        return Scan(image, boxes, parts, content_hash, clear_of(weak, boxes))

    def merged(self, image: Image, found: Sequence[tuple[Tile, Boxes]]) -> Boxes:
        boxes = merge(found, (image.width, image.height))
        return boxes[self.runner.reader.surveyed(image, centres(boxes.xyxy))]


def _as_one(photo: Image, parts: Sequence[Part]) -> Part:
    """A photo is processed or not as a whole. Its footprint already ends at its range."""
    states = {part.state: part for part in parts}
    part = states.get(FAILED) or states.get(PROCESSED) or parts[0]
    saturated = any(part.saturated for part in parts)
    return Part(photo.whole, part.state, part.problem, part.state == PROCESSED, saturated)
