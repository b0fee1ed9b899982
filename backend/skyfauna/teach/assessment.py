"""A model's results on held-out labels, and the score threshold chosen from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skyfauna.detect.calibration import calibrated, fit_calibration
from skyfauna.detect.folder import Model
from skyfauna.detect.interface import Boxes
from skyfauna.evaluate.matches import hits
from skyfauna.evaluate.metrics import average_precision
from skyfauna.geometry import Array, centred_in
from skyfauna.settings import EvaluateSettings
from skyfauna.teach.patches import Patch, on_any

# All are guesses.
_THRESHOLDS = np.arange(0.1, 0.9, 0.01)  # the scores that are tried
_PSEUDO_ANIMALS = 20  # added to the divisor of a count's error, so that small sets weigh less
_PENALTY = 0.3  # relative count error per squared distance of a threshold from 0.5


@dataclass(frozen=True)
class Outcome:
    """Detections whose truth is known, which of them are true positives, and the true count."""

    boxes: Boxes
    right: Array
    animals: int

    @classmethod
    def of(cls, patch: Patch, found: Boxes, match: str, region: Array | None = None) -> "Outcome":
        """Match the boxes that lie in the patch's core, and in `region` if one is given.

        In an image that is not complete, only a box on a rejected one is a known false positive.
        """

        def inside(boxes: Array) -> Array:
            return patch.holds(boxes) & (region is None or centred_in(boxes, region))

        example, found = patch.example, found[inside(found.xyxy)]
        right, rejected = (
            hits(found.xyxy, found.scores, marks, EvaluateSettings(match=match))
            for marks in (example.boxes, example.rejected)
        )
        known = right | rejected | (example.complete & ~on_any(found.xyxy, example.unknown))
        return cls(found[known], right[known], int(inside(example.boxes).sum()))

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        boxes = Boxes.joined([part.boxes for part in parts])
        right = np.concatenate([np.empty(0, bool), *(part.right for part in parts)])
        return cls(boxes, right, sum(part.animals for part in parts))

    @property
    def average_precision(self) -> float:
        return average_precision(self.boxes.scores, self.right, self.animals) or 0.0

    def calibration(self, expected: tuple[float, float]) -> tuple[float, float]:
        return fit_calibration(self.boxes.scores, self.right, expected)

    def calibrated(self, calibration: Sequence[float]) -> "Outcome":
        return replace(self, boxes=calibrated(self.boxes, calibration))

    def at(self, threshold: float) -> dict[str, float]:
        kept = self.boxes.scores >= threshold
        right, found = int(self.right[kept].sum()), int(kept.sum())
        return {
            "animals": self.animals,
            "found": found,
            "ap": round(self.average_precision, 3),
            "precision": round(right / max(found, 1), 3),
            "recall": round(right / max(self.animals, 1), 3),
        }


@dataclass(frozen=True)
class Taught:
    """A newly fitted model that has not been saved yet."""

    kind: type[Model]
    outcome: Outcome
    """Its results on held-out labels."""
    writers: Mapping[str, Callable[[Path], None]]
    """A function to write each weights file, by file name."""
    before: Outcome | None = None
    """The starting model's results on the same labels."""

    def write(self, folder: Path) -> None:
        for name in self.kind.weights:
            self.writers[name](folder / name)


def counting_threshold(outcomes: Sequence[Outcome]) -> float:
    """The threshold at which false positives best cancel missed animals, in the worst data set.

    A small penalty favours 0.5 where there are too few labels to tell thresholds apart.
    """
    errors = [
        np.abs((one.boxes.scores >= _THRESHOLDS[:, None]).sum(1) - one.animals)
        / (one.animals + _PSEUDO_ANIMALS)
        for one in outcomes
        if one.animals
    ]
    cost = np.max([np.zeros(len(_THRESHOLDS)), *errors], 0) + _PENALTY * (_THRESHOLDS - 0.5) ** 2
    return round(float(_THRESHOLDS[cost.argmin()]), 2)
