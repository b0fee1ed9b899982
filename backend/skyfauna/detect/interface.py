"""The interface that every detector implements. Tiling, caching and search use nothing else."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skyfauna.detect.capacity import Capacity
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Pixels
from skyfauna.species import Species


@dataclass(frozen=True)
class Boxes:
    """Candidate animals, one per row."""

    xyxy: Array = field(default_factory=lambda: np.empty((0, 4)))
    scores: Array = field(default_factory=lambda: np.empty(0))
    """The calibrated probability that the box holds one animal."""
    labels: Array = field(default_factory=lambda: np.empty(0, int))
    """Indices into the detector's `labels`."""
    features: Array | None = None
    saturated: bool = False
    """Whether the detector reached its limit of boxes, and so may have missed animals."""

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array) -> "Boxes":
        return replace(
            self,
            xyxy=self.xyxy[rows],
            scores=self.scores[rows],
            labels=self.labels[rows],
            features=None if self.features is None else self.features[rows],
        )

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        saturated = any(part.saturated for part in parts)
        if not (parts := [part for part in parts if len(part)]):
            return cls(saturated=saturated)
        features = [part.features for part in parts if part.features is not None]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate(features) if features else None,
            saturated,
        )


class Detector(ABC):
    """Turns tiles into boxes. Its weights load on first use, so a cached run never loads them."""

    name: str
    model_hash: str
    cache_key: str
    """Everything other than the tile that affects what `detect` returns."""
    labels: Sequence[str]
    threshold: float
    species: Sequence[Species]
    """The species to find. Their body lengths set the zoom."""
    knows_size = True
    """False for a model that was trained at an unknown ground sample distance."""
    tile_px: int
    """The side of the largest tile that it takes, in model pixels."""
    animal_px: float
    """The body length at which it works best, in model pixels."""
    pixel_scale: float
    """The zoom to use when sizes on the ground are unknown."""
    useful_zoom = 2.7
    """The zoom beyond which enlarging helps little. From OWL-ViT on the seals' train splits."""
    finds_scale = False
    """Whether it is fast and reliable enough to measure the animals on a sample of tiles."""
    looks_twice = False
    """Whether a slower model verifies its candidates. --fast skips that second look."""
    follows_verdicts = False
    """Whether its default threshold is refitted to a survey's verdicts."""
    stretches = True
    """Whether an image of nearly one tile may be resized to fit one."""
    overlap: float | None = None
    """The tile overlap that its authors recommend, if any, as a share of a tile's side."""
    descriptions: Sequence[str] | None = None
    """The description of each species that goes into its text prompts."""
    any_shape = False
    """Whether a smaller tile costs less, so that tiles may shrink to fit an image."""
    has_own_classes = False
    """Whether its labels are fixed, whatever it is asked to find."""
    needs_features = False
    """Whether a cached result is usable only together with its boxes' features."""
    can_screen = False
    """Whether it has a screen, a quick first pass by which it can skip empty ground."""
    screen_level: float | None = None
    """The screen's log odds under which ground is skipped. With None, none is."""

    @abstractmethod
    def load(self) -> Capacity:
        """Load the weights, and return how many tiles to process at once."""

    @abstractmethod
    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        """For each tile, one box per animal in the tile's own pixels, down to very low scores.

        Several threads may call it at once.
        """

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        """Cheap post-processing of one tile's boxes. Its result is not cached."""
        return boxes

    def screen_odds(self, rgb: Array, places: Array) -> Array:
        """For one that `can_screen`: the highest level that would pass an animal at each (x, y)."""
        raise NotImplementedError

    def screened(self, level: float | None) -> "Detector":
        """The same detector, and any weights that it has loaded, at another `screen_level`."""
        other = copy.copy(self)
        other.screen_level = level
        return other
