"""The input and output of inference, whether it runs in this process or on a cluster."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

import shapely

from skyfauna.detect.interface import Boxes
from skyfauna.detect.tiles import Tile
from skyfauna.imagery.pixels import Image, Window

NO_BOXES = Boxes()


@dataclass(frozen=True)
class Job:
    """Tiles of one image to run the detector on."""

    image: Image
    tiles: Sequence[Tile]


@dataclass(frozen=True, slots=True)
class Part:
    """The coverage of one tile's core: whether it was processed, skipped or failed, and why."""

    core: Window
    state: str
    problem: str | None = None
    valid_share: float = 0.0
    saturated: bool = False
    valid: shapely.Geometry | None = None
    """The outline of its valid pixels, with the core as a unit square. None if all are valid."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of inference on one tile."""

    part: Part
    content_hash: str | None
    """None if the image could not be opened."""
    boxes: Boxes = NO_BOXES
    """In source pixels."""
    weak: Boxes = NO_BOXES
    """Boxes just under the threshold."""
    fresh: bool = False
    """True if the model ran, and False if the result was cached or the tile was not processed."""


Work = Callable[[Iterable[Job]], Generator[Outcome, None, None]]
"""Inference: yields one outcome per tile of each job, in order."""
