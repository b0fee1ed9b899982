"""How well a model did on labels that it was not fitted to, and the threshold that follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds, fit_calibration
from skyfauna.detect.folder import KINDS
from skyfauna.detect.interface import Boxes
from skyfauna.evaluate.matching import hits
from skyfauna.evaluate.metrics import average_precision
from skyfauna.geometry import Array, centres, shared_areas
from skyfauna.settings import EvaluateSettings
from skyfauna.teach.patches import Example

_THRESHOLDS = np.arange(0.1, 0.9, 0.01)


def judge(found: Boxes, example: Example, match: str) -> tuple[Array, Array]:
    """Which boxes are right, and of which it is known whether they are.

    In an image that is not complete, only a box on something rejected is known to be wrong.
    """
    settings = EvaluateSettings(match=match)
    right = hits(found.xyxy, found.scores, example.boxes, settings)
    rejected = hits(found.xyxy, found.scores, example.rejected, settings)
    middles = np.tile(centres(found.xyxy), 2) + np.array([0, 0, 1, 1])
    known = ~shared_areas(middles[:, None], example.unknown).any(1)
    return right, right | (example.complete & known) | rejected


@dataclass(frozen=True)
class Outcome:
    scores: Array
    right: Array
    animals: int

    @classmethod
    def of(cls, found: Boxes, example: Example, animals: int, match: str) -> "Outcome":
        """`animals` is how many of the example's boxes lie in the part that was looked at."""
        right, judged = judge(found, example, match)
        return cls(found.scores[judged], right[judged], animals)

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        return cls(
            np.concatenate([[], *(part.scores for part in parts)]),
            np.concatenate([[], *(part.right for part in parts)]).astype(bool),
            sum(part.animals for part in parts),
        )

    @property
    def average_precision(self) -> float:
        return average_precision(self.scores, self.right, self.animals) or 0.0

    def calibration(self, expected: tuple[float, float]) -> tuple[float, float]:
        return fit_calibration(self.scores, self.right, expected)

    def calibrated(self, calibration: Sequence[float]) -> "Outcome":
        slope, offset = calibration
        return Outcome(expit(slope * as_log_odds(self.scores) + offset), self.right, self.animals)

    def at(self, threshold: float) -> dict[str, float]:
        kept = self.scores >= threshold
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
    kind: str
    outcome: Outcome
    """On held-out labels."""
    writers: Mapping[str, Callable[[Path], None]]
    """By the name of the file that each writes."""
    before: Outcome | None = None
    """The starting model's, on the same labels."""

    def write(self, folder: Path) -> None:
        for name in KINDS[self.kind]:
            self.writers[name](folder / name)


def counting_threshold(outcomes: Sequence[Outcome]) -> float:
    """The threshold at which false boxes make up for missed animals, in the worst data set.

    Among thresholds that few labels cannot tell apart, the one nearest a half.
    """
    errors = [
        np.abs((one.scores >= _THRESHOLDS[:, None]).sum(1) - one.animals) / (one.animals + 20)
        for one in outcomes
        if one.animals
    ]
    cost = np.max([np.zeros(len(_THRESHOLDS)), *errors], 0) + 0.3 * (_THRESHOLDS - 0.5) ** 2
    return round(float(_THRESHOLDS[cost.argmin()]), 2)
