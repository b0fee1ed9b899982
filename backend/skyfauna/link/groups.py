"""Array helpers for many small groups of rows at once."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains


@dataclass(frozen=True)
class Rows:
    """Arrays of one length, which are indexed together."""

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))


def as_points(xy_m: Array, apart: Array) -> Array:
    """Points for a k-d tree, in which places with different `apart` are never neighbours."""
    return np.column_stack([xy_m.real, xy_m.imag, 1e8 * apart])


def clusters(xy_m: Array, apart: Array, gap_m: float) -> Array:
    """Groups with gaps between them, found on a coarse grid so that a crowd costs no more."""
    cells, cell = np.unique(as_points(xy_m, apart) // gap_m, axis=0, return_inverse=True)
    a, b = KDTree(cells).query_pairs(1, np.inf, output_type="ndarray").T
    return chains(a, b, len(cells))[cell]


def members(group: Array) -> list[Array]:
    """The rows of group 0, 1, and so on."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def runs(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Runs of consecutive rows, laid end to end: each item's run, and its row."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (starts - counts.cumsum() + counts)[run]


def sums(group: Array, values: Array, count: int = 0) -> Array:
    """Each group's sum of complex numbers."""
    return np.bincount(group, values.real, count) + 1j * np.bincount(group, values.imag, count)


def means(group: Array, values: Array) -> Array:
    total = sums(group, values) if np.iscomplexobj(values) else np.bincount(group, values)
    return total / np.bincount(group)


def pair_keys(first: Array, second: Array | int) -> Array:
    """One number for each pair of rows, in their order."""
    return (first.astype(np.int64) << 32) + second


def among(old: Array, new: Array, pairs: Array) -> Array:
    return np.isin(pair_keys(old, new), pair_keys(pairs[:, 0], pairs[:, 1]))
