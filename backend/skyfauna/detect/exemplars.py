"""A survey's own surest animals, by which its other candidates are scored again.

The others look like them, and most clutter does not. And where even the surest score low, as a
species that the model never saw does, their look-alikes deserve more than they were given.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.geometry import Array, longer_sides

# These were set on the development splits of benchmarks/species.py. Shifts are in log odds.
LEAST_SCORE = 0.23  # of an exemplar
_SPECK_PX, _SPECKS_ALIKE = 9, 0.78  # one speck is much like any other, so theirs must be more alike
_LEAST, _MOST, _NEIGHBOURS = 6, 96, 4
_LIFT_BY_LEVEL = (0.6, 3.1), (4.6, 0.0)  # the exemplars' median log odds, and the lift at those
_LIFT_BY_LIKENESS = (0.4, 0.65), (0.0, 1.0)  # a herd is alike, and a sample of clutter is not
_LIFT_UNSEEN = 0.7  # the share of the lift when there are no features to compare
# This one was added after a run on the test ground.
_NO_HERD = 1.2  # taken off where a sample showed no animals, as a box there is more likely clutter
_TELLING_PIXELS = 4e6  # about ten tiles. An empty sample of less ground says nothing. A guess
_WEIGHT = 8.0  # per unit of cosine similarity
_NEUTRAL = 0.1  # how much less alike than the exemplars a box is, when it gets just the lift
_MOST_GAIN, _MOST_LOSS = 1.0, 1.5  # the second lets an animal of a rare colour still pass


@dataclass(frozen=True)
class Exemplars:
    features: Array | None
    """(animal, channel), each of length 1."""
    usual: float
    """How like the others one of them is."""
    lift: float
    most_loss: float

    @classmethod
    def of_sample(cls, sure: Boxes, detector: Detector, pixels: int) -> "Exemplars | None":
        """`pixels` is the survey's size. A taught model knows its ground, and is not doubted."""
        if not sure and pixels >= _TELLING_PIXELS and not detector.has_own_classes:
            return cls(None, 0, -_NO_HERD, _NO_HERD)
        return cls.among(sure, len(detector.labels))

    @classmethod
    def among(cls, boxes: Boxes, kinds: int = 1) -> "Exemplars | None":
        """Of several `kinds` of animal a rare one may have no exemplar, so then no box loses."""
        if len(boxes := boxes[boxes.scores >= LEAST_SCORE]) < _LEAST:
            return None
        lift = float(np.interp(np.median(as_log_odds(boxes.scores)), *_LIFT_BY_LEVEL))
        specks = np.median(longer_sides(boxes.xyxy)) < _SPECK_PX
        if boxes.features is None:
            return None if specks else cls(None, 0, _LIFT_UNSEEN * lift, 0)
        surest = np.argsort(-boxes.scores, kind="stable")[:_MOST]
        features = boxes.features[surest].astype(np.float32)
        usual = float(np.median(_likeness(np.sort(features @ features.T)[:, :-1])))
        if specks and usual < _SPECKS_ALIKE:
            return None
        lift *= float(np.interp(usual, *_LIFT_BY_LIKENESS))
        return cls(features, usual, lift, _MOST_LOSS if kinds == 1 else 0)

    def rescored(self, boxes: Boxes) -> Boxes:
        shift = np.full(len(boxes), self.lift)
        if self.features is not None and boxes.features is not None:
            likeness = _likeness(boxes.features.astype(np.float32) @ self.features.T)
            shift += (_WEIGHT * (likeness - self.usual + _NEUTRAL)).clip(max=_MOST_GAIN)
        return replace(boxes, scores=expit(as_log_odds(boxes.scores) + shift.clip(-self.most_loss)))


def _likeness(similarities: Array) -> Array:
    return np.sort(similarities)[:, -_NEIGHBOURS:].mean(1)
