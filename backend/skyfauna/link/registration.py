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

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.accounts import Accounts, Side, Sides, Trial, strangers
from skyfauna.link.meetings import Meeting
from skyfauna.link.motion import as_points, sums, typical_steps
from skyfauna.link.scene import Movement, Scene
from skyfauna.link.voting import likely_shifts

REACH = 4.5  # scales of the common shift
_HOPELESS, _PAIRS_AT_ONCE = 5, 60_000
_LEAST_ALONE, _NEGLIGIBLE = 1e-7, 1e-6
_MOST_THREADS = 4
_SPIRAL = typical_steps(16)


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


class _Batch(Sides):
    def _accounts(self) -> Accounts:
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
        return Accounts(*map(np.concatenate, zip(*parts, strict=True)))

    def _nothing_shared(self) -> Array:
        """Its support, as (meeting, level): the whole group may have moved out of view."""
        own_m, common_m = self.movement.own_m, self.movement.common_m
        meeting, level, step = np.indices((*own_m.shape, len(_SPIRAL))).reshape(3, -1)
        shift_m, spread_m = common_m[meeting, level] * _SPIRAL[step], own_m[meeting, level]
        support = np.zeros(len(meeting))
        for side, way, weigh in ((self.old, 1, np.log), (self.new, -1, strangers)):
            copy, entries = side.of(meeting)
            alone = side.alone(entries, spread_m[copy], way * shift_m[copy])
            support += np.bincount(copy, weigh(alone), len(meeting))
        support = np.logaddexp.reduce(support.reshape(*own_m.shape, -1), 2)
        return support + np.log(self.movement.prior / len(_SPIRAL))

    def _promising(self, accounts: Accounts, trial: Trial) -> Accounts:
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
        accounts = self._promising(accounts, Trial(self, accounts, 3))
        accounts = self._promising(accounts, Trial(self, accounts, 6))
        trial, none, meeting = Trial(self, accounts, 25), self._nothing_shared(), accounts.meeting
        total = np.logaddexp.reduce(none, 1)
        np.logaddexp.at(total, meeting, trial.support)
        chance, levels = np.exp(trial.support - total[meeting]), np.exp(none - total[:, None])
        nothing = levels.sum(1)
        variance = (levels * self.movement.common_m**2).sum(1)
        np.add.at(levels, (meeting, accounts.level), chance)

        def alone(side: Side, entries: Array, account: Array, own: Array) -> Array:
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
