"""The search for how a group moved between two views, and the odds that gives each pair of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.groups import as_points
from skyfauna.link.likelihood import FAINT, Batch, Hypotheses, Likelihood, Side, strangers
from skyfauna.link.motion import squared, typical_steps
from skyfauna.link.view_pairs import Levels, Movement, Scene, ViewPair

REACH = 4.5  # scales of the shift, within which one is looked for; a guess
_SEED = 64  # animals on which a crowd is fitted first; a guess
_GROWTH = 3  # times more animals in each later fit; a guess
# A packed crowd nearly fits itself one row further on, so more of it votes, at several turns.
# This block was tuned on the simulated colonies of benchmarks/linking.py.
_CROWD = 12  # animals, above which a packed group is such a crowd
_VOTERS = 160  # animals of it that vote
_FEW_TURNS = 1.4 * np.array([0, -1, 1])  # standard deviations of the compass; tried first
_TURNS = 0.9 * np.array(sorted(range(-4, 5), key=abs))  # tried where those do not fit; to 8°
_WIDE_TURNS = 0.9 * np.array(sorted(range(-16, 17), key=abs))  # and where these do not; to 33°
_MOST_RETRIED = 100  # view pairs that get the wide turns, to bound the time
_CLOSE = 1.7  # scales of the usual step, within which most true links lie
_WELL_INSIDE = 0.85  # chance of being on the other view's ground, for a row to test the fit
_MISFIT = 0.65  # a fit is tried again with fewer close links than this share of the usual
_LEAST_USUAL = 0.5  # close links per animal that are taken as usual, at least

_ARM_M = 6  # two turns are alike if they agree this far from the pivot; a guess
_HOPELESS = 4  # log evidence behind the best hypothesis at which one is dropped; a guess
_SLACK = 0.2  # added to that per animal; a guess
_SAMPLE = 2000  # rows from which a survey's levels are learnt; a guess
_RARE_LEVEL = 0.4  # of an equal share of the prior; a large survey drops rarer levels; a guess
_SHIFTS = 3  # winners of each vote; a guess
_CELL = 2.4  # width of a vote's cells, in steps; a guess
_APART = 2.5  # least gap between its winners, in steps; a guess
_PRIMES = 73_856_093, 19_349_663, 83_492_791  # the spatial hash of Teschner and others (2003)
_LEAST_ALONE = 1e-7  # chance of having no partner, so that odds stay finite
_PAIRS_AT_ONCE = 60_000  # pairs of rows per batch, to bound the memory
_SPIRAL = typical_steps(12)  # shifts over which "no animal in common" is averaged


@dataclass(frozen=True)
class Pairs:
    """Candidate pairs of rows, and three arrays about the view pairs that they come from."""

    view_pair: Array
    old: Array
    new: Array
    probability: Array
    """That the two rows are one animal, within their own view pair."""
    odds: Array
    """Aclosest both rows having no partner there, as would give that probability."""
    doubt: Array
    """The variance of its view pair's number of matches between hypotheses, per match."""
    levels: Array
    """(view pair, level): the posterior."""
    crowd: Array
    """Per view pair: the animals that both views surely show; 0 unless a packed crowd."""
    close: Array
    """Per view pair: its links with a step that is no longer than usual."""

    def with_redone(self, some: Array, aclose: "Pairs") -> "Pairs":
        """With new results for some of the view pairs."""
        levels, close, kept = self.levels.copy(), self.close.copy(), ~np.isin(self.view_pair, some)
        levels[some], close[some] = aclose.levels, aclose.close
        aclose = replace(aclose, view_pair=some[aclose.view_pair])
        names = "view_pair", "old", "new", "probability", "odds", "doubt"
        pairs = {one: np.append(getattr(self, one)[kept], getattr(aclose, one)) for one in names}
        return replace(self, levels=levels, close=close, **pairs)

    def misfits(self, share: float = _MISFIT) -> Array:
        """The packed crowds with less than this share of the usual close links, the worst first."""
        crowds = np.flatnonzero(self.crowd > _CROWD)
        close = self.close[crowds] / self.crowd[crowds]
        usual = max(np.quantile(close, 0.75) if len(close) else 0, _LEAST_USUAL)
        return crowds[np.argsort(close)[: (close < share * usual).sum()]]


