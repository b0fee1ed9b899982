"""One association over a whole occasion.

Each sighting is followed by at most one later sighting of its animal, or is no animal at all. So
the survey is a single matching of sightings to their successors, and no animal can be twice in a
photo. A link is weighed against its animal going unseen ever after, and another having gone unseen
until then. Belief propagation gives every link's probability, given all the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skyfauna.geometry import Array, chains
from skyfauna.link.across import Across
from skyfauna.link.along import USUALLY_MISSED, Along
from skyfauna.link.appearance import Appearance
from skyfauna.link.flight import Flight
from skyfauna.link.marginals import Marginals, chosen_pairs, marginals
from skyfauna.link.meetings import pair_keys
from skyfauna.link.registration import Registered
from skyfauna.link.scene import Likeness

_TESTED, _MOST_HIDDEN = 0.3, 0.002
# The motion model errs the same way for every link. This is the count's standard error for each
# link between passes that is expected to be wrong, as found on goats.
_MISJUDGED = 0.07
_NUDGE, _LEAST_ODDS, _VERDICT_LOG_ODDS = 0.3, 1e-4, 12.5


@dataclass(frozen=True)
class Association:
    old: Array
    new: Array
    probability: Array
    """Of the links that were chosen."""
    false: Array
    """For each sighting, the chance that it is a passing mistake of the detector."""
    variance: float
    """Of the number of links."""


@dataclass(frozen=True)
class _Rates:
    """What the overlaps show of the detector."""

    missed: float = USUALLY_MISSED
    false: float = 0.5
    """Times what the scores say. They tell which boxes are worse, but not how many are false."""
    hidden: float = _MOST_HIDDEN
    """The share of animals that stay unseen, however many more photos cover them."""


class _Survey:
    """Candidate links, with the weights of beginning and of ending at each sighting."""

    def __init__(self, flight: Flight, along: Along, rates: _Rates) -> None:
        self._score, self._rows, self._rates = flight.score, np.arange(len(flight.photo)), rates
        absences, pairs, photo = along.absences(rates.missed), along.pairs, flight.photo
        self.begin = self.before = absences.between(self._rows, before=photo)
        self.end = self.after = absences.between(self._rows, after=photo)
        skipped = absences.between(pairs.old, photo[pairs.old], photo[pairs.new])
        self.old, self.new = pairs.old, pairs.new
        self.weight = pairs.weight * self.floored(skipped)

    def floored(self, unseen: Array) -> Array:
        return np.maximum(unseen, self._rates.hidden)

    def solved(self, old: Array, new: Array, weight: Array) -> Marginals:
        """A sighting that is its own successor is false, or a mere glimpse. Those come last."""
        old, new = np.concatenate([old, self._rows]), np.concatenate([new, self._rows])
        odds = np.concatenate([weight, np.add(*self._lone(self._rates))])
        odds /= self.floored(self.end)[old] * self.floored(self.begin)[new]
        kept = (odds > _LEAST_ODDS) | (old == new)
        return marginals(old[kept], new[kept], odds[kept], (len(self._rows),) * 2, 80)

    def _lone(self, rates: _Rates) -> tuple[Array, Array]:
        """The odds of a false box, and of a glimpse."""
        tested, odds = self.begin * self.end < _TESTED, (1 - self._score) / self._score
        return np.where(tested, rates.false, min(rates.false, 1)) * odds, rates.hidden * tested

    def false(self, found: Marginals) -> Array:
        false, glimpse = self._lone(self._rates)
        return found.probability[-len(false) :] * false / (false + glimpse).clip(1e-12)

    def learnt(self, found: Marginals) -> _Rates:
        """By expectation and maximisation, with the other links held as they are."""
        rates, tested = self._rates, self.begin * self.end < _TESTED
        lone = found.probability[-len(tested) :][tested].clip(1e-12, 1 - 1e-9)
        linked = np.add(*self._lone(rates))[tested] * (1 - lone) / lone
        for _ in range(40):
            false, glimpse = (odds[tested] for odds in self._lone(rates))
            total = false + glimpse + linked
            hidden = ((glimpse / total).sum() + 100 * _MOST_HIDDEN) / (len(total) + 100)
            times = ((false / total).sum() + 0.2) / ((1 - self._score[tested]).sum() + 1)
            rates = replace(rates, false=times, hidden=min(hidden, _MOST_HIDDEN))
        return rates


def _chosen(found: Marginals) -> Array:
    real = np.flatnonzero(found.old != found.new)
    return real[chosen_pairs(found.old[real], found.new[real], found.probability[real])]


def associate(
    flight: Flight,
    same: Array,
    different: Array,
    appearance: Appearance | None,
    done: Callable[[float], None],
) -> Association:
    """`same` and `different` are a person's verdicts, as (pair, earlier and later sighting)."""
    count, along = len(flight.photo), Along(flight, lambda share: done(0.4 * share))

    def within_passes(
        rates: _Rates, alike: Likeness | None = None
    ) -> tuple[_Survey, Marginals, Array]:
        survey = _Survey(flight, along, rates)
        if alike:
            survey.weight = survey.weight * np.exp(alike(survey.old, survey.new))
        allowed = ~_among(survey.old, survey.new, different)
        found = survey.solved(survey.old, survey.new, survey.weight * allowed)
        links = _chosen(found)
        return survey, found, chains(found.old[links], found.new[links], count)

    survey, found, track = within_passes(_Rates())
    missed = along.missed(track, 1 - 0.6 * survey.false(found))  # or false boxes explain all misses
    pairs = pd.DataFrame({"old": found.old, "new": found.new, "p": found.probability})[:-count]
    alike = appearance.likeness(pairs, _two_best(flight, track)[1], False) if appearance else None
    survey, found, track = within_passes(replace(survey.learnt(found), missed=missed), alike)
    best, examples = _two_best(flight, track)
    doubt = np.bincount(track, survey.false(found)) / np.bincount(track)
    across = Across(flight, along, track, missed, doubt / (1.001 - doubt))
    survey.begin = survey.before * across.absences.between(track, before=across.passes[track])
    survey.end = survey.after * across.absences.between(track, after=across.passes[track])

    def whole(joined: Array, alike: Likeness | None) -> tuple[Marginals, Registered]:
        def likeness(old: Array, new: Array) -> Array:
            told = _among(old, new, track[joined]) * 1.0 - _among(old, new, track[different])
            return _VERDICT_LOG_ODDS * told + (alike(best[old], best[new]) if alike else 0)

        met = across.registered(likeness, lambda share: done(0.4 + 0.5 * share))
        ends, starts = across.last[met.old], across.first[met.new]
        skipped = across.absences.between(met.old, across.passes[met.old], across.passes[met.new])
        weight = met.weight * survey.floored(survey.after[ends] * skipped * survey.before[starts])
        weight *= ~_among(met.old, met.new, track[different])
        apart = across.passes[track[joined[:, :1]]] != across.passes[track[joined[:, 1:]]]
        tips = np.column_stack(
            [across.last[track[joined[:, 0]]], across.first[track[joined[:, 1]]]]
        )
        told = np.unique(np.where(apart, tips, joined), axis=0)
        old, new = np.concatenate([survey.old, ends]), np.concatenate([survey.new, starts])
        weight = np.concatenate([survey.weight, weight])
        free = ~(_among(old, new, different) | _among(old, new, told))
        old, new = np.vstack([np.column_stack([old, new])[free], told]).T
        weight = np.concatenate([weight[free], np.full(len(told), np.exp(_VERDICT_LOG_ODDS))])
        return survey.solved(old, new, weight), met

    found, met = whole(same[:0], None)
    pairs = pd.DataFrame({"old": best[met.old], "new": best[met.new], "p": met.probability})
    alike = appearance.likeness(pairs, examples, True) if appearance else None
    if alike or len(same):
        # A pair that is already joined through a third sighting must not be made to skip it.
        links = _chosen(found)
        animal = chains(found.old[links], found.new[links], count)[same]
        direct = np.column_stack([found.old[links], found.new[links]])
        joined = (animal[:, 0] != animal[:, 1]) | _among(
            track[same[:, 0]], track[same[:, 1]], track[direct]
        )
        found, met = whole(same[joined & (track[same[:, 0]] != track[same[:, 1]])], alike)
    links = _chosen(found)
    variance = _variance(found, count) + _shared_variance(found, met, across)
    passes = flight.passes[flight.photo]
    wrong = (1 - found.probability[links]) @ (passes[found.old[links]] != passes[found.new[links]])
    variance += (_MISJUDGED * wrong) ** 2
    chosen = found.old[links], found.new[links], found.probability[links]
    return Association(*chosen, survey.false(found), variance)


