"""The chance that a photo, or a pass of photos, would not show an animal seen at another time."""

from dataclasses import dataclass

import numpy as np
import shapely

from skyfauna.geometry import Array
from skyfauna.link.groups import Rows, pair_keys
from skyfauna.link.motion import step_below

_ALWAYS_MISSED = 0.002  # share of animals that stay hidden however many photos there are; a guess
_UNKNOWN_GROUND = 0.5  # the chance that a photo with no footprint misses an animal; a guess
_FAR_M = 1e7  # stands for no edge at all


@dataclass(frozen=True)
class Exposure(Rows):
    """Where places lie in a photo's or pass's ground, taken as a strip along its nearest edge."""

    depth_m: Array
    """From that edge; negative outside."""
    inward: Array
    width_m: Array
    missed: Array
    """The chance that an animal on that ground is missed."""

    def inside(self, spread_m: Array | float, shift_m: Array | float = 0) -> Array:
        depth_m = self.depth_m + (self.inward.conj() * shift_m).real
        return step_below(depth_m, spread_m) - step_below(depth_m - self.width_m, spread_m)

    def unseen(self, spread_m: Array, shift_m: Array | float = 0) -> Array:
        return np.maximum(1 - self.inside(spread_m, shift_m) * (1 - self.missed), _ALWAYS_MISSED)


class Grounds:
    """What each photo or pass covers: a polygon, or None where that is unknown."""

    def __init__(self, shapes: Array, missed: Array) -> None:
        self.known = shapely.area(shapes) > 0
        self._shapes, self._edges = shapes, shapely.boundary(shapes)
        shapely.prepare(self._shapes)
        self._missed = np.where(self.known, missed, _UNKNOWN_GROUND)
        self._width_m = np.full(len(shapes), 2 * _FAR_M)
        boxes = shapely.oriented_envelope(shapes[self.known])
        half, area = shapely.length(boxes) / 4, shapely.area(boxes)
        self._width_m[self.known] = half - np.sqrt((half**2 - area).clip(0))

    def exposure(self, xy_m: Array, ground: Array) -> Exposure:
        depth_m, inward = np.full(len(ground), _FAR_M), np.zeros(len(ground), complex)
        known = self.known[ground]
        x, y, own = xy_m.real[known], xy_m.imag[known], ground[known]
        lines = shapely.shortest_line(self._edges[own], shapely.points(x, y))
        away = xy_m[known] - shapely.get_coordinates(lines)[::2] @ (1, 1j)
        side = np.where(shapely.contains_xy(self._shapes[own], x, y), 1, -1)
        depth_m[known], inward[known] = side * np.abs(away), side * np.sign(away)
        width_m = np.maximum(self._width_m[ground], 2 * depth_m)
        return Exposure(depth_m, inward, width_m, self._missed[ground])


class Absences:
    """For each animal, the photos or passes that might have shown it, in order of time."""

    def __init__(self, animal: Array, moment: Array, unseen: Array) -> None:
        order = np.argsort(keys := pair_keys(animal, moment))
        self._keys, self._sums = keys[order], np.concatenate([[0], np.log(unseen[order]).cumsum()])

    def at(self, animal: Array, moment: Array) -> Array:
        """The chance of going unseen in that one photo or pass."""
        return self.between(animal, moment - 1, moment + 1)

    def weights(self, old: Array, new: Array, odds: Array, moment: Array, false: Array) -> Array:
        """Odds within a view pair, without its own absences, which `Successors` weighs again."""
        for ours, theirs in ((old, moment[new]), (new, moment[old])):
            odds = odds * (self.at(ours, theirs) + false[ours])
        return odds

    def between(self, animal: Array, after: Array | int = -1, before: Array | int = 2**31) -> Array:
        """The chance of going unseen in every photo or pass between those two."""
        first, last = (
            np.searchsorted(self._keys, pair_keys(animal, moment)) for moment in (after + 1, before)
        )
        return np.exp(self._sums[last] - self._sums[first]).clip(_ALWAYS_MISSED)
