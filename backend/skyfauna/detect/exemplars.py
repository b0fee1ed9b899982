"""A survey's own surest animals. Its others look like them, and most of its clutter does not."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.interface import Boxes
from skyfauna.geometry import Array

# These were set on the development splits of benchmarks/species.py.
_LEAST, _MOST, _NEIGHBOURS = 6, 96, 4
_WEIGHT = 6.0  # log odds per unit of cosine similarity
_NEUTRAL = 0.2  # how much less alike than the exemplars themselves a box is, when its score stays
_LIMITS = -2.0, 1.5  # log odds, so that an animal of a rare colour can still pass


@dataclass(frozen=True)
class Exemplars:
    features: Array
    """(animal, channel), each of length 1."""
    usual: float
    """How like the others one of them is."""

    @classmethod
    def among(cls, sure: Boxes) -> "Exemplars | None":
        if sure.features is None or len(sure) < _LEAST:
            return None
        features = sure.features[np.argsort(-sure.scores, kind="stable")[:_MOST]].astype(np.float32)
        others = np.sort(features @ features.T)[:, :-1]
        return cls(features, float(np.median(others[:, -_NEIGHBOURS:].mean(1))))

    def rescored(self, boxes: Boxes) -> Boxes:
        if boxes.features is None:
            return boxes
        likeness = np.sort(boxes.features.astype(np.float32) @ self.features.T)[
            :, -_NEIGHBOURS:
        ].mean(1)
        shift = (_WEIGHT * (likeness - self.usual + _NEUTRAL)).clip(*_LIMITS)
        return replace(boxes, scores=expit(as_log_odds(boxes.scores) + shift))
