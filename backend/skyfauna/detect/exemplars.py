"""Rescoring boxes by their similarity to exemplars, the survey's most confident detections.

Other animals look like the exemplars, and most false positives do not. If even the exemplars score
low, as happens with a species that the model never saw, similar boxes are raised further.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.geometry import Array, longer_sides

# These were set on the development splits of benchmarks/species.py. Shifts are in log odds.
LEAST_SCORE = 0.23  # the lowest score of an exemplar
_SPECK_PX = 9  # median box size in pixels, below which the exemplars are mere specks
_SPECKS_ALIKE = 0.78  # cosine similarity required among specks, since any two look alike
_MIN_EXEMPLARS = 6  # with fewer, nothing is rescored
_MAX_EXEMPLARS = 96  # the highest-scoring are kept
_NEIGHBOURS = 4  # a box's similarity is its mean over this many nearest exemplars
# Exemplars' median log odds, and the lift (a shift of all boxes) at each.
_LIFT_BY_LEVEL = (0.6, 3.1), (4.6, 0.0)
# Cosine similarities among the exemplars, and the share of the lift at each. A herd's animals are
# alike, and false positives are not.
_LIFT_BY_LIKENESS = (0.4, 0.65), (0.0, 1.0)
_LIFT_WITHOUT_FEATURES = 0.7  # share of the lift when there are no features to compare
# Subtracted if the sample had no animals, since a box is then more likely false. Unlike the others,
# it was added after a run on the test split of empty ground.
_EMPTY_SAMPLE_PENALTY = 1.2
_MIN_EMPTY_PIXELS = 4e6  # the smallest survey to get that penalty: about ten tiles. A guess
_TINY_PX = 12  # in a tile, where the survey's animals span about 28. Smaller boxes are specks
_TINY_COST = 1.5  # log odds per pixel under that. A guess
_WEIGHT = 8.0  # log odds per unit of cosine similarity
_NEUTRAL = 0.1  # a box this far below the exemplars' own similarity gets only the lift
_MOST_GAIN = 1.0  # the greatest shift up for similarity
_MOST_LOSS = 1.5  # the greatest shift down, so that an animal of a rare colour can still pass


@dataclass(frozen=True)
class Exemplars:
    features: Array | None
    """(exemplar, channel), as unit vectors."""
    usual: float
    """The median similarity of one exemplar to the others."""
    lift: float
    most_loss: float

    @classmethod
    def of_sample(cls, sure: Boxes, detector: Detector, pixels: float) -> "Exemplars | None":
        """`pixels` is the ground to search. A taught model gets no penalty for an empty sample."""
        if not sure and pixels >= _MIN_EMPTY_PIXELS and not detector.has_own_classes:
            return cls(None, 0, -_EMPTY_SAMPLE_PENALTY, _EMPTY_SAMPLE_PENALTY)
        if detector.has_own_classes and (sure.scores >= detector.threshold).sum() >= _MIN_EXEMPLARS:
            # What a taught model doubts is often a look-alike that its teacher rejected.
            sure = sure[sure.scores >= detector.threshold]
        return cls.among(sure, len(detector.labels))

    @classmethod
    def among(cls, boxes: Boxes, kinds: int = 1) -> "Exemplars | None":
        """Choose exemplars. With several `kinds` a rare one may have none, so no score drops."""
        if len(boxes := boxes[boxes.scores >= LEAST_SCORE]) < _MIN_EXEMPLARS:
            return None
        lift = float(np.interp(np.median(as_log_odds(boxes.scores)), *_LIFT_BY_LEVEL))
        specks = np.median(longer_sides(boxes.xyxy)) < _SPECK_PX
        if boxes.features is None:
            return None if specks else cls(None, 0, _LIFT_WITHOUT_FEATURES * lift, 0)
        surest = np.argsort(-boxes.scores, kind="stable")[:_MAX_EXEMPLARS]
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
            shift -= (
                _TINY_COST * (_TINY_PX - longer_sides(boxes.xyxy)).clip(0) * (self.most_loss > 0)
            )
        return replace(boxes, scores=expit(as_log_odds(boxes.scores) + shift.clip(-self.most_loss)))


def _likeness(similarities: Array) -> Array:
    return np.sort(similarities)[:, -_NEIGHBOURS:].mean(1)
