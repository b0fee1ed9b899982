"""What the herd's shape says of which animal is which, between two looks at it.

A group moves by one shift (the photos' position errors, and the herd's drift), and each animal by a
step of its own. The shift and the length of the steps are unknown, so several accounts are weighed:
a few shifts at each level of activity, animals that move independently, and no animal in common.
In each, a match competes with one animal that went unseen and another that came unseen. The result
is their mixture, for thousands of meetings at once.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.absence import Exposure, Grounds
from skyfauna.link.marginals import Marginals, marginals
from skyfauna.link.meetings import Meeting, spread_out
from skyfauna.link.motion import as_points, step_density, step_weight, sums, typical_steps
from skyfauna.link.voting import likely_shifts

REACH = 4.5  # scales of the common shift
_GATE, _INDEPENDENT, _HOPELESS, _PAIRS_AT_ONCE = 10, 0.01, 5, 60_000
_LEAST_ALONE, _NEGLIGIBLE, _FAINT = 1e-7, 1e-6, 1e-4
_MOST_THREADS = 4
_SPIRAL = typical_steps(16)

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


@dataclass(frozen=True)
class Registered:
    old: Array
    new: Array
    meeting: Array
    probability: Array
    """Within its own meeting."""
    weight: Array
    """The likelihood ratio that gives that probability, apart from the absences."""
    levels: Array
    """(meeting, level): the posterior."""
    log_evidence: Array
    shift_m: Array
    shift_variance: Array
    count_variance: Array
    """For each meeting, of the number of matches, between its accounts."""


@dataclass(frozen=True)
class _Accounts:
    meeting: Array
    level: Array
    shift_m: Array
    own_m: Array
    common_m: Array
    """Zero where the animals move independently."""

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))


class _Side:
    """The old or the new animals of each meeting, end to end."""

    def __init__(
        self,
        scene: Scene,
        rows: Sequence[Array],
        other: Array,
        matters: Array,
        way: int,
        expected_m: Callable[[Array, Array], Array],
    ) -> None:
        """`way` is 1 for the old, which move forwards by the shift, and -1 for the new."""
        self.counts, self.rows = np.array([*map(len, rows)]), np.concatenate(rows)
        self.meeting, self._starts = spread_out(self.counts)[0], self.counts.cumsum() - self.counts
        self.xy_m = scene.xy_m[self.rows]
        moved_m = self.xy_m + way * expected_m(self.xy_m, self.meeting)
        self.xy_m, self._spare = moved_m if way > 0 else self.xy_m, scene.spare[self.rows]
        self._matters, self._edge_m = matters[self.meeting], scene.edge_m
        self._place = self._matters.cumsum() - 1
        self._exposure: Exposure = scene.grounds.exposure(
            moved_m[self._matters], other[self.meeting[self._matters]]
        )

    def of(self, meetings: Array) -> tuple[Array, Array]:
        """A copy of each of these meetings' animals: whose copy it is, and of which entry."""
        copy, place = spread_out(self.counts[meetings])
        return copy, self._starts[meetings][copy] + place

    def alone(self, entries: Array, spread_m: Array, shift_m: Array) -> Array:
        """The weight of having no partner."""
        weight, real = np.ones(len(entries)), self._matters[entries]
        exposure = self._exposure[self._place[entries[real]]]
        unseen = exposure.unseen(np.hypot(spread_m[real], self._edge_m), shift_m[real])
        weight[real] = unseen + self._spare[entries[real]]
        return weight


