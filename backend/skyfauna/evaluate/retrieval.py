"""Retrieval metrics: how well a ranking of pictures finds the same individual."""

import numpy as np

from skyfauna.geometry import Array


def ranking_figures(similarity: Array, queries: Array, gallery: Array) -> dict[str, float]:
    """mAP and CMC from a (query, gallery) similarity matrix and each picture's individual."""
    right = gallery[np.argsort(-similarity, axis=1, kind="stable")] == queries[:, None]
    right = right[right.any(1)]
    precision = right.cumsum(1) / np.arange(1, right.shape[1] + 1)
    return {
        "map": float(((precision * right).sum(1) / right.sum(1)).mean()),
        **{f"cmc{rank}": float(right[:, :rank].any(1).mean()) for rank in (1, 5)},
    }
