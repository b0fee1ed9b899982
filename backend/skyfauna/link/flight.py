"""One occasion as arrays: its photos in order of time, and the sightings in them."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.motion import as_points

_OTHER_LABEL_LOG_ODDS = -4.5
_SIZE_ERROR, _MOST_SIZE_LOG_ODDS = 0.22, 2.0  # a box's length changes with the animal's heading
_TURN_DEG, _NEARBY_M, _LONERS = 50, 4, 0.3


@dataclass(frozen=True)
class Flight:
    seconds: Array
    error_m: Array
    covered: Array
    """Each photo's ground: a polygon, or None where it is unknown."""
    passes: Array
    """Those four are by photo, and the rest by sighting, in order of photo."""
    photo: Array
    xy_m: Array
    label: Array
    """Three codes each: its label, the detector's, and a person's correction. -1 is none."""
    speed_m_s: Array
    length_m: Array
    score: Array
    """1 where a person accepted it."""

    def size_spread(self) -> float:
        """Of the log ratio of two animals' lengths."""
        known = np.log(self.length_m[self.length_m > 0])
        return max(np.sqrt(2 * known.var()) if len(known) else 0, _SIZE_ERROR)


@dataclass(frozen=True)
class Kinds:
    """Label and size as evidence."""

    label: Array
    log_length: Array
    spread: float

    def __call__(self, old: Array, new: Array) -> Array:
        gap = (self.log_length[old] - self.log_length[new]) ** 2 / 2
        size = np.log(self.spread / _SIZE_ERROR) - gap * (_SIZE_ERROR**-2 - self.spread**-2)
        size = np.nan_to_num(size).clip(-_MOST_SIZE_LOG_ODDS, _MOST_SIZE_LOG_ODDS)
        a, b = self.label[old], self.label[new]
        differ = (a != b) & (a >= 0) & (b >= 0)
        # Correcting one sighting's label does not part it from those that nobody has corrected.
        return size + _OTHER_LABEL_LOG_ODDS * (differ[..., 0] & differ[..., 1:].any(-1))


def passes_of(line: Array, covered: Array) -> Array:
    """A pass is a run of photos on one line or, where `line` is -1, on one heading."""
    centres = shapely.bounds(shapely.centroid(covered))[:, :2] @ (1, 1j)
    steps = np.diff(centres, prepend=centres[:1])
    turns = np.abs(np.angle(steps * np.roll(steps, 1).conj(), deg=True)) > _TURN_DEG
    moves = np.abs(steps) > 0.05 * np.sqrt(shapely.area(covered))
    starts = np.diff(line, prepend=-2) != 0
    return np.cumsum(starts | ((line < 0) & turns & moves & np.roll(moves, 1))) - 1


def density_around(xy_m: Array, look: Array, step_m: float) -> Array:
    """Animals a square metre: how readily a stranger could stand in each one's place."""
    radius_m, points = _NEARBY_M + 2 * step_m, as_points(xy_m, look)
    # In a crowd the nearest dozen tell as much, and cost less.
    metres = KDTree(points).query(points, range(2, 14), distance_upper_bound=radius_m)[0]
    reach_m = np.minimum(metres[:, -1], radius_m).clip(0.1)
    return (np.isfinite(metres[:, :-1]).sum(1) + _LONERS) / (np.pi * reach_m**2)
