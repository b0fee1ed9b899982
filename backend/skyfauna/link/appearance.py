"""Appearance as evidence, weighted by how well it tells this survey's animals apart.

The survey labels its own examples: one track is one animal, and two tracks of a pass are two. Two
photos of one pass are more alike than two of different passes, so those examples flatter. The
links that position alone suggests say by how much.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.stats import t as student

from skyfauna.geometry import Array
from skyfauna.identify.gallery import Features, Gallery
from skyfauna.link.groups import pair_keys
from skyfauna.link.view_pairs import Likeness

_SURE, _EXAMPLES, _LEAST_EXAMPLES, _STRANGERS = 0.995, 24, 4, 6
_MOST_COMPARED = 1000  # doubtful sightings within passes, and as many between; it bounds the time
_LEAST_SEPARATION, _ASSUMED_SEPARATION, _KEPT_ACROSS = 0.7, 1.5, 0.6  # in standard deviations
_UNLIKE_ITSELF, _MOST_LOG_ODDS, _TAIL = 0.025, 8.0, 6

Looks = Callable[[Array], Sequence[Features | None]]
"""The features of these sightings' pictures, or None where there is no picture."""


class Appearance:
    def __init__(self, looks: Looks) -> None:
        self._looks = looks
        self._seen: dict[int, Features | None] = {}

    def _pictured(self, sightings: Array) -> dict[int, Features]:
        if len(new := np.setdiff1d(sightings, [*self._seen])):
            self._seen |= zip(new.tolist(), self._looks(new), strict=True)
        return {row: one for row in sightings.tolist() if (one := self._seen[row])}

    def _seconds(self, examples: Array) -> dict[int, Features]:
        """The second picture of each example, by its first sighting, where both have one."""
        shown = self._pictured(examples.ravel())
        return {a: shown[b] for a, b in examples.tolist() if a in shown and b in shown}

    def likeness(self, pairs: pd.DataFrame, examples: Array, across: bool) -> Likeness | None:
        """Of sightings. None where pictures are missing, or would not help.

        `pairs` are `old`, `new`, and `p` from position alone. Only doubtful ones are looked at.
        `examples` are pairs of sightings that are one animal.
        """
        pairs = pairs.groupby(["old", "new"], as_index=False)["p"].max()
        doubt = (pairs["p"] * (1 - pairs["p"])).groupby(pairs["new"]).sum()
        pairs = pairs[pairs["new"].isin(doubt[doubt > 1 - _SURE].nlargest(_MOST_COMPARED).index)]
        if pairs["old"].nunique() < _LEAST_EXAMPLES:
            return None
        again = self._seconds(examples[:: -(-len(examples) // _EXAMPLES) or 1])
        first = self._pictured(np.array([*again], int))
        within = _separation(first, again) if len(again) >= _LEAST_EXAMPLES else _ASSUMED_SEPARATION
        if within < _LEAST_SEPARATION:
            return None
        first |= self._pictured(np.union1d(pairs["old"], pairs["new"]))
        pairs = pairs[pairs["old"].isin(first) & pairs["new"].isin(first)]
        if pairs["old"].nunique() < _LEAST_EXAMPLES:
            return None
        # Between passes, a track shows two pictures, and all of those teach the measure. Within a
        # pass none do: a pair must not be scored by a measure that was learnt from that very pair.
        again = self._seconds(examples[np.isin(examples[:, 0], [*first])]) if across else {}
        gallery, place, cues = _gallery(first, again), pd.Index(first), []
        other = np.arange(len(first))
        other[place.get_indexer([*again])] = len(first) + np.arange(len(again))
        for new, own in (pairs := pairs.sort_values(["new", "old"])).groupby("new"):
            rows = place.get_indexer(own["old"])
            others = np.setdiff1d(
                np.arange(min(2 * _STRANGERS, len(place))), [*rows, place.get_loc(new)]
            )
            asked = np.concatenate([rows, others[: max(_STRANGERS - len(rows), 0)]])
            shown, back = np.unique([asked, other[asked]], return_inverse=True)
            pictures = [one[new] for one in (first, again) if new in one]
            evidence = np.mean([gallery.evidence(one, shown) for one in pictures], 0)
            cues.append(evidence[:, back].mean(1)[:, : len(rows)].T)
        z = _standard(np.vstack(cues), pairs["p"].to_numpy() < 0.1)
        return _calibrated(pairs, z, within, (_KEPT_ACROSS if across else 1) * within)


def _gallery(first: dict[int, Features], again: dict[int, Features]) -> Gallery:
    return Gallery([*first.values(), *again.values()], np.array([*first, *again]))


def _separation(first: dict[int, Features], again: dict[int, Features]) -> float:
    """Of an animal's second picture from the others' first ones, with nothing learnt from them."""
    gallery, rows = _gallery(first, {}), np.arange(len(first))
    cues = np.vstack([gallery.evidence(one, rows).T for one in again.values()])
    same = np.equal.outer([*again], [*first]).ravel()
    return float(np.median(_standard(cues, ~same)[same]))


def _standard(cues: Array, different: Array) -> Array:
    """The cues together, in standard deviations of pairs that are different animals."""
    different = different | (different.sum() < _LEAST_EXAMPLES)

    def standard(values: Array) -> Array:
        # Position puts a few true pairs among the different, so quantiles stand in for moments.
        low, middle, high = np.quantile(values[different], [0.16, 0.5, 0.84], axis=0)
        return (values - middle) / np.maximum(
            (high - low) / 2, 0.5 * values[different].std(0) + 1e-6
        )

    return standard(standard(cues).sum(1))


def _calibrated(pairs: pd.DataFrame, z: Array, within: float, usual: float) -> Likeness | None:
    p = pairs["p"].to_numpy()
    # If position's probabilities are right, a pair's expected z is p times the separation.
    weighed, precision = p / (1 + p * usual**2 / 2), 1 / (0.5 + usual**2 / 6)
    separation = (weighed @ z + precision * usual) / (weighed @ p + precision)
    # Where position is misled, most animals still have one partner that stands far out.
    each = pairs.assign(z=z).groupby("new").agg(z=("z", "max"), p=("p", "sum"), n=("p", "size"))
    lead = (each["z"] - 1.5 * np.sqrt(2 * np.log(each["n"] + 1)))[each["p"] > 0.5]
    if len(lead) >= _LEAST_EXAMPLES and lead.median() > 0:
        separation = max(separation, 0.8 * each["z"][lead.index].median())
    separation = min(separation, max(within, 1))
    if separation < _LEAST_SEPARATION:
        return None
    z = z.clip(-1, 1.5 * separation)  # so that more likeness is never less evidence
    same = student.pdf(z, _TAIL, separation, 1 + 0.25 * separation) / student.pdf(z, _TAIL)
    log_odds = np.log((1 - _UNLIKE_ITSELF) * same + _UNLIKE_ITSELF).clip(max=_MOST_LOG_ODDS)
    known = pd.Series(log_odds, pair_keys(pairs["old"].to_numpy(), pairs["new"].to_numpy()))
    # A pair that was not compared is taken to be as unlike as that sighting's others.
    typical = pd.Series(log_odds).groupby(pairs["new"].to_numpy()).median().clip(upper=0)

    def likeness(old: Array, new: Array) -> Array:
        found = known.reindex(pair_keys(old, new)).to_numpy()
        return np.where(np.isnan(found), typical.reindex(new, fill_value=0), found)

    return likeness
