"""Appearance as evidence between passes, weighted by how well it tells these animals apart.

The survey labels its own examples: one track is one animal, and two tracks of a pass are two. Two
photos of one pass are more alike than two of different passes, so those examples overstate how well
appearance does. The links that position alone suggests correct for that.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.identify.gallery import Features, Gallery
from skyfauna.link.groups import pair_keys
from skyfauna.link.view_pairs import Likeness

_SURE = 0.995  # probability of a link above which no picture is needed; a guess
_MOST_PICTURES = 2000  # per occasion; chosen to keep the time to a few minutes on one core
_EXAMPLES = 24  # tracks on which appearance is tried first; a guess
_LEAST_EXAMPLES = 4  # tracks or pairs from which anything is estimated; a guess
_STRANGERS = 6  # pictures that a sighting is compared with, at least, to know chance; a guess
# A separation is how far true pairs score above different animals, in standard deviations of those.
_LEAST_SEPARATION = 0.7  # below which appearance is not used; a guess
_ASSUMED_SEPARATION = 1.5  # where there are too few examples to measure it; a guess
_KEPT_ACROSS = 0.6  # share of the separation within passes that is expected between them; a guess
_UNLIKE_ITSELF = 0.025  # share of true pairs that look like two animals; a guess
_LOOK_ALIKES = 0.025  # share of strangers that look half as alike as a true pair; a guess
_MOST_LOG_ODDS = 8.0  # that appearance can give; a guess
_TAIL = 6  # degrees of freedom of the scores' t distribution; a guess

FeaturesOf = Callable[[Array], Sequence[Features | None]]
"""The features of these sightings' pictures, or None where there is no picture."""


class Appearance:
    def __init__(self, features_of: FeaturesOf, photo: Array) -> None:
        self._features_of, self._photo = features_of, photo
        self._known: dict[int, Features | None] = {}

    def _pictured(self, sightings: Array) -> dict[int, Features]:
        if len(new := np.setdiff1d(sightings, [*self._known])):
            self._known |= zip(new.tolist(), self._features_of(new), strict=True)
        return {row: one for row in sightings.tolist() if (one := self._known[row])}

    def _second_pictures(self, examples: Array) -> dict[int, Features]:
        """The second picture of each example, by its first sighting, where both have one."""
        shown = self._pictured(examples.ravel())
        return {a: shown[b] for a, b in examples.tolist() if a in shown and b in shown}

    def likeness(self, pairs: pd.DataFrame, examples: Array) -> Likeness | None:
        """Of pairs of sightings. None where pictures are missing, or would not help.

        `pairs` are `old`, `new`, and `p` from position alone. Only doubtful ones are looked at.
        `examples` are the two best sightings of each track that has several.
        """
        pairs = self._doubtful(pairs, examples[:, 0])
        if pairs["old"].nunique() < _LEAST_EXAMPLES:
            return None
        wanted = np.union1d(pairs["old"], pairs["new"])
        examples = examples[np.isin(examples[:, 0], wanted)]
        sample = examples[:: -(-len(examples) // _EXAMPLES) or 1]
        # Whatever else is wanted from the sample's photos is cut out now, so none is decoded twice.
        every = np.union1d(wanted, examples)
        self._pictured(every[np.isin(self._photo[every], self._photo[sample])])
        again = self._second_pictures(sample)
        first = self._pictured(np.array([*again], int))
        within = _separation(first, again) if len(again) >= _LEAST_EXAMPLES else _ASSUMED_SEPARATION
        if within < _LEAST_SEPARATION:
            return None
        self._pictured(every)
        first, again = self._pictured(wanted), self._second_pictures(examples)
        pairs = pairs[pairs["old"].isin(first) & pairs["new"].isin(first)]
        if pairs["old"].nunique() < _LEAST_EXAMPLES:
            return None
        pairs = pairs.sort_values(["new", "old"])
        z = _standard(_cues(pairs, first, again), pairs["p"].to_numpy() < 0.1)
        return _calibrated(pairs, z, within, _KEPT_ACROSS * within)

    def _doubtful(self, pairs: pd.DataFrame, with_second: Array) -> pd.DataFrame:
        """The pairs in doubt, as many as `_MOST_PICTURES` allows, from the most doubtful photos.

        Sightings of one photo share their candidates, so whole photos need the fewest pictures.
        """
        pairs = pairs.groupby(["old", "new"], as_index=False)["p"].max()
        doubt = (pairs["p"] * (1 - pairs["p"])).groupby(pairs["new"]).transform("sum")
        pairs = pairs.assign(doubt=doubt, photo=self._photo[pairs["new"]])[doubt > 1 - _SURE]
        pairs = pairs.assign(doubt=pairs.groupby("photo")["doubt"].transform("mean"))
        pairs = pairs.sort_values(["doubt", "photo", "new"], ascending=False)
        ends = pd.Series(pairs[["old", "new"]].to_numpy().ravel())
        pictures = (~ends.duplicated() * (1 + ends.isin(with_second))).cumsum().to_numpy()[1::2]
        return pairs[~pairs["new"].isin(pairs["new"][pictures > _MOST_PICTURES])]


def _gallery(first: dict[int, Features], again: dict[int, Features]) -> Gallery:
    return Gallery([*first.values(), *again.values()], np.array([*first, *again]))


def _cues(pairs: pd.DataFrame, first: dict[int, Features], again: dict[int, Features]) -> Array:
    """(pair, cue), averaged over both tracks' pictures. The pairs are in order of `new`."""
    gallery, place, cues = _gallery(first, again), pd.Index(first), []
    second = np.arange(len(first))
    second[place.get_indexer([*again])] = len(first) + np.arange(len(again))
    for new, own in pairs.groupby("new"):
        rows = place.get_indexer(own["old"])
        others = np.setdiff1d(
            np.arange(min(2 * _STRANGERS, len(place))), [*rows, place.get_loc(new)]
        )
        asked = np.concatenate([rows, others[: max(_STRANGERS - len(rows), 0)]])
        shown, back = np.unique([asked, second[asked]], return_inverse=True)
        pictures = [one[new] for one in (first, again) if new in one]
        evidence = np.mean([gallery.evidence(one, shown) for one in pictures], 0)
        cues.append(evidence[:, back].mean(1)[:, : len(rows)].T)
    return np.vstack(cues)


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
    from scipy.stats import t as student  # slow to import, and seldom needed

    true, half = (
        student.pdf(z, _TAIL, at, 1 + 0.25 * separation) for at in (separation, separation / 2)
    )
    same = true / ((1 - _LOOK_ALIKES) * student.pdf(z, _TAIL) + _LOOK_ALIKES * half)
    log_odds = np.log((1 - _UNLIKE_ITSELF) * same + _UNLIKE_ITSELF).clip(max=_MOST_LOG_ODDS)
    known = pd.Series(log_odds, pair_keys(pairs["old"].to_numpy(), pairs["new"].to_numpy()))
    # A pair that was not compared is taken to be as unlike as that sighting's others.
    typical = pd.Series(log_odds).groupby(pairs["new"].to_numpy()).median().clip(upper=0)

    def likeness(old: Array, new: Array) -> Array:
        found = known.reindex(pair_keys(old, new)).to_numpy()
        return np.where(np.isnan(found), typical.reindex(new, fill_value=0), found)

    return likeness
