"""Social Target Search (OpenWildlife, Algorithm 1), and the random order that is its baseline."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.settings import SearchSettings

RANDOM, NEIGHBOUR = "random", "neighbour"
_DISTANCE_FACTOR = 3  # the default d, in median distances to the k-th nearest image. A guess
_DISTANCE_SAMPLE = 1000  # images from which that median is taken. A guess


class SocialTargetSearch:
    """Phase 1 (lines 12 to 23) samples k images at a time until one is a hit. Phase 2 (lines 27 to
    40) takes each hit in turn and visits its k nearest unvisited images within d. When the queue
    runs dry, phase 1 starts again, as the paper's section 4.2 advises.
    """

    def __init__(self, centres_m: Array, settings: SearchSettings) -> None:
        self._settings, k = settings, settings.neighbours
        self._unvisited = _Unvisited(centres_m, np.random.default_rng(settings.seed))
        self._distance_m = (
            _default_distance_m(centres_m, k) if settings.distance is None else settings.distance
        )
        self._hits: deque[int] = deque()
        self._starts, self._spreading = 0, False

    def next(self, most: int) -> tuple[str, list[int]]:
        """The next phase and up to `most` images. No images once the restarts are used up."""
        count = min(self._settings.neighbours, most)
        while self._hits:
            self._spreading = True
            if images := self._unvisited.take_nearest(
                self._hits.popleft(), count, self._distance_m
            ):
                return NEIGHBOUR, images
        self._starts, self._spreading = self._starts + self._spreading, False
        if self._settings.restarts is not None and self._starts > self._settings.restarts:
            return RANDOM, []
        return RANDOM, self._unvisited.take_random(count)

    def record(self, images: Sequence[int], found: Sequence[int | None]) -> None:
        """Queue the hits among these visits. The random strategy queues none."""
        if self._settings.strategy == "sts":
            pairs = zip(images, found, strict=True)
            self._hits += [image for image, count in pairs if (count or 0) >= self._settings.hit]


def _default_distance_m(centres_m: Array, k: int) -> float:
    """The default for d. The paper's 0.6° suits an aeroplane, but is no limit for a drone."""
    sample = centres_m[:: max(len(centres_m) // _DISTANCE_SAMPLE, 1)]
    metres = KDTree(centres_m).query(sample, [min(k + 1, len(centres_m))])[0]
    return _DISTANCE_FACTOR * float(np.median(metres))


class _Unvisited:
    """The paper's set C. Its k-d tree is rebuilt only once half its images have been visited."""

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

    def take_nearest(self, image: int, count: int, distance_m: float) -> list[int]:
        if 2 * self._spent > len(self._indexed):
            self._index()
        asked = 4 * count
        while True:
            metres, places = self._tree.query(self._centres_m[image], asked)
            near = self._indexed[places[metres <= distance_m]]
            free = near[self._free[near]]
            if len(free) >= count or len(near) < asked:
                return self._take(free[:count].tolist())
            asked *= 4
