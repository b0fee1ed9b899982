"""The work that is handed to a detector, in this process or on a cluster, and what comes back."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

import shapely

from skyfauna.detect.interface import Boxes
from skyfauna.detect.tiles import Tile
from skyfauna.imagery.pixels import Image, Window

NO_BOXES = Boxes()


@dataclass(frozen=True)
class Job:
    image: Image
    tiles: Sequence[Tile]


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


@dataclass(frozen=True, slots=True)
class Outcome:
    part: Part
    content_hash: str | None
    """None if the image could not be opened."""
    boxes: Boxes = NO_BOXES
    """In source pixels."""
    weak: Boxes = NO_BOXES
    """A little under the threshold."""
    fresh: bool = False
    """Whether the model ran, and the answer did not come from the cache."""


Work = Callable[[Iterable[Job]], Generator[Outcome, None, None]]
"""Gives one outcome for each tile of each job, in order."""
