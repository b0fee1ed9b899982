"""Match an animal that a person added in one photo to the detector's sightings in other photos."""

from functools import cache

import numpy as np
import pandas as pd
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from skyfauna.estimate.sample import Surveyed
from skyfauna.geometry import Array

_REACH_M = 20.0  # the search radius for another sighting of the same animal. A guess
_UNALIGNED_M = 3.0  # the position error between photos whose shift is unknown. A guess
_LEAST_SHARED = 3  # shared animals needed to measure the shift between two photos. A guess
_USUAL_LENGTH_M = 1.0  # the body length if none is known. A guess
_DEGREE_M = 111_320  # metres per degree of longitude at the equator


class Repeats:
    def __init__(self, sightings: pd.DataFrame, surveyed: Surveyed) -> None:
        units, crs = surveyed.units, surveyed.units.crs
        xy = shapely.get_coordinates(sightings["point"].to_numpy())
        self._metres = np.full(2, crs.axis_info[0].unit_conversion_factor)
        if crs.is_geographic:
            self._metres = _DEGREE_M * np.array([np.cos(np.radians(np.median(xy[:, 1]))), 1])
        self._xy, self._rows = xy * self._metres, sightings.index.to_numpy()
        self._tree, self._who = KDTree(self._xy), sightings["individual"].to_numpy(int)
        times = surveyed.survey.footprints.set_index("image")["time"]
        images = units.drop_duplicates("image").set_index("image")
        self._images = images.assign(time=times).sort_values("time", kind="stable")
        self._image = self._images.index.get_indexer(sightings["image"])
        self._occasion = self._images["occasion"].to_numpy()
        self._of_image = pd.Series(self._image).groupby(self._image).indices
        self._length_m = np.nan_to_num(sightings["length_m"].median(), nan=_USUAL_LENGTH_M)
        self._shift = cache(self._shift_between)

    @classmethod
    def among(cls, sightings: pd.DataFrame, surveyed: Surveyed) -> "Repeats | None":
        """None if no two images can show one animal."""
        placed = sightings[sightings["point"].notna()]
        if not surveyed.on_earth or not len(placed):
            return None
        return cls(placed, surveyed) if surveyed.overlap.any() else None

    def match(self, image: str, points: Array, claimed: Array) -> tuple[Array, Array]:
        """The points that match an animal of the draft, and its row in this image (-1 if none).

        Rows that are `claimed` belong to other animals.
        """
        here, placed = (
            self._images.index.get_loc(image),
            np.flatnonzero(shapely.is_geometry(points)),
        )
        xy = shapely.get_coordinates(points) * self._metres
        near = np.unique(np.concatenate([[], *self._tree.query_ball_point(xy, _REACH_M)])).astype(
            int
        )
        own = self._of_image.get(here, near[:0])
        taken = self._who[own[np.isin(self._rows[own], claimed)]]
        near = near[~np.isin(self._who[near], taken)]
        near = near[self._occasion[self._image[near]] == self._occasion[here]]
        # Each animal is looked for where the photo nearest in time had it.
        near = near[np.argsort(abs(self._image[near] - here), kind="stable")]
        near = near[np.unique(self._who[near], return_index=True)[1]]
        shifts = np.array([self._shift(here, other) for other in self._image[near]]).reshape(-1, 3)
        apart = np.linalg.norm(xy[:, None] - self._xy[near] - shifts[:, :2], axis=-1)
        cost = np.minimum(apart / (self._length_m + shifts[:, 2]), 1)
        point, animal = linear_sum_assignment(cost**2)
        fits = cost[point, animal] < 1
        found = near[animal[fits]]
        return placed[point[fits]], np.where(self._image[found] == here, self._rows[found], -1)

    def _shift_between(self, here: int, other: int) -> tuple[float, float, float]:
        """The median shift east and north from the `other` image, and its error, in metres."""
        ours, theirs = self._of_image.get(here, np.empty(0, int)), self._of_image[other]
        _, a, b = np.intersect1d(self._who[ours], self._who[theirs], return_indices=True)
        if len(a) < _LEAST_SHARED and here != other:
            return 0, 0, _UNALIGNED_M
        moves = self._xy[ours[a]] - self._xy[theirs[b]]
        east, north = shift = np.median(moves, 0)
        return east, north, 2 * float(np.median(np.linalg.norm(moves - shift, axis=1)))
