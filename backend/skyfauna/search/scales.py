"""Kernel-weighted sums around each unit, at scales from its neighbours to the whole survey."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from skyfauna.geometry import Array

# These were not fitted, but were chosen with the surveys of benchmarks/search.py in view.
_FINEST_SIGMA = 0.8  # the narrowest kernel's standard deviation, in unit spacings
_SCALE_RATIO = 2.0  # from one kernel's width to the next
_CUTOFF_SIGMAS = 2.3  # standard deviations, beyond which a kernel is 0
_MIN_CELLS = 12  # occupied cells at the widest scale
_MAX_SCALES = 14  # kernels

_SPACING_SAMPLE = 2000  # units from which the spacing is measured. A guess


@dataclass(frozen=True)
class Scale:
    """A Gaussian kernel between the grid cells that hold units, so empty space costs nothing."""

    cells: Array
    """The cell of each unit."""
    kernel: sparse.csr_array

    def around(self, units: Array, values: Array | None = None) -> Array:
        """For each cell, the weighted sum of these units' values."""
        own = np.bincount(self.cells[units], values, self.kernel.shape[0])
        return np.asarray(self.kernel @ own.astype(np.float32))


def spacing_m(centres_m: Array) -> float:
    """The median distance from a unit to its nearest neighbour at another position."""
    sample = centres_m[:: max(len(centres_m) // _SPACING_SAMPLE, 1)]
    metres = KDTree(centres_m, balanced_tree=False).query(sample, list(range(2, 10)))[0]
    nearest = np.where(metres > 0, metres, np.inf).min(1)
    return float(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else 1.0


def scales_of(centres_m: Array) -> list[Scale]:
    """The kernels, widest first."""
    scales: list[Scale] = []
    sigma_m, from_corner = _FINEST_SIGMA * spacing_m(centres_m), centres_m - centres_m.min(0)
    while len(scales) < _MAX_SCALES:
        x, y = (from_corner // sigma_m).astype(np.int64).T
        cells = np.unique(x * (y.max() + 1) + y, return_inverse=True)[1]
        sizes = np.bincount(cells)
        if scales and len(sizes) < _MIN_CELLS:
            break
        centroids = np.column_stack([np.bincount(cells, axis) / sizes for axis in from_corner.T])
        tree = KDTree(centroids, balanced_tree=False)
        a, b = tree.query_pairs(_CUTOFF_SIGMAS * sigma_m, output_type="ndarray").astype(np.int32).T
        weights = np.exp(-((centroids[a] - centroids[b]) ** 2).sum(1) / (2 * sigma_m**2))
        half = sparse.csr_array((weights.astype(np.float32), (a, b)), (len(sizes),) * 2)
        kernel = half + half.T + sparse.eye_array(len(sizes), dtype=np.float32)
        scales.insert(0, Scale(cells, kernel.tocsr()))
        sigma_m *= _SCALE_RATIO
    return scales
