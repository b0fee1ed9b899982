"""Feature matching over a whole flight: each photo decoded once, on several cores."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from threadpoolctl import threadpool_limits

from skyfauna.errors import ImageError
from skyfauna.events import Reporter, track
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.tie_points import Features, features_of, ties
from skyfauna.geometry import Array

Match = tuple[Array, Array]
"""The pixels of the same tie points in the first photo and in the second."""

_MOST_THREADS = 4  # SIFT needs about 80 MB in each. A guess at what a laptop can spare
_BATCH_PHOTOS = 16  # a few per thread, so that threads seldom wait for each other. A guess
_MOST_KEPT_PHOTOS = 200  # whose features wait for a later call, at 0.2 MB each. A guess


class Matcher:
    """Finds tie points. A photo that cannot be decoded gets a `problem`, and loses its `view`."""

    def __init__(self) -> None:
        self._features: dict[str, Features | None] = {}

    def match(
        self, pairs: Sequence[tuple[Shot, Shot]], stage: str, reporter: Reporter, keep: bool = False
    ) -> list[Match | None]:
        """Each pair's tie points. With `keep`, features are held for the next call.

        Otherwise a photo's features are freed once its last pair is matched.
        """
        if not pairs:
            return []
        shots = _neighbours_together(pairs)
        position = {shot.image: number for number, shot in enumerate(shots)}
        by_batch = defaultdict(list)
        for number, pair in enumerate(pairs):
            by_batch[max(position[shot.image] for shot in pair) // _BATCH_PHOTOS].append(number)
        pairs_left = Counter(shot.image for pair in pairs for shot in pair)
        matches: list[Match | None] = [None] * len(pairs)

        def finished_photos(pool: ThreadPoolExecutor) -> Iterator[None]:
            for batch, start in enumerate(range(0, len(shots), _BATCH_PHOTOS)):
                yield from pool.map(self._describe, shots[start : start + _BATCH_PHOTOS])
                ready = [pairs[number] for number in by_batch[batch]]
                for number, match in zip(by_batch[batch], pool.map(self._ties, ready), strict=True):
                    matches[number] = match
                for shot in (shot for pair in ready for shot in pair):
                    pairs_left[shot.image] -= 1
                    kept = keep and len(self._features) <= _MOST_KEPT_PHOTOS
                    if not (pairs_left[shot.image] or kept):
                        del self._features[shot.image]

        # BLAS's own threads would only compete with the pool's.
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            list(track(finished_photos(pool), len(shots), stage, reporter))
        return matches

    def _describe(self, shot: Shot) -> None:
        if shot.image in self._features:
            return
        try:
            self._features[shot.image] = features_of(shot.image)
        except ImageError as error:
            self._features[shot.image] = None
            shot.problem, shot.view, shot.error_m = error.cause, None, None

    def _ties(self, pair: tuple[Shot, Shot]) -> Match | None:
        first, second = (self._features[shot.image] for shot in pair)
        return ties(first, second) if first and second else None


def _neighbours_together(pairs: Sequence[tuple[Shot, Shot]]) -> list[Shot]:
    """The photos in reverse Cuthill-McKee order, which puts the two of a pair close together.

    So only a narrow band of photos is in memory, even where a site was flown twice, crosswise.
    """
    shots = {shot.image: shot for pair in pairs for shot in pair}
    images, ends = np.unique([[shot.image for shot in pair] for pair in pairs], return_inverse=True)
    links = np.ones(len(pairs)), tuple(ends.reshape(-1, 2).T)
    order = reverse_cuthill_mckee(sparse.csr_array(links, shape=(len(images),) * 2))
    return [shots[image] for image in images[order]]