class _Trial:
    """The matchings under some accounts."""

    def __init__(self, batch: "_Batch", accounts: _Accounts, rounds: int) -> None:
        scene, old, new, count = batch.scene, batch.old, batch.new, len(accounts.meeting)
        (self.of_old, self.olds), (self.of_new, self.news) = (
            side.of(accounts.meeting) for side in (old, new)
        )
        shift_m, own_m = accounts.shift_m, accounts.own_m
        left = old.alone(self.olds, own_m[self.of_old], shift_m[self.of_old])
        came = new.alone(self.news, own_m[self.of_new], -shift_m[self.of_new])

        places = as_points(new.xy_m[self.news] - shift_m[self.of_new], new.meeting[self.news])
        metres, entry = batch.tree.query(places, range(1, batch.candidates + 1), 0, 2, 1e7)
        j, rank = np.nonzero(metres < _GATE * own_m[self.of_new, None])
        entry, self.account = entry[j, rank], self.of_new[j]
        first = np.searchsorted(self.of_old, np.arange(count))
        i = first[self.account] + entry - self.olds[first][self.account]
        rows = old.rows[entry], new.rows[self.news[j]]
        lively = batch.movement.lively[accounts.level][self.account]
        offset_m = new.xy_m[self.news[j]] - old.xy_m[entry]
        offset_m -= lively * (scene.onward_m[rows[0]] + scene.onward_m[rows[1]])
        metres = np.abs(offset_m - shift_m[self.account])
        pace = np.where(lively, np.sqrt(scene.pace[rows[0]] * scene.pace[rows[1]]), 1)
        step_m = own_m[self.account] * pace
        resting = lively * np.minimum(scene.resting[rows[0]], scene.resting[rows[1]])
        moving = (1 - resting) * step_density(metres, step_m)
        there = moving + resting * step_density(
            np.abs(scene.xy_m[rows[1]] - scene.xy_m[rows[0]]), scene.error_m[rows[1]]
        )
        odds = there / scene.density[rows[1]] * np.exp(scene.likeness(*rows)) / (left[i] * came[j])
        strongest = np.zeros(len(came))
        np.maximum.at(strongest, j, odds)
        kept = odds > _FAINT * np.clip(strongest, 0.1, 1e3)[j]
        i, j, odds, self.account = (one[kept] for one in (i, j, odds, self.account))
        pull = (moving / there * step_weight(metres, step_m))[kept]
        self.found: Marginals = marginals(i, j, odds, (len(left), len(came)), rounds)

        log_z = self.found.log_evidence(self.of_old, self.of_new, count).clip(1e-9)
        self.some = -np.expm1(-log_z)
        self.p = (self.found.probability / self.some[self.account]).clip(0, 1)
        """Given that the account has any match."""
        pull *= self.p
        free = accounts.common_m > 0
        common_m = np.where(free, accounts.common_m, 1)
        self.variance = free / (np.bincount(self.account, pull, count) + 1 / common_m**2)
        offsets = pull * offset_m[kept]
        self.shift_m = self.variance * sums(self.account, offsets, count)
        # A free shift has a price: its prior, and how narrowly it had to fall (Laplace).
        price = 2 * np.pi * self.variance * step_density(np.abs(shift_m), common_m)
        self.support = (
            np.log(np.where(free, (1 - _INDEPENDENT) * price, _INDEPENDENT))
            + np.log(scene.rarity * batch.movement.prior[accounts.level] * self.some)
            + np.bincount(self.of_old, np.log(left), count)
            + np.bincount(self.of_new, _strangers(came), count)
            + log_z
        )


def _strangers(came: Array) -> Array:
    """Their log likelihood as a Poisson process, of which each animal stands for one expected."""
    return np.log(came) - np.minimum(came, 1)


