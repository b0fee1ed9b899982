"""Sums over each unit's surroundings, at scales from its neighbours to the whole survey."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from skyfauna.geometry import Array

_FINEST, _RATIO, _REACH = 0.8, 2.0, 2.3
_FEWEST_CELLS, _MOST_SCALES = 12, 14


@dataclass(frozen=True)
class Scale:
    """A Gaussian kernel between occupied cells, so that empty space costs nothing."""

    cells: Array
    """Each unit's."""
    kernel: sparse.csr_array

    def around(self, units: Array, values: Array | None = None) -> Array:
        """For each cell, the weighted sum of these units' values."""
        own = np.bincount(self.cells[units], values, self.kernel.shape[0])
        return np.asarray(self.kernel @ own.astype(np.float32))


def spacing_m(centres_m: Array) -> float:
    """The usual distance to the nearest other place."""
    sample = centres_m[:: max(len(centres_m) // 2000, 1)]
    metres = KDTree(centres_m, balanced_tree=False).query(sample, list(range(2, 10)))[0]
    nearest = np.where(metres > 0, metres, np.inf).min(1)
    return float(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else 1.0


def scales_of(centres_m: Array) -> list[Scale]:
    """The widest first."""
    scales: list[Scale] = []
    sigma_m, from_corner = _FINEST * spacing_m(centres_m), centres_m - centres_m.min(0)
    while len(scales) < _MOST_SCALES:
        x, y = (from_corner // sigma_m).astype(np.int64).T
        cells = np.unique(x * (y.max() + 1) + y, return_inverse=True)[1]
        sizes = np.bincount(cells)
        if scales and len(sizes) < _FEWEST_CELLS:
            break
        middles = np.column_stack([np.bincount(cells, axis) / sizes for axis in from_corner.T])
        tree = KDTree(middles, balanced_tree=False)
        a, b = tree.query_pairs(_REACH * sigma_m, output_type="ndarray").astype(np.int32).T
        weights = np.exp(-((middles[a] - middles[b]) ** 2).sum(1) / (2 * sigma_m**2))
        half = sparse.csr_array((weights.astype(np.float32), (a, b)), (len(sizes),) * 2)
        kernel = half + half.T + sparse.eye_array(len(sizes), dtype=np.float32)
        scales.insert(0, Scale(cells, kernel.tocsr()))
        sigma_m *= _RATIO
    return scales
