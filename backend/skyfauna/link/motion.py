"""How far animals move. Places and steps are complex: metres east, plus i times metres north."""

import numpy as np

from skyfauna.geometry import Array

MOVING = 2.0  # degrees of freedom of a step; goats' steps fit 1.9, with most short and a few long
STILL = 12.0  # the same for a still animal, whose box's error is nearly normal; a guess
TURN = 0.04  # radians between two photos that are not aligned; a guess, as a compass errs by 2°
_FAR_TURNED = 4  # standard deviations beyond which a turn gets no less likely; a guess
_PERSISTENCE_S = 60  # how long a course is held; a guess that fits the goats


def moved_m(seconds: Array | float, speed_m_s: Array | float) -> Array:
    """The standard deviation per axis: straight at first, and a random walk in the long run."""
    seconds = np.abs(seconds)
    return speed_m_s * seconds / np.sqrt(2 + seconds / _PERSISTENCE_S)


def step_density(square_m2: Array, scale_m2: Array, freedom: Array | float = MOVING) -> Array:
    """Student's t on the plane, per m². The step's length and the scale are both squared."""
    return (1 + square_m2 / (freedom * scale_m2)) ** (-freedom / 2 - 1) / (2 * np.pi * scale_m2)


def step_weight(
    square_m2: Array, scale_m2: Array | float, freedom: Array | float = MOVING
) -> Array:
    """The weight of such a step in a least-squares fit."""
    return (freedom + 2) / (freedom * scale_m2 + square_m2)


def step_below(limit_m: Array, scale_m: Array | float) -> Array:
    """The chance that a moving animal's step along one axis is below the limit."""
    return 0.5 + limit_m / (2 * np.sqrt(2 * scale_m**2 + limit_m**2))


def turn_variance(turn: Array, usual: Array) -> Array:
    """The variance of a turn's prior. It is normal, but for the rare photo that is turned far."""
    return np.maximum(usual, squared(turn) / _FAR_TURNED**2)


def typical_steps(count: int) -> Array:
    """Equally likely steps of scale 1, in a spiral."""
    beyond = (np.arange(count) + 0.5) / count
    return np.sqrt(2 / beyond - 2) * np.exp(2.4j * np.arange(count))


def squared(step_m: Array) -> Array:
    return step_m.real**2 + step_m.imag**2
