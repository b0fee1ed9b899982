"""The search for each meeting's hypotheses, and their mixture, which gives each pair its odds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.link.groups import as_points
from skyfauna.link.likelihood import FAINT, Batch, Hypotheses, Side, Trial, strangers
from skyfauna.link.motion import squared, typical_steps
from skyfauna.link.view_pairs import Levels, Meeting, Movement, Scene

REACH = 4.5  # scales of the shift, within which one is looked for
_SEED, _GROWTH = 64, 3  # a crowd is fitted on so many animals first, then on so many times more
# A packed crowd nearly fits itself a row further on, so more of it votes, at each of some turns.
# These were tuned on simulated colonies. The turns are in standard deviations.
_CROWD, _VOTERS = 12, 160  # animals
_TURNS = 0.9 * np.array([0, -1, 1, -2, 2, -3, 3, -4, 4])
_FEW_TURNS = 1.4 * np.array([0, -1, 1])
_WIDE_TURNS = 0.9 * np.array(sorted(range(-16, 17), key=abs))
_MISFIT, _LEAST_USUAL_GAIN, _MOST_RETRIED = 0.65, 0.5, 100
_CLOSE, _WELL_INSIDE = 1.7, 0.85
_ARM_M = 6  # turns are alike if they agree this far from the pivot
_HOPELESS, _SLACK = 4, 0.2  # log evidence behind the best, and more for each animal, that ends one
_SAMPLE = 2000  # rows from which a survey's movement is learnt
_RARE_LEVEL = 0.4  # aclosest an equal share. A larger survey does without such levels
_SHIFTS = 3  # a vote's winners
_CELL, _APART = 2.4, 2.5  # the width of its cells, and the least gap between winners, in steps
_PRIMES = 73_856_093, 19_349_663, 83_492_791
_LEAST_ALONE, _PAIRS_AT_ONCE = 1e-7, 60_000
_SPIRAL = typical_steps(12)


@dataclass(frozen=True)
class Pairs:
    meeting: Array
    old: Array
    new: Array
    probability: Array
    """Within its own meeting."""
    odds: Array
    """Aclosest both rows having no partner there, as would give that probability."""
    doubt: Array
    """The variance of its meeting's number of matches between the hypotheses, for each match."""
    levels: Array
    """(meeting, level): the posterior."""
    crowd: Array
    """Per meeting: the animals that both views should show, or 0 unless they are a packed crowd."""
    close: Array
    """Per meeting: its links with a step that is no longer than usual."""

    def with_redone(self, some: Array, aclose: "Pairs") -> "Pairs":
        """With new results for some of the meetings."""
        levels, close, kept = self.levels.copy(), self.close.copy(), ~np.isin(self.meeting, some)
        levels[some], close[some] = aclose.levels, aclose.close
        aclose = replace(aclose, meeting=some[aclose.meeting])
        names = "meeting", "old", "new", "probability", "odds", "doubt"
        pairs = {one: np.append(getattr(self, one)[kept], getattr(aclose, one)) for one in names}
        return replace(self, levels=levels, close=close, **pairs)

    def misfits(self) -> Array:
        """The packed crowds that no hypothesis fitted, the worst first."""
        crowds = np.flatnonzero(self.crowd > _CROWD)
        close = self.close[crowds] / self.crowd[crowds]
        usual = max(np.quantile(close, 0.75) if len(close) else 0, _LEAST_USUAL_GAIN)
        return crowds[np.argsort(close)[: (close < _MISFIT * usual).sum()]]


def weighed(
    scene: Scene,
    meetings: Sequence[Meeting],
    movement: Movement,
    levels: Levels,
    done: Callable[[float], None],
) -> Pairs:
    """`done` is told the share of the work that is finished."""
    found = _in_batches(scene, meetings, movement, levels, _FEW_TURNS, done)
    for turns, most in ((_TURNS, None), (_WIDE_TURNS, _MOST_RETRIED)):
        poor = found.misfits()[:most]
        aclose = _in_batches(scene, [meetings[n] for n in poor], movement[poor], levels, turns)
        found = found.with_redone(poor, aclose)
    return found


