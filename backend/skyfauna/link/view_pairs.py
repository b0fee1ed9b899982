"""Two photos' or two passes' views of one group of animals, and how it may have moved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array
from skyfauna.link.exposure import Grounds
from skyfauna.link.groups import Rows
from skyfauna.link.spacing import Spacing

# One shift and turn will not fit a crowd that is larger than both of these.
_MOST_ANIMALS = 200  # a guess
_LONGEST_M = 50  # a guess
_PRIOR_VIEW_PAIRS = (
    4  # what the levels' prior is worth; benchmarks/linking.py is not sensitive to it
)

Likeness = Callable[[Array, Array], Array]
"""Log odds, from anything but position, that each pair of rows is one animal."""


@dataclass(frozen=True)
class ViewPair:
    """The rows of one group in an earlier view and in a later one."""

    old: Array
    new: Array
    whole: bool = True
    """False if `new` is a part of a crowd, so that rows of `old` may have partners outside it."""

    def parts(self, xy_m: Array, reach_m: float) -> Iterator["ViewPair"]:
        """A crowd is cut into parts. `reach_m` is how far a partner may lie beyond a cut."""
        old, new = self.old, self.new
        if len(new) > _MOST_ANIMALS:
            axis = max(xy_m.real, xy_m.imag, key=lambda one: np.ptp(one[new]))
            if np.ptp(axis[new]) > _LONGEST_M:
                cut = (axis[new].min() + axis[new].max()) / 2
                for side in (-1, 1):
                    near = old[side * (axis[old] - cut) > -reach_m]
                    half = new[(axis[new] > cut) == (side > 0)]
                    yield from ViewPair(near, half, False).parts(xy_m, reach_m)
                return
        if len(old):
            yield self


@dataclass(frozen=True)
class Scene:
    """The rows that are compared: sightings in photos, or tracks in passes."""

    xy_m: Array
    velocity_m_s: Array
    ground: Array
    """The photo or pass of each."""
    grounds: Grounds
    density: Array
    """Of the animals around each, per m²."""
    cohesion: Array
    """How much rarer than that a stranger is, once its herd is known to have been seen again."""
    compactness: Array
    """The part of that which also counts as evidence that the herd has been seen again."""
    false: Array
    """The odds that each is no animal, and so needs no partner."""
    likeness: Likeness
    spacing: Spacing
    candidates: int
    """How many of the nearest rows each may be."""


@dataclass(frozen=True)
class Movement(Rows):
    """What is expected of each view pair."""

    moved_m: Array
    """How far its animals usually move in the time between the two views."""
    error_m: Array
    """Of one view's position against the other's."""
    travel_m: Array
    """How far the group would go at the velocity that the photos show."""
    onward_s: Array
    """How long each animal keeps its own velocity."""
    rarity: Array
    """How much less likely two herds are in this place than one."""


@dataclass(frozen=True)
class Levels(Rows):
    """How lively a group may be, from lying still to travelling."""

    prior: Array
    freedom: Array
    """Of the t distribution of each animal's step."""
    box_m: Array
    """The scale of a step that comes from measuring alone."""
    own: Array
    drift: Array
    """The scales of each animal's step and of the group's, in units of `Movement.moved_m`."""
    travel: Array
    """The group's mean step, in units of `Movement.travel_m`."""

    def learnt(self, found: Array) -> Array:
        """The prior that these posteriors, as (view pair, level), bear out."""
        prior = self.prior
        for _ in range(10):
            posterior = found * prior / self.prior
            shares = (posterior / posterior.sum(1, keepdims=True)).sum(0)
            prior = (shares + _PRIOR_VIEW_PAIRS * self.prior) / (len(found) + _PRIOR_VIEW_PAIRS)
        return prior
