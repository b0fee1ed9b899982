"""The order in which windows are drawn: priority sampling (Duffield, Lund and Thorup 2007).

Each window gets a random key, which is smaller if its size is larger, and each stratum is checked
in the order of its keys. Wherever the check stops, a window's inclusion probability is its size
times the first key that was not reached. So a check can stop, and later go on, with nothing lost.
"""

import numpy as np

from skyfauna.geometry import Array

DETECTED, NEAR, EMPTY = range(3)
"""Windows with detections; with weak boxes or beside detections; and the rest."""

# These were set on the simulated populations of benchmarks/check_tuning.py.
_POWER = 0.65  # errors grow as the boxes to this power: 0.5 if independent, 1 if all alike
_UNSEEN = 0.5  # the boxes that a window with none is taken to be worth
_FIRST = np.array([24, 6, 8])  # windows of each stratum before any interval is trusted


def strata_of(boxes: Array, weak: Array, beside: Array) -> Array:
    return np.select([boxes > 0, (weak > 0) | beside], [DETECTED, NEAR], EMPTY)


def sizes_of(boxes: Array, weak: Array) -> Array:
    """In proportion to the error that is expected. `weak` is the sum of the weak boxes' scores."""
    return (boxes + 2 * weak + _UNSEEN) ** _POWER


class Order:
    """Of one occasion."""

    def __init__(self, strata: Array, sizes: Array, rng: np.random.Generator) -> None:
        self.strata = strata
        self.sizes = sizes / np.bincount(strata, sizes)[strata]
        keys = rng.random(len(sizes)) / self.sizes
        ranked = np.argsort(keys)
        self.queues = [ranked[strata[ranked] == one] for one in (DETECTED, NEAR, EMPTY)]
        self.lengths = np.array([len(one) for one in self.queues])
        self.cutoffs = np.full(len(sizes), np.inf)
        """For each window, the key that follows its own."""
        for queue in self.queues:
            self.cutoffs[queue[:-1]] = keys[queue[1:]]
        self.first = np.minimum(_FIRST, self.lengths)

    def next_stratum(self, taken: Array, gain: Array | None) -> int:
        """The one in which a further window narrows the interval most, for its cost.

        A stratum's part in the squared width is about `gain` over the windows taken from it.
        """
        if gain is None or (taken < self.first).any():
            merit = self.first / (taken + 1.0)
        else:
            merit = gain / (taken + 1.0) ** 2
        return int(np.where(taken < self.lengths, merit, -1).argmax())

    def gain(self, doubt: Array, checked: Array, cost: Array) -> Array:
        """From each stratum's `doubt` at so many `checked` windows, each of `cost` actions."""
        return doubt * checked / (1 - checked / self.lengths.clip(1)).clip(0.02) / cost
