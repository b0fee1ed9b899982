"""One account of a meeting is a shift and a level of activity. A trial weighs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.absence import Exposure
from skyfauna.link.marginals import Marginals, marginals
from skyfauna.link.meetings import Meeting, spread_out
from skyfauna.link.motion import as_points, step_density, step_weight, sums
from skyfauna.link.scene import Movement, Scene

_GATE, _INDEPENDENT, _FAINT = 10, 0.01, 1e-4


@dataclass(frozen=True)
class Accounts:
    meeting: Array
    level: Array
    shift_m: Array
    own_m: Array
    common_m: Array
    """Zero where the animals move independently."""

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))


class Side:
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


class Sides:
    """The old and the new animals of many meetings."""

    def __init__(self, scene: Scene, meetings: Sequence[Meeting], movement: Movement) -> None:
        self.scene, self.movement, self.count = scene, movement, len(meetings)
        olds, news = [one.old for one in meetings], [one.new for one in meetings]
        then, now = (scene.ground[[rows[0] for rows in side]] for side in (olds, news))
        middle_m = np.array([scene.xy_m[rows].mean() for rows in news])

        def expected_m(xy_m: Array, meeting: Array) -> Array:
            return movement.expected_m[meeting] + movement.turn[meeting] * (
                xy_m - middle_m[meeting]
            )

        self.old = Side(scene, olds, now, np.array([one.whole for one in meetings]), 1, expected_m)
        self.new = Side(scene, news, then, np.ones(self.count, bool), -1, expected_m)
        self.tree = KDTree(as_points(self.old.xy_m, self.old.meeting))
        self.candidates = min(scene.candidates, self.old.counts.max())


class Trial:
    """The matchings under some accounts."""

    def __init__(self, batch: Sides, accounts: Accounts, rounds: int) -> None:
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
            + np.bincount(self.of_new, strangers(came), count)
            + log_z
        )


def strangers(came: Array) -> Array:
    """Their log likelihood as a Poisson process, of which each animal stands for one expected."""
    return np.log(came) - np.minimum(came, 1)
