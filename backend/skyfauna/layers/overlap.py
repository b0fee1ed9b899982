"""Divide overlapping ground among the images that show it, so that nothing counts twice.

An animal or a patch of ground in m images counts 1/m in each. The shares add up to the right total
under any sampling design, whether or not the other images were looked at.
"""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.geometry import Array, true_areas_m2

_POINTS_PER_UNIT = 64  # sample points with which a unit's overlap is measured. A guess
_AT_ONCE = 50_000  # points per query, to limit memory. A guess
_SLIGHT = 0.01  # the share of overlap below which polygons count as separate. A guess


class Overlap:
    def __init__(self, units: GeoDataFrame, usable: Array) -> None:
        """`units` have `image`, `occasion` and polygons. Only the `usable` ones take a share."""
        self._shapes, self._usable, self._crs = units.geometry.to_numpy(), usable, units.crs
        self._images, self._occasions = (units[n].factorize()[0] for n in ("image", "occasion"))
        self._tree = shapely.STRtree(np.where(usable, self._shapes, None))

    def shares(self, points: Array, units: Array) -> Array:
        """Each point's share in its unit: 1/m if m usable images show it.

        A point in an unusable unit has 1 if no other image shows it, and otherwise 0.
        """
        others = np.zeros(len(points))
        for start in range(0, len(points), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            np.add.at(others, start + self.others_at(points[some], units[some])[0], 1)
        return np.where(self._usable[units], 1 / (1 + others), others == 0)

    def ground(self, areas_m2: Array) -> pd.DataFrame:
        """Sample points over each unit, with the `area_m2` that each represents."""
        # A Fibonacci lattice, since a square grid would alias with a regular flight plan.
        steps = np.arange(_POINTS_PER_UNIT) + 0.5
        lattice = np.column_stack([steps / len(steps), steps * (5**0.5 - 1) / 2 % 1])
        bounds = shapely.bounds(self._shapes)[:, None]
        xy = bounds[..., :2] + lattice * (bounds[..., 2:] - bounds[..., :2])
        inside = shapely.intersects_xy(self._shapes[:, None], xy[..., 0], xy[..., 1])
        units, points = inside.nonzero()[0], shapely.points(xy[inside])
        thin = np.flatnonzero(~inside.any(1))
        units = np.concatenate([units, thin])
        points = np.concatenate([points, shapely.point_on_surface(self._shapes[thin])])
        each = areas_m2[units] / np.bincount(units)[units] * self.shares(points, units)
        return pd.DataFrame({"unit": units, "area_m2": each, "point": points})

    def others_at(self, points: Array, units: Array) -> tuple[Array, Array]:
        """Index pairs of a point and a unit of another image, of its occasion, that shows it."""
        point, unit = self._tree.query(points, "intersects")
        same_day = self._occasions[unit] == self._occasions[units[point]]
        other = same_day & (self._images[unit] != self._images[units[point]])
        return point[other], unit[other]

    def any(self) -> bool:
        """Whether two images of one occasion share ground, or a border."""
        if not self._images.any():
            return False
        return bool(len(self.others_at(self._shapes, np.arange(len(self._shapes)))[0]))

    def outlined_m2(self) -> Array:
        return true_areas_m2(GeoSeries(self._shapes, crs=self._crs))


def own_shares(shapes: GeoSeries, occasions: pd.Series, usable: Array) -> Array | None:
    """The share of each polygon's area that counts for it. None for points or little overlap."""
    if not (shapely.area(shapes.to_numpy()) > 0).all():
        return None
    units = GeoDataFrame({"image": shapes.index, "occasion": occasions}, geometry=shapes)
    ground = Overlap(units, usable).ground(np.ones(len(units)))
    own = np.bincount(ground["unit"], ground["area_m2"])
    return own if own[usable].sum() < (1 - _SLIGHT) * usable.sum() else None


def most_apart(shapes: GeoSeries, occasions: pd.Series, counts: Array) -> Array:
    """A lower bound on the animals: the counts of polygons that do not overlap, and 0 elsewhere.

    The polygons are chosen greedily, the highest count first.
    """
    polygons, days = shapes.to_numpy(), occasions.to_numpy()
    tree, kept = shapely.STRtree(polygons), np.zeros(len(counts))
    for row in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        near = tree.query(polygons[row], "intersects")
        near = near[(kept[near] > 0) & (days[near] == days[row])]
        kept[row] = counts[row] * shapely.touches(polygons[near], polygons[row]).all()
    return kept
