"""The order in which windows are drawn: priority sampling (Duffield, Lund and Thorup 2007).

Each window's key is a uniform random number divided by its size measure, and each stratum is
checked in the order of its keys. Wherever the check stops, a window's inclusion probability is its
size measure times the first key that was not reached, up to 1. So a check can stop and later
resume.
"""

import numpy as np

from skyfauna.geometry import Array

DETECTED, NEAR, EMPTY = range(3)
"""The strata: windows with detections; with weak boxes or next to detections; and the rest."""

# These were set on the simulated populations of benchmarks/check_tuning.py.
_ERROR_POWER = 0.65  # error grows as boxes to this power: 0.5 if independent, 1 if fully correlated
_BASE_BOXES = 0.5  # boxes added to every window, so that an empty one can be drawn
_WEAK_WEIGHT = 2  # boxes per unit of summed weak score
_MIN_WINDOWS = np.array([24, 6, 8])  # windows per stratum before an interval is given

_MIN_UNSAMPLED = 0.02  # floor of the finite population correction, to avoid dividing by zero


def strata_of(boxes: Array, weak: Array, beside: Array) -> Array:
    return np.select([boxes > 0, (weak > 0) | beside], [DETECTED, NEAR], EMPTY)


def sizes_of(boxes: Array, weak: Array) -> Array:
    """The size measure, proportional to the expected error. `weak` sums the weak boxes' scores."""
    return (boxes + _WEAK_WEIGHT * weak + _BASE_BOXES) ** _ERROR_POWER


class Order:
    """The drawing order of one occasion's windows, as a queue per stratum."""

    def __init__(self, strata: Array, sizes: Array, rng: np.random.Generator) -> None:
        self.strata = strata
        self.sizes = sizes / np.bincount(strata, sizes)[strata]
        keys = rng.random(len(sizes)) / self.sizes
        ranked = np.argsort(keys)
        self.queues = [ranked[strata[ranked] == one] for one in (DETECTED, NEAR, EMPTY)]
        self.lengths = np.array([len(one) for one in self.queues])
        self.cutoffs = np.full(len(sizes), np.inf)
        """For each window, the next key in its stratum."""
        for queue in self.queues:
            self.cutoffs[queue[:-1]] = keys[queue[1:]]
        self.first = np.minimum(_MIN_WINDOWS, self.lengths)
        """The least number of windows to check in each stratum."""

    def next_stratum(self, taken: Array, gain: Array | None) -> int:
        """The stratum in which one more window narrows the interval most per action.

        A stratum's contribution to the variance is about `gain` divided by the windows `taken`.
        """
        if gain is None or (taken < self.first).any():
            benefit = self.first / (taken + 1.0)
        else:
            benefit = gain / (taken + 1.0) ** 2
        return int(np.where(taken < self.lengths, benefit, -1).argmax())

    def gain(self, variance: Array, checked: Array, cost: Array) -> Array:
        """Per stratum: variance per window, divided by the `cost` of a window in actions."""
        unsampled = (1 - checked / self.lengths.clip(1)).clip(_MIN_UNSAMPLED)
        return variance * checked / unsampled / cost
