"""Fitting the movement to this survey, before all of its meetings are registered.

Animals in a colony are evenly spaced, so a part of it fits fairly well at many wrong shifts, most
of all at a photo's edge. The parts deep in the overlap go first, and tell the others where to look.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.meetings import Meeting, members
from skyfauna.link.registration import Registered, register
from skyfauna.link.scene import Movement, Scene

_SAMPLE, _RARE_LEVEL = 1500, 0.06
_PROBES, _ONE_PROBE_IN, _NEAREST = 5, 6, 7
_TRIED_FIRST, _TURNS = 16, 0.04j * np.arange(-2, 3)
_TURN, _LEAST_SLACK_M = 0.03, 0.15


def fitted(scene: Scene, meetings: Sequence[Meeting], movement: Movement) -> Movement:
    parts = np.flatnonzero([not one.whole for one in meetings])
    pair = np.unique(np.array([one.pair for one in meetings], int)[parts], return_inverse=True)[1]
    crowds = [parts[rows] for rows in members(pair)] if len(parts) else []
    places = np.array([scene.xy_m[one.new].mean() for one in meetings], complex)
    probes = [_deepest(scene, meetings, places, crowd) for crowd in crowds]
    if crowds:
        # Most surveys are aligned, or have a good compass, and a few crowds show it.
        some = slice(None, None, -(-len(crowds) // _TRIED_FIRST))
        tried = _turned(scene, meetings, movement, crowds[some], probes[some])
        turned = np.mean([tried.turn[crowd[0]] != 0 for crowd in crowds[some]]) > 0.15
        movement = _turned(scene, meetings, movement, crowds, probes) if turned else tried
    wholes = np.setdiff1d(np.arange(len(meetings)), parts)
    movement = _levels(scene, meetings, movement, np.concatenate([wholes, *probes]))
    if not crowds:
        return movement
    asked = np.concatenate(probes)
    found = _registered(scene, meetings, movement, asked)
    expected_m, common_m = movement.expected_m.copy(), movement.common_m.copy()
    turn = movement.turn.copy()
    ends = np.cumsum([*map(len, probes)])
    for crowd, own, end in zip(crowds, probes, ends, strict=True):
        told = slice(end - len(own), end)
        first_m = turn[crowd[0]] * places
        beyond_m, more, slack_m = _field(
            places[own],
            found.shift_m[told] - first_m[own],
            found.shift_variance[told],
            places[crowd],
        )
        expected_m[crowd], turn[crowd] = first_m[crowd] + beyond_m, turn[crowd] + more
        slack_m = np.hypot(slack_m[:, None], movement.own_m[crowd] / 2)
        common_m[crowd] = np.minimum(common_m[crowd], slack_m)
    return replace(movement, expected_m=expected_m, turn=turn, common_m=common_m)


def _registered(
    scene: Scene, meetings: Sequence[Meeting], movement: Movement, rows: Array
) -> Registered:
    thorough = replace(scene, shifts=scene.shifts + 1)
    return register(thorough, [meetings[n] for n in rows], movement[rows], lambda _: None)


def _turned(
    scene: Scene,
    meetings: Sequence[Meeting],
    movement: Movement,
    crowds: list[Array],
    probes: list[Array],
) -> Movement:
    """A compass error of two degrees blurs a crowd's shape, so some turns are tried on one part."""
    rows = np.repeat([own[len(own) // 2] for own in probes], len(_TURNS))
    tried = movement[rows].at_levels(
        movement.prior, np.isin(np.arange(len(movement.prior)), (0, 2))
    )
    tried = replace(tried, turn=np.tile(_TURNS, len(probes)))
    found = register(scene, [meetings[n] for n in rows], tried, lambda _: None)
    support = found.log_evidence.reshape(len(probes), -1) - np.abs(_TURNS / _TURN) ** 2 / 2
    turn = movement.turn.copy()
    for crowd, best in zip(crowds, support.argmax(1), strict=True):
        turn[crowd] = _TURNS[best]
    return replace(movement, turn=turn)


def _levels(scene: Scene, meetings: Sequence[Meeting], movement: Movement, rows: Array) -> Movement:
    """With the levels of activity that a sample of these meetings bears out."""
    step = max(sum(len(meetings[n].new) for n in rows) // _SAMPLE, 1)
    prior = _registered(scene, meetings, movement, rows[::step]).levels.sum(0) + 2 * movement.prior
    return movement.at_levels(prior, prior > (_RARE_LEVEL if step > 1 else 0) * prior.sum())


def _deepest(scene: Scene, meetings: Sequence[Meeting], places: Array, crowd: Array) -> Array:
    """Some parts of a crowd, spread out, from those farthest inside the earlier look."""
    ground = np.full(len(crowd), scene.ground[meetings[crowd[0]].old[0]])
    depth_m = scene.grounds.exposure(places[crowd], ground).depth_m
    count = max(_PROBES, len(crowd) // _ONE_PROBE_IN)
    deep = np.sort(np.argsort(-depth_m, kind="stable")[: 2 * count])
    deep = deep[depth_m[deep] >= min(depth_m.max(), depth_m.max() / 3)]
    return crowd[deep[:: 1 + (len(deep) > 1.5 * count)]]


def _field(probes: Array, shift_m: Array, variance: Array, places: Array) -> tuple[Array, ...]:
    """A shift and a turn through the nearest probes, less any strays. And how far to trust it."""
    tree = KDTree(np.column_stack([probes.real, probes.imag]))
    ranks = range(1, min(_NEAREST, len(probes)) + 1)
    near = tree.query(np.column_stack([places.real, places.imag]), ranks)[1]
    arm, shift_m, variance = probes[near] - places[:, None], shift_m[near], variance[near]
    variance = variance + _LEAST_SLACK_M**2
    apart = np.abs(shift_m[:, :, None] - shift_m[:, None]) ** 2
    leeway = (
        variance[:, None]
        + variance[..., None]
        + (_TURN * np.abs(arm[..., None] - arm[:, None])) ** 2
    )
    agree = np.exp(-apart / (2 * leeway)) / variance[:, None]
    weight = agree[np.arange(len(places)), (agree.sum(2) / np.sqrt(variance)).argmax(1)]
    for _ in range(3):
        total = weight.sum(1, keepdims=True)
        middle, mean = ((weight * one).sum(1, keepdims=True) / total for one in (arm, shift_m))
        sureness = (weight * np.abs(arm - middle) ** 2).sum(1, keepdims=True) + _TURN**-2
        turn = (weight * (arm - middle).conj() * (shift_m - mean)).sum(1, keepdims=True) / sureness
        misfit = np.abs(shift_m - mean - turn * (arm - middle))
        weight = 1 / (variance * (1 + misfit**2 / (4 * variance)) ** 2)
    doubt = (1 / total + np.abs(middle) ** 2 / sureness)[:, 0] + np.median(misfit, 1) ** 2
    return (mean - turn * middle)[:, 0], turn[:, 0], np.sqrt(doubt + _LEAST_SLACK_M**2)
