"""What registration is given: the animals, and how they may have moved."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skyfauna.geometry import Array
from skyfauna.link.absence import Grounds

Likeness = Callable[[Array, Array], Array]
"""Log odds, from anything but position, that each pair of rows is one animal."""


@dataclass(frozen=True)
class Scene:
    """Sightings, or the tracks that they form within a pass."""

    xy_m: Array
    onward_m: Array
    """How far each would go on its present heading, towards a later look or from an earlier."""
    pace: Array
    """The length of each one's steps, against its group's."""
    resting: Array
    """The chance that each stays where it is, while the group moves."""
    error_m: Array
    """Of a resting animal's place."""
    ground: Array
    """The photo or pass of each."""
    grounds: Grounds
    density: Array
    """Of the animals around each, a square metre."""
    spare: Array
    """The odds that each is no animal, and so needs no partner."""
    likeness: Likeness
    candidates: int
    """How many of the nearest animals each may be."""
    edge_m: float
    """How well the edge of a ground is known."""
    rarity: float
    """How much less likely two herds are in one place than one."""
    shifts: int = 2
    """How many are tried at each level of activity."""


@dataclass(frozen=True)
class Movement:
    """Scales in metres an axis, as (meeting, level of activity), and each level's prior."""

    own_m: Array
    common_m: Array
    prior: Array
    lively: Array
    """For each level, whether the animals' own headings and paces count."""
    expected_m: Array
    turn: Array
    """Each meeting's likeliest shift, and how that changes with each metre from its middle."""

    @classmethod
    def of(cls, own_m: Array, common_m: Array, prior: Array, lively: Array) -> "Movement":
        none = np.zeros(len(own_m), complex)
        return cls(own_m, common_m, prior / prior.sum(), lively, none, none)

    def __getitem__(self, rows: Array | slice) -> "Movement":
        names = "own_m", "common_m", "expected_m", "turn"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def at_levels(self, prior: Array, kept: Array) -> "Movement":
        own_m, common_m = self.own_m[:, kept], self.common_m[:, kept]
        prior, lively = prior[kept] / prior[kept].sum(), self.lively[kept]
        return replace(self, own_m=own_m, common_m=common_m, prior=prior, lively=lively)
