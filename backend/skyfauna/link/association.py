"""Which animals of a later look at some ground are those of an earlier one.

Between two looks a group moves by one common shift (the photos' position errors, and the herd's
drift), and each animal by a step of its own. A match competes with an animal that left unseen and
another that came unseen, which is unlikely where both looks cover the ground.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.marginals import Marginals, chosen_pairs, marginals

_DETECTED = 0.85  # in one photo
_ALWAYS_MISSED = 0.01  # hidden, however many photos there are
_PERSISTENCE_S = 60
_COMMON_SHARE, _OWN_SHARE = 0.8, 0.6  # of the motion; their squares sum to one
_ACTIVITY = (1.0, 0.3, 0.05)  # a group may be walking, grazing or lying still
_BOX_ERROR_M = 0.15
_TAIL = 4  # degrees of freedom of an animal's step
_GATE, _CANDIDATES, _ANCHORS, _ANCHOR_CANDIDATES = 5, 24, 40, 250
_GROUP_RADIUS_M = 4
_SPOKES = np.exp(2.4j * np.arange(16)) * np.sqrt(-2 * np.log((np.arange(16) + 0.5) / 16))

Likeness = Callable[[Array, Array], Array]
"""Log odds, from anything but position, that each pair of ids is one animal."""


@dataclass(frozen=True)
class Look:
    """Animals seen at about one time, each once."""

    ids: Array
    xy_m: Array
    seconds: Array
    error_m: float
    """Of all the positions together, an axis."""
    covered: Array
    """The footprints of the photos that it took in, where they are known."""

    def __getitem__(self, rows: Array) -> "Look":
        return Look(self.ids[rows], self.xy_m[rows], self.seconds[rows], self.error_m, self.covered)


@dataclass(frozen=True)
class Match:
    """Pairs of ids within one group of animals."""

    old: Array
    new: Array
    probability: Array
    shift_m: Array


def moved_m(seconds: Array | float, speed_m_s: float) -> Array:
    """One standard deviation an axis: straight at first, and a random walk in the long run."""
    seconds = np.abs(seconds)
    return speed_m_s * seconds / np.sqrt(2 + seconds / _PERSISTENCE_S)


def associate(old: Look, new: Look, speed_m_s: float, likeness: Likeness) -> Iterator[Match]:
    """Each group of animals within reach of each other gets its own shift."""
    if not (len(old.ids) and len(new.ids)):
        return
    longest_s = max(new.seconds.max() - old.seconds.min(), old.seconds.max() - new.seconds.min())
    reach_m = _GATE * np.linalg.norm(
        [old.error_m, new.error_m, float(moved_m(longest_s, speed_m_s)), _BOX_ERROR_M]
    )
    for old_rows, new_rows in _groups(old.xy_m, new.xy_m, reach_m):
        if match := _match(old[old_rows], new[new_rows], speed_m_s, likeness):
            yield match


def _groups(old: Array, new: Array, reach_m: float) -> Iterator[tuple[Array, Array]]:
    """Sets that cannot reach each other, found on a coarse grid so that a crowd costs no more."""
    cells, cell = np.unique(np.vstack([old, new]) // (reach_m / 2), axis=0, return_inverse=True)
    a, b = KDTree(cells).query_pairs(2, np.inf, output_type="ndarray").T
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(len(cells), len(cells)))
    of_old, of_new = np.split(connected_components(graph, directed=False)[1][cell], [len(old)])
    for group in np.intersect1d(of_old, of_new):
        yield np.flatnonzero(of_old == group), np.flatnonzero(of_new == group)


def _match(old: Look, new: Look, speed_m_s: float, likeness: Likeness) -> Match | None:
    """The likeliest of a few shifts and levels of activity, if it beats there being no match."""
    tree, own_tree = KDTree(old.xy_m), KDTree(new.xy_m)
    elapsed_s = np.median(np.abs(new.seconds - old.seconds[tree.query(new.xy_m)[1]]))
    moved = float(moved_m(elapsed_s, speed_m_s))
    error_m = np.hypot(old.error_m, new.error_m)
    # The rival account: animals as dense as those around, of which the other look saw none.
    radius_m = _GROUP_RADIUS_M + 2 * _OWN_SHARE * moved
    density = own_tree.query_ball_point(new.xy_m, radius_m, return_length=True) / (
        np.pi * radius_m**2
    )
    spread_m = np.hypot(error_m, moved)
    came = density * _unseen(new.xy_m, old.covered, spread_m)
    left = _unseen(old.xy_m, new.covered, spread_m)

    def under(shift_m: Array, activity: float) -> Marginals:
        ranks = range(1, min(_CANDIDATES, len(old.ids)) + 1)
        metres, i = (part.ravel() for part in tree.query(new.xy_m - shift_m, list(ranks)))
        j = np.repeat(np.arange(len(new.ids)), len(ranks))
        step_m = _own_step_m(moved_m(new.seconds[j] - old.seconds[i], speed_m_s), error_m, activity)
        near = metres < 2 * _GATE * step_m
        metres, step_m, i, j = metres[near], step_m[near], i[near], j[near]
        there = (1 + (metres / step_m) ** 2 / _TAIL) ** (-_TAIL / 2 - 1) / (2 * np.pi * step_m**2)
        odds = _DETECTED * there / (left[i] * came[j]) * np.exp(likeness(old.ids[i], new.ids[j]))
        return marginals(i, j, odds)

    best: tuple[float, Marginals, Array] | None = None
    for activity in _ACTIVITY:
        own_m = float(_own_step_m(np.array(moved), error_m, activity))
        common_m = max(np.hypot(error_m, _COMMON_SHARE * moved * activity**0.5), 1e-3)
        for shift_m in _likely_shifts(tree, new.xy_m, common_m, own_m):
            found = under(shift_m, activity)
            weight = found.probability.sum() / own_m**2
            pull = found.probability @ (new.xy_m[found.new] - old.xy_m[found.old]) / own_m**2
            shift_m = pull / (weight + 1 / common_m**2)
            found = under(shift_m, activity)
            # A free shift has a price: its prior, and how narrowly it had to fall.
            strangeness = (_TAIL / 2 + 1) * np.log1p(shift_m @ shift_m / common_m**2 / _TAIL)
            support = found.log_evidence - strangeness - np.log1p(weight * common_m**2)
            if support > (best[0] if best else 0):
                best = support, found, shift_m
    if not best:
        return None
    support, found, shift_m = best
    pairs = chosen_pairs(found)
    chance = (
        found.probability[pairs] * -np.expm1(-support) / -np.expm1(-max(found.log_evidence, 1e-9))
    )
    return Match(old.ids[found.old[pairs]], new.ids[found.new[pairs]], chance.clip(0, 1), shift_m)


def _own_step_m(moved: Array, error_m: float, activity: float) -> Array:
    """A photo's error is mostly a shift, but yaw and scale move each animal differently."""
    return np.hypot(_BOX_ERROR_M, activity * np.hypot(_OWN_SHARE * moved, 0.15 * error_m))