def _in_batches(
    scene: Scene,
    meetings: Sequence[Meeting],
    movement: Movement,
    levels: Levels,
    turns: Array,
    done: Callable[[float], None] = lambda _: None,
) -> Pairs:
    none, nothing, table = np.empty(0, int), np.empty(0), np.empty((0, len(levels.own)))
    parts = [Pairs(none, none, none, nothing, nothing, nothing, table, nothing, nothing)]
    work = np.cumsum([(min(len(one.old), 100) + 30) * len(one.new) for one in meetings])
    starts = np.flatnonzero(np.diff(work // _PAIRS_AT_ONCE, prepend=-1)).tolist()
    for some in map(slice, starts, [*starts[1:], len(meetings)]):
        found = _mixed(Batch(scene, meetings[some], movement[some], levels), turns)
        parts.append(replace(found, meeting=found.meeting + some.start))
        done(some.stop / len(meetings))
    return Pairs(*(np.concatenate([getattr(one, f.name) for one in parts]) for f in fields(Pairs)))


def sampled(
    scene: Scene, meetings: Sequence[Meeting], movement: Movement, levels: Levels
) -> tuple[Levels, Pairs, Sequence[Meeting]]:
    """The levels as a sample of the meetings shows them, and that sample."""
    rows = sum(len(one.new) for one in meetings)
    step = max(min(rows // _SAMPLE, len(meetings) // 4), 1)
    found = _in_batches(scene, meetings[::step], movement[::step], levels, _TURNS)
    prior = levels.learnt(found.levels)
    needed = prior >= (step > 1) * _RARE_LEVEL / min(len(prior), 6)
    return replace(levels, prior=prior)[needed | (prior == prior.max())], found, meetings[::step]


def _packed(batch: Batch) -> Array:
    """(meeting, level): whether it is a crowd whose animals lie still, in photos that are out."""
    still = batch.step_m < np.minimum(batch.common_m / 3, batch.scene.room.radius_m)
    return still & (batch.new.counts > _CROWD)[:, None]


def _starts(batch: Batch, turns: Array) -> Hypotheses:
    """At each level, the expected shift, and those that most pairs vote for."""
    new, everyone, parts = batch.new, np.arange(batch.count), []
    packed, likeliest = _packed(batch), batch.levels.prior.argmax()
    seeds = new.of(everyone, np.where(packed.any(1), _VOTERS, _SEED))[1]
    reach_m = REACH * np.hypot(batch.step_m, batch.common_m)
    asking = KDTree(as_points(new.xy_m[seeds], new.meeting[seeds]))
    near = asking.sparse_distance_matrix(batch.tree, reach_m.max(), output_type="ndarray")
    near = near[np.argsort(near["i"], kind="stable")]
    xy_m, meeting = new.xy_m[seeds[near["i"]]], new.meeting[seeds[near["i"]]]
    offset_m, arm_m = xy_m - batch.old.xy_m[near["j"]], xy_m - new.pivot_m[meeting]
    for level, (step_m, common_m) in enumerate(zip(batch.step_m.T, batch.common_m.T, strict=True)):
        parts.append((everyone, 0 * everyone + level, batch.mean_m[:, level], 0j * everyone))
        rows = np.flatnonzero(near["v"] < reach_m[meeting, level])
        # A compass error of two degrees blurs the shape of a crowd that lies close.
        angles = turns[: None if level == likeliest else len(_TURNS)][:, None] * batch.turn
        for turn in 1 - np.exp(-1j * angles):
            if len(rows):
                ballots = offset_m[rows] - turn[meeting[rows]] * arm_m[rows], meeting[rows]
                shift_m, whose = _winners(*ballots, step_m, common_m)
                parts.append((whose, 0 * whose + level, shift_m, turn[whose]))
                rows = rows[packed[meeting[rows], level]]
    starts = Hypotheses(*map(np.concatenate, zip(*parts, strict=True)))
    return _distinct(batch, starts, -np.arange(len(starts.meeting)))


def _winners(offset_m: Array, meeting: Array, step_m: Array, common_m: Array) -> tuple[Array, ...]:
    """Each meeting's commonest offsets, and their meetings, which are in order."""
    x, y = (part / (_CELL * step_m)[meeting] for part in (offset_m.real, offset_m.imag))
    table, votes = 1 << int(2 * len(x)).bit_length(), np.zeros(len(x))
    columns, rows = (
        [np.floor(axis + half).astype(np.int64) * prime for half in (0, 0.5)]
        for axis, prime in zip((x, y), _PRIMES, strict=False)
    )
    for key in ((a + b + meeting * _PRIMES[2]) & (table - 1) for a in columns for b in rows):
        votes += np.bincount(key)[key]
    merit = votes / 4 - np.log1p(squared(offset_m) / (common_m**2 + step_m**2)[meeting]) / 2
    starts = np.flatnonzero(first := np.diff(meeting, prepend=-1) > 0)
    run, chosen = first.cumsum() - 1, []
    for _ in range(_SHIFTS):
        tops = np.flatnonzero(merit == np.maximum.reduceat(merit, starts)[run])
        best = tops[np.diff(run[tops], prepend=-1) > 0]
        chosen.append(best[np.isfinite(merit[best])])
        merit[squared(offset_m - offset_m[best][run]) < ((_APART * step_m) ** 2)[meeting]] = -np.inf
    best = np.concatenate(chosen)
    return offset_m[best], meeting[best]


def _distinct(batch: Batch, found: Hypotheses, merit: Array) -> Hypotheses:
    """The best of any that have come together."""
    found = found[np.lexsort((-merit, found.level, found.meeting))]
    kind, aclose = found.meeting * 100 + found.level, np.zeros(len(merit), bool)
    step_m = batch.step_m[found.meeting, found.level]
    for back in range(1, np.unique_counts(kind).counts.max()):
        near = np.abs(found.shift_m[back:] - found.shift_m[:-back]) < step_m[back:]
        near &= np.abs(found.turn[back:] - found.turn[:-back]) * _ARM_M < step_m[back:]
        aclose[back:] |= near & (kind[back:] == kind[:-back])
    return found[~aclose]


def _fitted(batch: Batch, turns: Array) -> Trial:
    """Each hypothesis moves to its best shift, and the hopeless are dropped on the way."""
    found, sizes, largest = _starts(batch, turns), [_SEED], batch.new.counts.max()
    while sizes[-1] < largest:
        sizes.append(_SEED * _GROWTH ** (len(sizes) - 1))
    sizes += sizes[-1:] * (len(sizes) > 1)
    for n, most in enumerate(sizes):
        trial, best = Trial(batch, found, most, 3 + n, not n), np.full(batch.count, -np.inf)
        np.maximum.at(best, found.meeting, trial.support)
        slack = _HOPELESS + _SLACK * batch.new.counts.clip(max=most)
        kept = trial.support > (best - slack)[found.meeting]
        found = _distinct(batch, trial.refitted[kept], trial.support[kept])
    return Trial(batch, found, largest, 12, False)


def _nothing_shared(batch: Batch) -> Array:
    """Its log support, as (meeting, level): the whole group may have moved out of view."""
    meeting, level, step = np.indices((*batch.step_m.shape, len(_SPIRAL))).reshape(3, -1)
    shift_m = batch.mean_m[meeting, level] + batch.common_m[meeting, level] * _SPIRAL[step]
    support, spread_m = np.zeros(len(meeting)), batch.spread_m[meeting, level]
    for side, way, weigh in ((batch.old, 1, np.log), (batch.new, -1, strangers)):
        copy, entries = side.of(meeting)
        support += np.bincount(
            copy, weigh(side.alone(entries, spread_m[copy], way * shift_m[copy]))
        )
    support = np.logaddexp.reduce(support.reshape(*batch.step_m.shape, -1), 2)
    return support + np.log(batch.levels.prior / len(_SPIRAL) / batch.movement.rarity[:, None])


def _mixed(batch: Batch, turns: Array) -> Pairs:
    trial, none = _fitted(batch, turns), _nothing_shared(batch)
    trial.close_ranks()
    meeting, found = trial.refitted.meeting, trial.found
    total = np.logaddexp.reduce(none, 1)
    np.logaddexp.at(total, meeting, trial.support)
    chance, levels = np.exp(trial.support - total[meeting]), np.exp(none - total[:, None])
    nothing = levels.sum(1)
    np.add.at(levels, (meeting, trial.refitted.level), chance)

    def alone(side: Side, entries: Array, copy: Array, own: Array) -> Array:
        given = (1 - (1 - own) / trial.some[copy]).clip(0)
        mixed = np.bincount(entries, chance[copy] * given, len(side.rows))
        return np.maximum(mixed + nothing[side.meeting], _LEAST_ALONE)

    left = alone(batch.old, trial.olds, trial.of_old, found.old_alone)
    came = alone(batch.new, trial.news, trial.of_new, found.new_alone)
    keys = trial.olds[found.old] * len(came) + trial.news[found.new]
    keys, pair = np.unique(keys, return_inverse=True)
    (i, j), share = np.divmod(keys, len(came)), chance[trial.whose] * trial.p
    p = np.bincount(pair, share, len(keys)).clip(1e-30, 1)
    # The odds for which belief propagation would give these probabilities.
    rivals = np.maximum(left + np.bincount(i, p, len(left)) - 1, 0)[i]
    odds = np.maximum.reduce([1 - p, left[i], came[j], rivals]) / (left[i] * came[j])
    odds *= np.bincount(pair, share * batch.scene.room(trial.square_m2, trial.scale_m2), len(keys))
    # Beside a part of a crowd, an old row's absence was not weighed, so it is not taken out.
    old, new, spread_m = batch.old, batch.new, batch.movement.error_m[batch.old.meeting]
    odds /= np.where(old.matters, 1, old.exposure.unseen(spread_m))[i]

    matches = np.bincount(trial.whose, trial.p, len(meeting))
    mean, square = (np.bincount(meeting, chance * matches**n) for n in (1, 2))
    doubt = ((square - mean**2).clip(0) / mean.clip(1e-6))[batch.old.meeting[i]]
    pairs = old.meeting[i], old.rows[i], new.rows[j], p, odds, doubt
    inside = new.exposure.inside(batch.movement.error_m[new.meeting]) > _WELL_INSIDE
    crowd = np.bincount(new.meeting, inside * (1 - new.exposure.missed))
    crowd *= _packed(batch)[:, likeliest := batch.levels.prior.argmax()]
    whose = meeting[trial.whose]
    near = trial.square_m2 < (_CLOSE * batch.step_m[whose, likeliest]) ** 2
    close = np.bincount(whose, share * near * inside[trial.news[found.new]], batch.count)
    return Pairs(*(*(one[p > FAINT / 100] for one in pairs), levels, crowd, close))