def weighed(
    scene: Scene,
    view_pairs: Sequence[ViewPair],
    movement: Movement,
    levels: Levels,
    done: Callable[[float], None],
) -> Pairs:
    """Crowds that fit badly are tried again at more turns. `done` is told the share finished."""
    found = _in_batches(scene, view_pairs, movement, levels, _FEW_TURNS, done)
    for turns, most in ((_TURNS, None), (_WIDE_TURNS, _MOST_RETRIED)):
        poor = found.misfits()[:most]
        aclose = _in_batches(scene, [view_pairs[n] for n in poor], movement[poor], levels, turns)
        found = found.with_redone(poor, aclose)
    return found


def _in_batches(
    scene: Scene,
    view_pairs: Sequence[ViewPair],
    movement: Movement,
    levels: Levels,
    turns: Array,
    done: Callable[[float], None] = lambda _: None,
) -> Pairs:
    none, nothing, table = np.empty(0, int), np.empty(0), np.empty((0, len(levels.own)))
    parts = [Pairs(none, none, none, nothing, nothing, nothing, table, nothing, nothing)]
    work = np.cumsum([(min(len(one.old), 100) + 30) * len(one.new) for one in view_pairs])
    starts = np.flatnonzero(np.diff(work // _PAIRS_AT_ONCE, prepend=-1)).tolist()
    for some in map(slice, starts, [*starts[1:], len(view_pairs)]):
        found = _mixed(Batch(scene, view_pairs[some], movement[some], levels), turns)
        parts.append(replace(found, view_pair=found.view_pair + some.start))
        done(some.stop / len(view_pairs))
    return Pairs(*(np.concatenate([getattr(one, f.name) for one in parts]) for f in fields(Pairs)))


def sampled(
    scene: Scene, view_pairs: Sequence[ViewPair], movement: Movement, levels: Levels
) -> tuple[Levels, Pairs, Sequence[ViewPair]]:
    """The levels as learnt from a sample of the view pairs; its pairs; and the sample."""
    rows = sum(len(one.new) for one in view_pairs)
    step = max(min(rows // _SAMPLE, len(view_pairs) // 4), 1)
    found = _in_batches(scene, view_pairs[::step], movement[::step], levels, _TURNS)
    prior = levels.learnt(found.levels)
    needed = prior >= (step > 1) * _RARE_LEVEL / min(len(prior), 6)
    return replace(levels, prior=prior)[needed | (prior == prior.max())], found, view_pairs[::step]


def _packed(batch: Batch) -> Array:
    """(view pair, level): whether it is a crowd whose animals lie still, in photos not aligned."""
    still = batch.step_m < np.minimum(batch.common_m / 3, batch.scene.spacing.radius_m)
    return still & (batch.new.counts > _CROWD)[:, None]


def _starts(batch: Batch, turns: Array) -> Hypotheses:
    """At each level, the expected shift, and those that most pairs vote for."""
    new, everyone, parts = batch.new, np.arange(batch.count), []
    packed, likeliest = _packed(batch), batch.levels.prior.argmax()
    seeds = new.of(everyone, np.where(packed.any(1), _VOTERS, _SEED))[1]
    reach_m = REACH * np.hypot(batch.step_m, batch.common_m)
    asking = KDTree(as_points(new.xy_m[seeds], new.view_pair[seeds]))
    near = asking.sparse_distance_matrix(batch.tree, reach_m.max(), output_type="ndarray")
    near = near[np.argsort(near["i"], kind="stable")]
    xy_m, view_pair = new.xy_m[seeds[near["i"]]], new.view_pair[seeds[near["i"]]]
    offset_m, arm_m = xy_m - batch.old.xy_m[near["j"]], xy_m - new.pivot_m[view_pair]
    for level, (step_m, common_m) in enumerate(zip(batch.step_m.T, batch.common_m.T, strict=True)):
        parts.append((everyone, 0 * everyone + level, batch.mean_m[:, level], 0j * everyone))
        rows = np.flatnonzero(near["v"] < reach_m[view_pair, level])
        # A compass error of two degrees blurs the shape of a crowd that lies close.
        angles = turns[: None if level == likeliest else len(_TURNS)][:, None] * batch.turn
        for turn in 1 - np.exp(-1j * angles):
            if len(rows):
                ballots = offset_m[rows] - turn[view_pair[rows]] * arm_m[rows], view_pair[rows]
                shift_m, whose = _winners(*ballots, step_m, common_m)
                parts.append((whose, 0 * whose + level, shift_m, turn[whose]))
                rows = rows[packed[view_pair[rows], level]]
    starts = Hypotheses(*map(np.concatenate, zip(*parts, strict=True)))
    return _distinct(batch, starts, -np.arange(len(starts.view_pair)))


def _winners(
    offset_m: Array, view_pair: Array, step_m: Array, common_m: Array
) -> tuple[Array, ...]:
    """Each view pair's commonest offsets, and their view pairs, which are in order."""
    x, y = (part / (_CELL * step_m)[view_pair] for part in (offset_m.real, offset_m.imag))
    table, votes = 1 << int(2 * len(x)).bit_length(), np.zeros(len(x))
    columns, rows = (
        [np.floor(axis + half).astype(np.int64) * prime for half in (0, 0.5)]
        for axis, prime in zip((x, y), _PRIMES, strict=False)
    )
    for key in ((a + b + view_pair * _PRIMES[2]) & (table - 1) for a in columns for b in rows):
        votes += np.bincount(key)[key]
    merit = votes / 4 - np.log1p(squared(offset_m) / (common_m**2 + step_m**2)[view_pair]) / 2
    starts = np.flatnonzero(first := np.diff(view_pair, prepend=-1) > 0)
    run, chosen = first.cumsum() - 1, []
    for _ in range(_SHIFTS):
        tops = np.flatnonzero(merit == np.maximum.reduceat(merit, starts)[run])
        best = tops[np.diff(run[tops], prepend=-1) > 0]
        chosen.append(best[np.isfinite(merit[best])])
        merit[
            squared(offset_m - offset_m[best][run]) < ((_APART * step_m) ** 2)[view_pair]
        ] = -np.inf
    best = np.concatenate(chosen)
    return offset_m[best], view_pair[best]


def _distinct(batch: Batch, found: Hypotheses, merit: Array) -> Hypotheses:
    """Of hypotheses that have converged on one another, only the best."""
    found = found[np.lexsort((-merit, found.level, found.view_pair))]
    kind, aclose = found.view_pair * 100 + found.level, np.zeros(len(merit), bool)
    step_m = batch.step_m[found.view_pair, found.level]
    for back in range(1, np.unique_counts(kind).counts.max()):
        near = np.abs(found.shift_m[back:] - found.shift_m[:-back]) < step_m[back:]
        near &= np.abs(found.turn[back:] - found.turn[:-back]) * _ARM_M < step_m[back:]
        aclose[back:] |= near & (kind[back:] == kind[:-back])
    return found[~aclose]


def _fitted(batch: Batch, turns: Array) -> Likelihood:
    """Each hypothesis moves to its best shift, and the hopeless are dropped on the way."""
    found, sizes, largest = _starts(batch, turns), [_SEED], batch.new.counts.max()
    while sizes[-1] < largest:
        sizes.append(_SEED * _GROWTH ** (len(sizes) - 1))
    sizes += sizes[-1:] * (len(sizes) > 1)
    for n, most in enumerate(sizes):
        fit, best = Likelihood(batch, found, most, 3 + n, not n), np.full(batch.count, -np.inf)
        np.maximum.at(best, found.view_pair, fit.support)
        slack = _HOPELESS + _SLACK * batch.new.counts.clip(max=most)
        kept = fit.support > (best - slack)[found.view_pair]
        found = _distinct(batch, fit.refitted[kept], fit.support[kept])
    return Likelihood(batch, found, largest, 12, False)


def _nothing_shared(batch: Batch) -> Array:
    """The log evidence for no animal in common, as (view pair, level)."""
    view_pair, level, step = np.indices((*batch.step_m.shape, len(_SPIRAL))).reshape(3, -1)
    shift_m = batch.mean_m[view_pair, level] + batch.common_m[view_pair, level] * _SPIRAL[step]
    support, spread_m = np.zeros(len(view_pair)), batch.spread_m[view_pair, level]
    for side, way, weigh in ((batch.old, 1, np.log), (batch.new, -1, strangers)):
        copy, entries = side.of(view_pair)
        support += np.bincount(
            copy, weigh(side.alone(entries, spread_m[copy], way * shift_m[copy]))
        )
    support = np.logaddexp.reduce(support.reshape(*batch.step_m.shape, -1), 2)
    return support + np.log(batch.levels.prior / len(_SPIRAL) / batch.movement.rarity[:, None])


def _mixed(batch: Batch, turns: Array) -> Pairs:
    fit, none = _fitted(batch, turns), _nothing_shared(batch)
    fit.apply_cohesion()
    view_pair, found = fit.refitted.view_pair, fit.found
    total = np.logaddexp.reduce(none, 1)
    np.logaddexp.at(total, view_pair, fit.support)
    chance, levels = np.exp(fit.support - total[view_pair]), np.exp(none - total[:, None])
    nothing = levels.sum(1)
    np.add.at(levels, (view_pair, fit.refitted.level), chance)

    def alone(side: Side, entries: Array, copy: Array, own: Array) -> Array:
        given = (1 - (1 - own) / fit.some[copy]).clip(0)
        mixed = np.bincount(entries, chance[copy] * given, len(side.rows))
        return np.maximum(mixed + nothing[side.view_pair], _LEAST_ALONE)

    left = alone(batch.old, fit.olds, fit.of_old, found.old_alone)
    came = alone(batch.new, fit.news, fit.of_new, found.new_alone)
    keys = fit.olds[found.old] * len(came) + fit.news[found.new]
    keys, pair = np.unique(keys, return_inverse=True)
    (i, j), share = np.divmod(keys, len(came)), chance[fit.whose] * fit.p
    p = np.bincount(pair, share, len(keys)).clip(1e-30, 1)
    # The odds for which belief propagation would give these probabilities.
    rivals = np.maximum(left + np.bincount(i, p, len(left)) - 1, 0)[i]
    odds = np.maximum.reduce([1 - p, left[i], came[j], rivals]) / (left[i] * came[j])
    odds *= np.bincount(pair, share * batch.scene.spacing(fit.square_m2, fit.scale_m2), len(keys))
    # Beside a part of a crowd, an old row's absence was not weighed, so it is not taken out.
    old, new, spread_m = batch.old, batch.new, batch.movement.error_m[batch.old.view_pair]
    odds /= np.where(old.matters, 1, old.exposure.unseen(spread_m))[i]

    matches = np.bincount(fit.whose, fit.p, len(view_pair))
    mean, square = (np.bincount(view_pair, chance * matches**n) for n in (1, 2))
    doubt = ((square - mean**2).clip(0) / mean.clip(1e-6))[batch.old.view_pair[i]]
    pairs = old.view_pair[i], old.rows[i], new.rows[j], p, odds, doubt
    inside = new.exposure.inside(batch.movement.error_m[new.view_pair]) > _WELL_INSIDE
    crowd = np.bincount(new.view_pair, inside * (1 - new.exposure.missed))
    crowd *= _packed(batch)[:, likeliest := batch.levels.prior.argmax()]
    whose = view_pair[fit.whose]
    near = fit.square_m2 < (_CLOSE * batch.step_m[whose, likeliest]) ** 2
    close = np.bincount(whose, share * near * inside[fit.news[found.new]], batch.count)
    return Pairs(*(*(one[p > FAINT / 100] for one in pairs), levels, crowd, close))