def _unseen(xy_m: Array, covered: Array, spread_m: float) -> Array:
    """The chance that the other look would have missed an animal that is now at each place."""
    if not len(covered):
        return np.full(len(xy_m), 1 - _DETECTED / 2)
    places = ((xy_m @ (1, 1j))[:, None] + spread_m * _SPOKES).ravel()
    near = covered[shapely.intersects(covered, shapely.box(*_bounds(places)))]
    chances = sum(shapely.contains_xy(photo, places.real, places.imag) for photo in near)
    missed = np.maximum((1 - _DETECTED) ** (chances + np.zeros(len(places))), _ALWAYS_MISSED)
    return missed.reshape(len(xy_m), -1).mean(1)


def _bounds(places: Array) -> tuple[float, ...]:
    return places.real.min(), places.imag.min(), places.real.max(), places.imag.max()


def _likely_shifts(old: KDTree, new_xy_m: Array, common_m: float, own_m: float) -> list[Array]:
    """The two offsets that most pairs of animals agree on, and no offset."""
    anchors = new_xy_m[:: -(-len(new_xy_m) // _ANCHORS)]
    ranks = list(range(1, min(_ANCHOR_CANDIDATES, old.n) + 1))
    metres, nearest = old.query(anchors, ranks)
    offsets = (anchors[:, None] - old.data[nearest])[metres < _GATE * np.hypot(common_m, own_m)]
    if not len(offsets):
        return []
    votes = KDTree(offsets).query_ball_point(
        offsets[:: -(-len(offsets) // 3000)], 1.5 * own_m, return_length=True
    )
    offsets = offsets[:: -(-len(offsets) // 3000)]
    merit = votes - (offsets**2).sum(1) / (2 * (common_m**2 + own_m**2))
    shifts: list[Array] = []
    for _ in range(2):
        if np.isfinite(merit.max()):
            shifts.append(offsets[merit.argmax()])
            merit[np.linalg.norm(offsets - shifts[-1], axis=1) < 3 * own_m] = -np.inf
    return [*shifts, np.zeros(2)] if np.linalg.norm(shifts, axis=1).min() > own_m else shifts
