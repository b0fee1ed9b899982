"""How far animals move. Places and steps are complex: metres east, plus i times metres north."""

import numpy as np

from skyfauna.geometry import Array

COMMON_SHARE, OWN_SHARE = 0.8, 0.6  # of the motion; their squares sum to one
_PERSISTENCE_S = 60
_TAIL = 3  # degrees of freedom: most steps are short, and a few are very long


def moved_m(seconds: Array | float, speed_m_s: Array | float) -> Array:
    """One standard deviation an axis: straight at first, and a random walk in the long run."""
    seconds = np.abs(seconds)
    return speed_m_s * seconds / np.sqrt(2 + seconds / _PERSISTENCE_S)


def step_density(metres: Array, scale_m: Array) -> Array:
    """A square metre, of Student's t on the plane."""
    return (1 + (metres / scale_m) ** 2 / _TAIL) ** (-_TAIL / 2 - 1) / (2 * np.pi * scale_m**2)


def step_weight(metres: Array, scale_m: Array) -> Array:
    """The precision with which a step of this length speaks of the group's shift."""
    return (_TAIL + 2) / (_TAIL * scale_m**2 + metres**2)


def typical_steps(count: int) -> Array:
    """Equally likely steps of scale 1, in a spiral."""
    beyond = (np.arange(count) + 0.5) / count
    return np.sqrt(_TAIL * (beyond ** (-2 / _TAIL) - 1)) * np.exp(2.4j * np.arange(count))


def as_points(xy_m: Array, apart: Array) -> Array:
    """For a tree in which places with different numbers are never neighbours."""
    return np.column_stack([xy_m.real, xy_m.imag, 1e8 * apart])


def sums(groups: Array, values: Array, count: int) -> Array:
    return np.bincount(groups, values.real, count) + 1j * np.bincount(groups, values.imag, count)
