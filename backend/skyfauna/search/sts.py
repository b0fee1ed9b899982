"""Social Target Search (OpenWildlife, Algorithm 1), and the random order that it is to beat."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.settings import SearchSettings

RANDOM, NEIGHBOUR = "random", "neighbour"


class SocialTargetSearch:
    """Phase 1 (lines 12 to 23) samples k images at a time until one is a hit. Phase 2 (lines 27 to
    40) takes each hit in turn and visits its k nearest unvisited images within d. When the queue
    runs dry, phase 1 starts again, as the paper's section 4.2 advises.
    """

    def __init__(self, centres_m: Array, settings: SearchSettings) -> None:
        self._settings, k = settings, settings.neighbours
        self._unvisited = _Unvisited(centres_m, np.random.default_rng(settings.seed))
        self._reach_m = (
            default_reach_m(centres_m, k) if settings.distance is None else settings.distance
        )
        self._hits: deque[int] = deque()
        self._starts, self._spreading = 0, False

    def next(self, most: int) -> tuple[str, list[int]]:
        """No images once the restarts are spent."""
        count = min(self._settings.neighbours, most)
        while self._hits:
            self._spreading = True
            if images := self._unvisited.take_nearest(self._hits.popleft(), count, self._reach_m):
                return NEIGHBOUR, images
        self._starts, self._spreading = self._starts + self._spreading, False
        if self._settings.restarts is not None and self._starts > self._settings.restarts:
            return RANDOM, []
        return RANDOM, self._unvisited.take_random(count)

    def saw(self, images: Sequence[int], found: Sequence[int | None]) -> None:
        if self._settings.strategy == "sts":
            pairs = zip(images, found, strict=True)
            self._hits += [image for image, count in pairs if (count or 0) >= self._settings.hit]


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
