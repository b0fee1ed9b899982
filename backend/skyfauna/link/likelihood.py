"""The likelihood of hypotheses about a group: its level of activity, its shift and its turn.

Under a hypothesis, a match competes with one animal leaving unseen and another arriving unseen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.groups import Rows, as_points, runs, sums
from skyfauna.link.marginals import marginals
from skyfauna.link.motion import TURN, squared, step_density, step_weight, turn_variance
from skyfauna.link.view_pairs import Levels, Movement, Scene, ViewPair

FAINT = 1e-3  # a pair with odds below this share of its best rival's is dropped; a guess
_EDGE = 0.4  # error of a ground's edge once the shift is known, as a share of the shift's; a guess
_DEEP_M = 3.0  # scale of the depth inside the other view at which rows set the pivot; a guess


@dataclass(frozen=True)
class Hypotheses(Rows):
    view_pair: Array
    level: Array
    shift_m: Array
    turn: Array
    """How the shift changes with each metre from the view pair's pivot."""


class Side:
    """The old or the new rows of each view pair, end to end, nearest to its pivot first."""

    def __init__(
        self, scene: Scene, rows: Sequence[Array], other: Array, onward_s: Array, matters: Array
    ) -> None:
        self.counts, joined = np.array([*map(len, rows)]), np.concatenate(rows)
        self.starts = self.counts.cumsum() - self.counts
        self.view_pair = view_pair = np.repeat(np.arange(len(rows)), self.counts)
        xy_m = scene.xy_m[joined] + scene.velocity_m_s[joined] * onward_s[view_pair]
        exposure = scene.grounds.exposure(xy_m, other[view_pair])
        deep = exposure.inside(_DEEP_M) ** 8 + 1e-12
        self.pivot_m = sums(view_pair, deep * xy_m) / np.bincount(view_pair, deep)
        """Where the two views overlap most surely."""
        order = np.lexsort((squared(xy_m - self.pivot_m[view_pair]), view_pair))
        self.rows, self.xy_m, self.exposure = joined[order], xy_m[order], exposure[order]
        self._false, self.matters = scene.false[self.rows], matters[view_pair]

    def of(self, view_pairs: Array, most: Array | int = 2**31) -> tuple[Array, Array]:
        """These view pairs' entries, end to end: the place in `view_pairs` of each, and itself."""
        return runs(self.starts[view_pairs], self.counts[view_pairs].clip(max=most))

    def alone(self, entries: Array, spread_m: Array, shift_m: Array) -> Array:
        """The weight of having no partner: the row went unseen, or is false."""
        unseen = self.exposure[entries].unseen(spread_m, shift_m) + self._false[entries]
        return np.where(self.matters[entries], unseen, 1)


class Batch:
    """Many view pairs, which are solved at once. Its scales are by (view pair, level)."""

    def __init__(
        self, scene: Scene, view_pairs: Sequence[ViewPair], movement: Movement, levels: Levels
    ) -> None:
        self.scene, self.movement, self.levels, self.count = (
            scene,
            movement,
            levels,
            len(view_pairs),
        )
        olds, news = [one.old for one in view_pairs], [one.new for one in view_pairs]
        then, now = (scene.ground[[rows[0] for rows in side]] for side in (olds, news))
        whole = np.array([one.whole for one in view_pairs])
        self.old = Side(scene, olds, now, movement.onward_s, whole)
        self.new = Side(scene, news, then, -movement.onward_s, whole | True)
        self.tree = KDTree(as_points(self.old.xy_m, self.old.view_pair))
        moved_m, error_m = movement.moved_m[:, None], movement.error_m[:, None]
        self.common_m = np.hypot(error_m, moved_m * levels.drift)
        self.step_m = np.hypot(levels.box_m, moved_m * levels.own)
        self.spread_m = np.hypot(self.step_m, _EDGE * error_m)
        self.mean_m = movement.travel_m[:, None] * levels.travel
        self.turn = TURN * movement.error_m.clip(0.02, 1)


def strangers(came: Array) -> Array:
    """The log likelihood of new arrivals as a Poisson process, with each row as one expected."""
    return np.log(came) - np.minimum(came, 1)