def _two_best(flight: Flight, track: Array) -> tuple[Array, Array]:
    """Each track's best sighting. And, of those with several, the two best as a pair."""
    order = np.lexsort((-flight.score, track))
    starts = np.flatnonzero(np.diff(track[order], prepend=-1))
    several = starts[np.bincount(track) > 1]
    return order[starts], np.column_stack([order[several], order[several + 1]])


def _among(old: Array, new: Array, pairs: Array) -> Array:
    return np.isin(pair_keys(old, new), pair_keys(pairs[:, 0], pairs[:, 1]))


def _variance(found: Marginals, count: int) -> float:
    """How the expected number of links answers to their odds is its variance."""
    real = found.old != found.new

    def expected(nudge: float) -> float:
        odds, sizes = found.odds * np.exp(nudge * real), (count, count)
        return marginals(found.old, found.new, odds, sizes, 20, found.messages).probability @ real

    return max((expected(_NUDGE) - expected(-_NUDGE)) / (2 * _NUDGE), 0)


def _shared_variance(found: Marginals, met: Registered, across: Across) -> float:
    """A herd's links stand or fall together with its shift, as far as they were used."""
    meetings = len(met.count_variance)
    keys = pair_keys(found.old, found.new)
    order = np.argsort(keys)
    wanted = pair_keys(across.last[met.old], across.first[met.new])
    place = order[np.searchsorted(keys, wanted, sorter=order).clip(0, len(keys) - 1)]
    used = np.bincount(met.meeting, found.probability[place] * (keys[place] == wanted), meetings)
    offered = np.bincount(met.meeting, met.probability, meetings)
    return float(met.count_variance @ (used / offered.clip(1e-6)).clip(0, 1) ** 2)