class _Batch:
    def __init__(self, scene: Scene, meetings: Sequence[Meeting], movement: Movement) -> None:
        self.scene, self.movement, self.count = scene, movement, len(meetings)
        olds, news = [one.old for one in meetings], [one.new for one in meetings]
        then, now = (scene.ground[[rows[0] for rows in side]] for side in (olds, news))
        middle_m = np.array([scene.xy_m[rows].mean() for rows in news])

        def expected_m(xy_m: Array, meeting: Array) -> Array:
            return movement.expected_m[meeting] + movement.turn[meeting] * (
                xy_m - middle_m[meeting]
            )

        self.old = _Side(scene, olds, now, np.array([one.whole for one in meetings]), 1, expected_m)
        self.new = _Side(scene, news, then, np.ones(self.count, bool), -1, expected_m)
        self.tree = KDTree(as_points(self.old.xy_m, self.old.meeting))
        self.candidates = min(scene.candidates, self.old.counts.max())

    def _accounts(self) -> _Accounts:
        reach_m = REACH * np.hypot(self.movement.own_m, self.movement.common_m).max(1)
        asking = KDTree(as_points(self.new.xy_m, self.new.meeting))
        near = asking.sparse_distance_matrix(self.tree, reach_m.max(), output_type="ndarray")
        near = near[np.argsort(self.new.meeting[near["i"]], kind="stable")]
        j, i = near["i"], near["j"]
        offset_m, meeting = self.new.xy_m[j] - self.old.xy_m[i], self.new.meeting[j]
        metres, everyone, parts = np.abs(offset_m), np.arange(self.count), []
        for level, (own_m, common_m) in enumerate(
            zip(self.movement.own_m.T, self.movement.common_m.T, strict=True)
        ):
            both_m = np.hypot(own_m, common_m)
            within = metres < REACH * both_m[meeting]
            shift_m, whose = likely_shifts(
                offset_m[within], meeting[within], own_m, common_m, self.scene.shifts
            )
            whose, shift_m = np.append(whose, everyone), np.append(shift_m, 0 * own_m)
            parts.append(
                (whose, np.full(len(whose), level), shift_m, own_m[whose], common_m[whose])
            )
            parts.append((everyone, np.full(self.count, level), 0j * own_m, both_m, 0 * own_m))
        return _Accounts(*map(np.concatenate, zip(*parts, strict=True)))

    def _nothing_shared(self) -> Array:
        """Its support, as (meeting, level): the whole group may have moved out of view."""
        own_m, common_m = self.movement.own_m, self.movement.common_m
        meeting, level, step = np.indices((*own_m.shape, len(_SPIRAL))).reshape(3, -1)
        shift_m, spread_m = common_m[meeting, level] * _SPIRAL[step], own_m[meeting, level]
        support = np.zeros(len(meeting))
        for side, way, weigh in ((self.old, 1, np.log), (self.new, -1, _strangers)):
            copy, entries = side.of(meeting)
            alone = side.alone(entries, spread_m[copy], way * shift_m[copy])
            support += np.bincount(copy, weigh(alone), len(meeting))
        support = np.logaddexp.reduce(support.reshape(*own_m.shape, -1), 2)
        return support + np.log(self.movement.prior / len(_SPIRAL))

    def _promising(self, accounts: _Accounts, trial: _Trial) -> _Accounts:
        """Moved to their best shifts, without the hopeless, and one of any that came together."""
        best = np.full(self.count, -np.inf)
        np.maximum.at(best, accounts.meeting, trial.support)
        slack = _HOPELESS + 0.15 * self.new.counts
        rows = np.flatnonzero(trial.support > (best - slack)[accounts.meeting])
        kind = (accounts.meeting * 100 + accounts.level) * 2 + (accounts.common_m > 0)
        rows = rows[np.lexsort((-trial.support[rows], kind[rows]))]
        again = np.zeros(len(rows), bool)
        for back in range(1, self.scene.shifts + 1):
            ours, better = rows[back:], rows[:-back]
            near = np.abs(trial.shift_m[ours] - trial.shift_m[better]) < accounts.own_m[ours]
            again[back:] |= near & (kind[ours] == kind[better])
        return replace(accounts, shift_m=trial.shift_m)[np.sort(rows[~again])]

    def registered(self) -> Registered:
        accounts, count = self._accounts(), self.count
        accounts = self._promising(accounts, _Trial(self, accounts, 3))
        accounts = self._promising(accounts, _Trial(self, accounts, 6))
        trial, none, meeting = _Trial(self, accounts, 25), self._nothing_shared(), accounts.meeting
        total = np.logaddexp.reduce(none, 1)
        np.logaddexp.at(total, meeting, trial.support)
        chance, levels = np.exp(trial.support - total[meeting]), np.exp(none - total[:, None])
        nothing = levels.sum(1)
        variance = (levels * self.movement.common_m**2).sum(1)
        np.add.at(levels, (meeting, accounts.level), chance)

        def alone(side: _Side, entries: Array, account: Array, own: Array) -> Array:
            given = (1 - (1 - own) / trial.some[account]).clip(0)
            mixed = np.bincount(entries, chance[account] * given, len(side.rows))
            return np.maximum(mixed + nothing[side.meeting], _LEAST_ALONE)

        found = trial.found
        left = alone(self.old, trial.olds, trial.of_old, found.old_alone)
        came = alone(self.new, trial.news, trial.of_new, found.new_alone)
        keys = trial.olds[found.old] * len(came) + trial.news[found.new]
        keys, pair = np.unique(keys, return_inverse=True)
        i, j = np.divmod(keys, len(came))
        p = np.bincount(pair, chance[trial.account] * trial.p, len(keys)).clip(0, 1)
        # The odds for which belief propagation would give these probabilities.
        rivals = np.maximum(left + np.bincount(i, p, len(left)) - 1, 0)[i]
        odds = p * np.maximum(1 - p, np.maximum(np.maximum(left[i], came[j]), rivals))
        odds /= left[i] * came[j]

        spread_m = (levels * np.hypot(self.movement.own_m, self.movement.common_m)).sum(1)
        for side, entries in ((self.old, i), (self.new, j)):
            odds *= side.alone(entries, spread_m[side.meeting[entries]], 0j * entries)
        shift_m = sums(meeting, chance * trial.shift_m, count)
        within = np.where(accounts.common_m > 0, trial.variance, accounts.own_m**2)
        apart = np.abs(trial.shift_m - shift_m[meeting]) ** 2 / 2
        variance += np.bincount(meeting, chance * (within + apart), count)
        matches = np.bincount(trial.account, trial.p, len(meeting))
        mean, square = (np.bincount(meeting, chance * matches**n, count) for n in (1, 2))
        pairs = self.old.rows[i], self.new.rows[j], self.old.meeting[i], p, odds
        kept = (one[p > _NEGLIGIBLE] for one in pairs)
        shift_m += self.movement.expected_m
        each = levels, total, shift_m, variance, (square - mean**2).clip(0)
        return Registered(*(*kept, *each))


def register(
    scene: Scene, meetings: Sequence[Meeting], movement: Movement, done: Callable[[float], None]
) -> Registered:
    """`done` is told the share of the work that is finished."""
    none, nothing = np.empty(0, int), np.empty(0)
    parts = [Registered(none, none, none, nothing, nothing, movement.own_m[:0], *[nothing] * 4)]
    batches, workers = list(_batches(meetings)), min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(batches), 4 * workers):
            few = batches[start : start + 4 * workers]
            # They are set up on this thread, since prepared geometries cannot be shared.
            made = (_Batch(scene, meetings[some], movement[some]) for some in few)
            for some, part in zip(few, pool.map(_Batch.registered, made), strict=True):
                parts.append(replace(part, meeting=part.meeting + some.start))
                done(some.stop / len(meetings))
    names = [one.name for one in fields(Registered)]
    return Registered(*(np.concatenate([getattr(one, name) for one in parts]) for name in names))


def _batches(meetings: Sequence[Meeting]) -> Iterator[slice]:
    work = (
        np.cumsum([(min(len(one.old), 100) + 30) * len(one.new) for one in meetings])
        // _PAIRS_AT_ONCE
    )
    starts = np.flatnonzero(np.diff(work, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(meetings)])