class Likelihood:
    """The matchings of each view pair's first `most` new rows under some hypotheses."""

    def __init__(
        self, batch: Batch, tried: Hypotheses, most: int, rounds: int, rough: bool
    ) -> None:
        """If `rough`, the turn has not been fitted yet."""
        scene, old, new, levels = batch.scene, batch.old, batch.new, batch.levels
        view_pair, level, count = tried.view_pair, tried.level, len(tried.view_pair)
        (of_old, olds), (of_new, news) = old.of(view_pair), new.of(view_pair, most)
        self.of_old, self.olds, self.of_new, self.news = of_old, olds, of_new, news
        arm_m, usual2 = new.xy_m[news] - new.pivot_m[view_pair][of_new], batch.turn[view_pair] ** 2
        turn2 = turn_variance(tried.turn, usual2)
        moved_m = tried.shift_m[of_new] + tried.turn[of_new] * arm_m
        spread_m = batch.spread_m[view_pair, level]
        came = new.alone(news, spread_m[of_new], -moved_m)
        left = old.alone(olds, spread_m[of_old], tried.shift_m[of_old])
        left[(new.counts[view_pair] > most)[of_old]] = 1

        ranks = range(1, min(scene.candidates, old.counts.max()) + 1)
        places = as_points(new.xy_m[news] - moved_m, new.view_pair[news])
        metres, entry = batch.tree.query(places, ranks, distance_upper_bound=1e7)
        j, rank = np.nonzero(np.isfinite(metres))
        entry, whose, square_m2 = entry[j, rank], of_new[j], metres[j, rank] ** 2
        i = entry + (np.searchsorted(of_old, np.arange(count)) - old.starts[view_pair])[whose]
        then, now, step_m2 = old.rows[olds], new.rows[news], batch.step_m[view_pair, level] ** 2
        scale_m2 = (step_m2[of_new] + rough * squared(arm_m) * usual2[of_new] / 4)[j]
        odds = step_density(square_m2, scale_m2, levels.freedom[level][whose])
        odds /= (left * scene.density[then] ** 0.5)[i] * (came * scene.density[now] ** 0.5)[j]
        odds *= np.exp(scene.likeness(then[i], now[j]))
        odds *= scene.compactness[now][j]
        strongest = np.zeros(len(came))
        np.maximum.at(strongest, j, odds)
        kept = np.flatnonzero(odds > FAINT * np.clip(strongest, 0.01, 1e2)[j])
        i, j, whose, self.square_m2, self.scale_m2 = (
            one[kept] for one in (i, j, whose, square_m2, scale_m2)
        )
        self.whose, self._count, self._rounds = whose, count, rounds
        self._cohesion = np.where(
            levels.own[level][of_new], scene.cohesion[now] / scene.compactness[now], 1
        )[j]
        log_z = self._match(i, j, odds[kept], None)

        # Least squares for the shift and the turn, each with its prior.
        common_m2, mean_m = batch.common_m[view_pair, level] ** 2, batch.mean_m[view_pair, level]
        shift = squared(tried.shift_m - mean_m), common_m2
        pull = self.p * step_weight(self.square_m2, self.scale_m2, levels.freedom[level][whose])
        weight = np.bincount(j, pull, len(news))
        offset_m = weight * new.xy_m[news] - sums(j, pull * old.xy_m[olds][i], len(news))
        aa, ab = np.bincount(of_new, weight) + step_weight(*shift), sums(of_new, weight * arm_m)
        bb = np.bincount(of_new, weight * squared(arm_m)) + 1 / turn2
        ay = sums(of_new, offset_m) + step_weight(*shift) * mean_m
        turn = (aa * sums(of_new, arm_m.conj() * offset_m) - ab.conj() * ay) / (
            aa * bb - squared(ab)
        )
        self.refitted = replace(tried, shift_m=(ay - ab * turn) / aa, turn=turn)
        # Laplace's method integrates over the shift and the turn.
        sureness = np.bincount(j, self.p / self.scale_m2, len(news))
        variance = 1 / (np.bincount(of_new, sureness) + 1 / common_m2)
        spin = np.bincount(of_new, sureness * squared(arm_m - (ab / aa)[of_new]))
        occam = 2 * np.pi * variance * step_density(*shift) / (1 + spin * turn2)
        self.support = np.log(occam * levels.prior[level] * self.some) + log_z
        self.support -= squared(tried.turn) / (2 * turn2)
        self.support += np.bincount(of_old, np.log(left)) + np.bincount(of_new, strangers(came))

    def _match(self, i: Array, j: Array, odds: Array, start: Array | None) -> Array:
        self.found = marginals(i, j, odds, (len(self.olds), len(self.news)), self._rounds, start)
        log_z = self.found.log_evidence(self.of_old, self.of_new, self._count).clip(1e-9)
        self.some = -np.expm1(-log_z)
        self.p = (self.found.probability / self.some[self.whose]).clip(0, 1)
        """Given that the hypothesis has any match."""
        return log_z

    def apply_cohesion(self) -> None:
        """The matchings again, with the rest of the cohesion, which favours no hypothesis."""
        if (self._cohesion > 1).any():
            found = self.found
            self._match(found.old, found.new, found.odds * self._cohesion, found.messages)
