"""How well a model did on labels that it was not fitted to, and the threshold that follows."""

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

_THRESHOLDS = np.arange(0.1, 0.9, 0.01)


@dataclass(frozen=True)
class Outcome:
    """The boxes whose truth is known, which of them are right, and how many animals there were."""

    boxes: Boxes
    right: Array
    animals: int

    @classmethod
    def of(cls, patch: Patch, found: Boxes, match: str, region: Array | None = None) -> "Outcome":
        """Within the patch's core, and any `region` of its image.

        In an image that is not complete, only a box on something rejected is known to be wrong.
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
    kind: type[Model]
    outcome: Outcome
    """On held-out labels."""
    writers: Mapping[str, Callable[[Path], None]]
    """By the name of the file that each writes."""
    before: Outcome | None = None
    """The starting model's, on the same labels."""

    def write(self, folder: Path) -> None:
        for name in self.kind.weights:
            self.writers[name](folder / name)


def counting_threshold(outcomes: Sequence[Outcome]) -> float:
    """The threshold at which false boxes make up for missed animals, in the worst data set.

    Among thresholds that few labels cannot tell apart, the one nearest a half.
    """
    errors = [
        np.abs((one.boxes.scores >= _THRESHOLDS[:, None]).sum(1) - one.animals) / (one.animals + 20)
        for one in outcomes
        if one.animals
    ]
    cost = np.max([np.zeros(len(_THRESHOLDS)), *errors], 0) + 0.3 * (_THRESHOLDS - 0.5) ** 2
    return round(float(_THRESHOLDS[cost.argmin()]), 2)
