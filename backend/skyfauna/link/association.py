"""One occasion's sightings, joined into animals. docs/linking-model.md has the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.link.appearance import Appearance
from skyfauna.link.colonies import rejoined
from skyfauna.link.flight import Flight
from skyfauna.link.groups import among, pair_keys
from skyfauna.link.herds import Herds
from skyfauna.link.hypotheses import Pairs
from skyfauna.link.successors import TESTED, VERDICT_LOG_ODDS, Successors
from skyfauna.link.tracks import Tracker
from skyfauna.link.view_pairs import Likeness

# Allowances for the model's own errors, as standard errors of the count. They add up within a
# survey or a pass, since the model errs the same way for every link.
_MISJUDGED = 0.13  # per link between passes expected to be wrong; tuned on benchmarks/linking.py
_BLIND = 0.4  # per link between passes that only a movement explains; a guess
_LONE = 0.5  # per link of lone animals across ground that their views do not share; a coin's toss
_MISFITTED = 1.0  # per animal in two photos that do not fit; from simulated turned photos
_CROWD_ERROR = 0.003  # per animal of a still crowd; from simulated colonies
_LEFT_IN_CROWD = 0.2  # share of the variance within passes that is left in a still crowd; a guess


@dataclass(frozen=True)
class Association:
    links: pd.DataFrame
    """Those that were chosen: sightings `a` and `b`, and the `probability`."""
    false: Array
    """For each sighting that has no link, the chance that it is a false box."""
    variance: float
    """Of the number of animals."""


def associate(
    flight: Flight,
    above_threshold: Array,
    same: Array,
    different: Array,
    appearance: Appearance | None,
    done: Callable[[float], None],
) -> Association:
    """`same` and `different` are a person's verdicts, as (pair, earlier and later sighting).

    `above_threshold` says which sightings score enough to count by themselves.
    """
    tracker, passes = Tracker(flight, lambda share: done(0.4 * share)), flight.passes[flight.photo]
    within = Successors(candidates := tracker.candidates().told(same[:0], different))
    rows, one_pass = np.arange(len(passes)), passes[same[:, 0]] == passes[same[:, 1]]
    if len(forced := same[one_pass & within.unmet(same)]):
        within = Successors(candidates.told(forced, different))

    herds, track = Herds(flight, tracker, within), within.chain
    joined, parted = np.unique(track[same[~one_pass]], axis=0), track[different]
    best, examples = _two_best(flight, within)

    def solved(forced: Array, alike: Likeness | None) -> tuple[Successors, Pairs]:
        def likeness(old: Array, new: Array) -> Array:
            log_odds = alike(best[old], best[new]) if alike else np.zeros(len(old))
            for told, way in ((forced, 1), (parted, -1)):
                log_odds += way * VERDICT_LOG_ODDS * among(old, new, told) if len(told) else 0
            return log_odds

        offered, met = herds.candidates(likeness, lambda share: done(0.5 + 0.4 * share))
        return Successors(offered.told(forced, parted)), met

    between, met = solved(joined[:0], None)
    pairs = pd.DataFrame({"old": best[met.old], "new": best[met.new], "p": met.probability})
    alike = appearance.likeness(pairs, examples) if appearance else None
    if alike or len(joined):
        between, met = solved(joined[between.unmet(joined)], alike)

    # A lone box can be doubted only where other photos would have shown a real animal.
    unseen = candidates.unseen * between.candidates.unseen[track]
    tested = (np.bincount(track) == 1) & (unseen[herds.first] < TESTED)
    counts = np.bincount(track, above_threshold) > 0
    wrong = (1 - between.probability[between.chosen]) @ counts[between.new[between.chosen]]
    # A herd's links stand or fall together with its shift, as far as they were used.
    used = pd.Series(between.probability, pair_keys(between.old, between.new))
    used = used.reindex(pair_keys(met.old, met.new), fill_value=0).to_numpy()
    variance = (met.doubt * counts[met.new]) @ (used * (used / met.probability).clip(0, 1))
    variance += between.variance(counts, counts & tested) + (_MISJUDGED * wrong) ** 2
    given = between.candidates
    blind = between.probability * given.end[between.old] * given.begin[between.new]
    blind = np.bincount(passes[herds.first[between.new]], blind * counts[between.new])
    variance += _BLIND**2 * (blind @ blind)
    variance += _lone_variance(within, tracker.blind, tracker.view, passes, above_threshold)
    variance += _lone_variance(between, herds.blind, herds.herd, passes[herds.first], counts)
    variance += _MISFITTED**2 * (tracker.misfits @ tracker.misfits)
    links, share = pd.concat([within.links(rows, rows), between.links(herds.last, herds.first)]), 1
    if (whole := rejoined(flight, tracker, links, unseen, same, different)) is not None:
        links, share = whole, min(_LEFT_IN_CROWD + between.candidates.unseen.mean(), 1)
        variance += (
            _CROWD_ERROR * (above_threshold.sum() - above_threshold[links["b"]].sum())
        ) ** 2
    variance += share * within.variance(above_threshold, above_threshold & False)
    return Association(links, (between.false_if_lone() * tested)[track], variance)


def _lone_variance(
    found: Successors, blind: Likeness, group: Array, passes: Array, counts: Array
) -> float:
    """Of the links that join lone animals across ground that the two views do not share."""
    old, new, sizes = found.old[found.chosen], found.new[found.chosen], np.bincount(group)
    doubt = counts[new] * blind(old, new) / np.maximum(sizes[group[old]], sizes[group[new]])
    doubt = np.bincount(passes[new], doubt)
    return float(_LONE**2 * (doubt @ doubt))


def _two_best(flight: Flight, within: Successors) -> tuple[Array, Array]:
    """Each track's best sighting. And, of those with several, the two best as a pair."""
    order = np.lexsort((-np.where(flight.sure, 1, flight.score), within.chain))
    starts = np.flatnonzero(np.diff(within.chain[order], prepend=-1))
    several = starts[np.bincount(within.chain) > 1]
    return order[starts], np.column_stack([order[several], order[several + 1]])
