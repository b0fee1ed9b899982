"""Known individuals' pictures, indexed, and the evidence that a query shows each of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array
from skyfauna.identify.embedding import Embed, Metric
from skyfauna.identify.keypoints import PATCHES, STRIPES, Keypoints, keypoints_of

_LARGE, _BY_VOTES, _BY_LOOK = 340, 50, 25


@dataclass(frozen=True)
class Features:
    keypoints: list[Keypoints]
    """At each scale."""
    vectors: Array
    """The embedding at each heading."""


def features_of(rgb: Array, embed: Embed, headings: int) -> Features:
    """Keypoints do not mind the heading. The embedding does, so a query is seen at four."""
    turned = [np.ascontiguousarray(np.rot90(rgb, turns)) for turns in range(headings)]
    return Features([keypoints_of(rgb, scale) for scale in (PATCHES, STRIPES)], embed(turned))


class Gallery:
    def __init__(self, features: Sequence[Features], individuals: Array) -> None:
        from skyfauna.identify.patterns import Patterns

        self._scales = [*map(Patterns, zip(*(one.keypoints for one in features), strict=True))]
        vectors = np.stack([one.vectors[0] for one in features])
        self._metric = Metric(vectors, individuals)
        self._vectors = self._metric(vectors)
        self._large = len(features) > _LARGE

    def evidence(self, query: Features, rows: Array | None = None, without: int = -1) -> Array:
        """(cue, picture): the fit at each scale, and last the likeness of the embeddings.

        It is for the pictures in `rows`, or for all. Of a large gallery, only a short list then has
        its keypoints compared, and those of the picture `without` never are.
        """
        known = self._vectors if rows is None else self._vectors[rows]
        look = (known @ self._metric(query.vectors).T).max(1)
        scales = list(zip(self._scales, query.keypoints, strict=True))
        compared, fits = np.arange(len(look)), np.zeros((len(scales), len(look)))
        if rows is None and self._large:
            voted = (np.argsort(-scale.votes(own))[:_BY_VOTES] for scale, own in scales)
            compared = np.unique(np.concatenate([*voted, np.argsort(-look)[:_BY_LOOK]]))
        compared = compared[compared != without]
        for fit, (scale, own) in zip(fits, scales, strict=True):
            fit[compared] = scale.fits(own, compared if rows is None else rows)
        return np.vstack([fits, look])
