"""All that tiling, seams, caching and search know about a detector."""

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
    """Candidate animals, a row each."""

    xyxy: Array = field(default_factory=lambda: np.empty((0, 4)))
    scores: Array = field(default_factory=lambda: np.empty(0))
    """The calibrated chance that the box holds one animal."""
    labels: Array = field(default_factory=lambda: np.empty(0, int))
    """Places in the detector's `labels`."""
    features: Array | None = None
    saturated: bool = False
    """Whether the detector ran out of boxes, so that more animals may be there."""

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
    """Making one is quick: weights load at the first tile, which a cached run never reaches."""

    name: str
    model_hash: str
    cache_key: str
    """Everything beside the tile that decides what `detect` returns."""
    labels: Sequence[str]
    threshold: float
    species: Sequence[Species]
    """The sizes of the animals, from which the zoom follows."""
    knows_size = True
    """False for a model that was taught at an unknown ground resolution."""
    tile_px: int
    """The side of the largest picture that it takes."""
    animal_px: float
    """The body length, in that picture, at which it works best."""
    pixel_scale: float
    """The zoom to use when sizes on the ground are unknown."""
    useful_zoom = 2.7
    """Past this, enlarging shows it little more. From OWL-ViT on the seals' train splits."""
    finds_scale = False
    """Whether it is quick enough, and its scores sure enough, to try several zooms on a sample."""
    looks_twice = False
    """Whether a slower model checks its candidates, which the fast mode skips."""
    follows_verdicts = False
    """Whether its default threshold moves to suit a survey's verdicts."""
    stretches = True
    """Whether an image of nearly one tile may be resized to fit one."""
    overlap: float | None = None
    """The share of a tile that its makers repeat, if they name one."""
    descriptions: Sequence[str] | None = None
    """What its captions say of each species."""
    any_shape = False
    """Whether a smaller tile costs less, so that tiles may shrink to fit an image."""
    has_own_classes = False
    """Whether its labels are fixed, whatever it is asked to find."""
    needs_features = False

    @abstractmethod
    def load(self) -> Capacity:
        """Read the weights, and say how many tiles to work on at once."""

    @abstractmethod
    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        """For each tile, one box an animal in the tile's own pixels, down to very low scores.

        Several threads may call it at once.
        """

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        """A cheap last step, taken after the cache."""
        return boxes
