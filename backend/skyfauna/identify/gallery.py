"""Keypoints and embeddings of sightings, indexed, for link to compare pairs of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array
from skyfauna.identify.embedding import Metric
from skyfauna.identify.keypoints import Keypoints


@dataclass(frozen=True)
class Features:
    keypoints: list[Keypoints]
    """One set per scale."""
    vectors: Array
    """The embedding at each heading."""


class Gallery:
    def __init__(self, features: Sequence[Features], individuals: Array) -> None:
        from skyfauna.identify.patterns import Patterns

        self._scales = [*map(Patterns, zip(*(one.keypoints for one in features), strict=True))]
        vectors = np.stack([one.vectors[0] for one in features])
        self._metric = Metric(vectors, individuals)
        self._vectors = self._metric(vectors)

    def evidence(self, query: Features, rows: Array) -> Array:
        """(cue, picture in `rows`): the fit at each scale, and last the embeddings' similarity."""
        look = (self._vectors[rows] @ self._metric(query.vectors).T).max(1)
        scales = zip(self._scales, query.keypoints, strict=True)
        return np.vstack([*(scale.fits(own, rows) for scale, own in scales), look])
