"""Social Target Search (OpenWildlife, Algorithm 1), and the random order that it is to beat."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.settings import SearchSettings

RANDOM, NEIGHBOUR = "random", "neighbour"

Look = Callable[[list[int]], Sequence[int | None]]
"""Counts the animals in some images. None is an image that could not be processed."""


class Visit(NamedTuple):
    image: int
    found: int | None
    phase: str


def budget_of(images: int, settings: SearchSettings) -> int:
    return min(math.ceil(round(settings.budget * images, 6)), images)


def search(centres_m: Array, look: Look, settings: SearchSettings) -> list[Visit]:
    """Visit images until the budget is spent.

    Phase 1 (lines 12 to 23) samples k images at a time until one is a hit. Phase 2 (lines 27 to
    40) takes each hit in turn and visits its k nearest unvisited images within d. When the queue
    runs dry, phase 1 starts again, as the paper's section 4.2 advises.
    """
    budget, k = budget_of(len(centres_m), settings), settings.neighbours
    unvisited = _Unvisited(centres_m, np.random.default_rng(settings.seed))
    reach_m = default_reach_m(centres_m, k) if settings.distance is None else settings.distance
    visits: list[Visit] = []
    hits: deque[int] = deque()
    while (left := budget - len(visits)) > 0:
        if hits:
            phase, images = NEIGHBOUR, unvisited.take_nearest(hits.popleft(), min(k, left), reach_m)
        else:
            phase, images = RANDOM, unvisited.take_random(min(k, left))
        for image, found in zip(images, look(images) if images else (), strict=True):
            visits.append(Visit(image, found, phase))
            if settings.strategy == "sts" and (found or 0) >= settings.hit:
                hits.append(image)
    return visits


def default_reach_m(centres_m: Array, k: int) -> float:
    """The paper's 0.6° suits a survey by aeroplane, and is no limit at all for a drone's."""
    sample = centres_m[:: max(len(centres_m) // 1000, 1)]
    metres = KDTree(centres_m).query(sample, [min(k + 1, len(centres_m))])[0]
    return 3 * float(np.median(metres))


class _Unvisited:
    """The paper's set C. Its tree is rebuilt when half of it is spent, not at every step."""

    def __init__(self, centres_m: Array, rng: np.random.Generator) -> None:
        self._centres_m = centres_m
        self._shuffled = iter(rng.permutation(len(centres_m)).tolist())
        self._free = np.ones(len(centres_m), bool)
        self._index()

    def _index(self) -> None:
        self._indexed = np.flatnonzero(self._free)
        self._tree, self._spent = KDTree(self._centres_m[self._indexed]), 0

    def _take(self, images: list[int]) -> list[int]:
        self._free[images] = False
        self._spent += len(images)
        return images

    def take_random(self, count: int) -> list[int]:
        free = (image for image in self._shuffled if self._free[image])
        return self._take([next(free) for _ in range(count)])

    def take_nearest(self, image: int, count: int, reach_m: float) -> list[int]:
        if 2 * self._spent > len(self._indexed):
            self._index()
        asked = 4 * count
        while True:
            metres, places = self._tree.query(self._centres_m[image], asked)
            near = self._indexed[places[metres <= reach_m]]
            free = near[self._free[near]]
            if len(free) >= count or len(near) < asked:
                return self._take(free[:count].tolist())
            asked *= 4
