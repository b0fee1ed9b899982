"""How near one another animals are, and so how easily one is taken for its neighbour."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.groups import as_points

_NEIGHBOURS = np.array([2, 4, 8])  # ranks of the neighbours that give the local density; a guess
_RINGS_M = 0.1 * 1.25 ** np.arange(14)  # distance classes, out to 1.8 m; a guess
_PRIOR_PAIRS = 2  # per class, that are assumed to lie there as by chance; a guess


def density_around(xy_m: Array, apart: Array, blur_m: float) -> Array:
    """Other animals per m², of the same photo or pass."""
    points = as_points(xy_m, apart)
    metres = KDTree(points).query(points, _NEIGHBOURS + 1, distance_upper_bound=1e7)[0]
    return (_NEIGHBOURS / (np.pi * (metres**2 + blur_m**2))).mean(1)


@dataclass(frozen=True)
class Spacing:
    """Two animals cannot lie on one spot. Each photo shows how near they come."""

    square_m2: Array
    crowding: Array
    """The pair correlation: how common neighbours are at each distance, against chance."""
    radius_m: float

    @classmethod
    def of(cls, xy_m: Array, photo: Array, density: Array) -> "Spacing":
        points, edges_m = as_points(xy_m, photo), np.append(0, _RINGS_M)
        metres = KDTree(points).query(points, range(2, 8), distance_upper_bound=edges_m[-1])[0]
        expected = density.sum() * np.pi * np.diff(edges_m**2)
        share = (np.histogram(metres[np.isfinite(metres)], edges_m)[0] + _PRIOR_PAIRS) / (
            expected + _PRIOR_PAIRS
        )
        # It rises with distance, and is 1 from the first ring that is nearly as full as chance.
        share = np.where(np.maximum.accumulate(share) > 0.7, 1, share)
        share = np.minimum.accumulate(np.append(share[:-1], 1)[::-1])[::-1]
        return cls(edges_m[1:] * edges_m[:-1], share, float(edges_m[(share < 0.5).sum()]))

    def __call__(self, square_m2: Array, scale_m2: Array) -> Array:
        """A factor on a link's odds: no stranger can stand so near. It is 1 if animals move."""
        stayed = -np.expm1(-(self.radius_m**2) / (2 * scale_m2))
        return 1 / (1 - stayed * (1 - np.interp(square_m2, self.square_m2, self.crowding)))
