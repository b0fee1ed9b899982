"""Pairs of looks at one group of animals, cut to a size at which one shift fits each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.motion import as_points

MOST_ANIMALS = 100


@dataclass(frozen=True)
class Meeting:
    old: Array
    new: Array
    pair: int
    whole: bool
    """False if `new` is a part of a crowd, so that animals of `old` may match outside it."""


def clusters(xy_m: Array, apart: Array, reach_m: float) -> Array:
    """Groups with gaps between them, found on a coarse grid so that a crowd costs no more."""
    cells, cell = np.unique(as_points(xy_m, apart) // reach_m, axis=0, return_inverse=True)
    a, b = KDTree(cells).query_pairs(1, np.inf, output_type="ndarray").T
    return chains(a, b, len(cells))[cell]


def members(group: Array) -> list[Array]:
    """The rows of group 0, 1, and so on."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def meetings_of(
    xy_m: Array, pairs: Sequence[tuple[Array, Array]], reach_m: Callable[[Array, Array], float]
) -> Iterator[Meeting]:
    """`reach_m` is how far a group may seem to move between the old rows and the new."""
    for pair, (old, new) in enumerate(pairs):
        if max(len(old), len(new)) <= MOST_ANIMALS:
            yield Meeting(old, new, pair, True)
            continue
        tree = KDTree(np.column_stack([xy_m[old].real, xy_m[old].imag]))
        for part in _halved(xy_m, new):
            places = np.column_stack([xy_m[part].real, xy_m[part].imag])
            low, high = places.min(0), places.max(0)
            reach = reach_m(old[tree.query(places)[1]], part)
            near = tree.query_ball_point((low + high) / 2, (high - low).max() / 2 + reach, np.inf)
            if near:
                yield Meeting(old[np.sort(near)], part, pair, len(part) == len(new))


def _halved(xy_m: Array, rows: Array) -> Iterator[Array]:
    if len(rows) <= MOST_ANIMALS:
        yield rows
        return
    along = max(xy_m[rows].real, xy_m[rows].imag, key=np.ptp)
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _halved(xy_m, half)


def spread_out(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end: each item's run, and its place within it."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts)[run]


def pair_keys(first: Array, second: Array | int) -> Array:
    """One number for each pair of rows, in their order."""
    return (first.astype(np.int64) << 32) + second
