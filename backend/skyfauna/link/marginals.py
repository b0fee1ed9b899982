"""One-to-one matching under uncertainty, on a sparse list of candidate pairs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from skyfauna.geometry import Array, chains

_SETTLED = 1e-3  # relative change in the messages at which belief propagation stops
_SURE = 0.9  # probability above which a pair is chosen without solving the assignment
_NEGLIGIBLE = 1e-4  # probability below which it is never chosen
_SOLVED_AT_ONCE = 3000  # pairs per assignment problem. All four are guesses, for speed


@dataclass(frozen=True)
class Marginals:
    old: Array
    new: Array
    odds: Array
    probability: Array
    """That each pair is one animal, given all the others."""
    old_alone: Array
    new_alone: Array
    """That each has no partner."""
    messages: Array
    pair_odds: Array

    def log_evidence(self, of_old: Array, of_new: Array, count: int) -> Array:
        """Of all matchings against none, per separate problem, by the Bethe approximation."""
        # In this form, messages that have not quite settled cause only second-order errors.
        return (
            -np.bincount(of_old[self.old], np.log1p(self.pair_odds), count)
            - np.bincount(of_old, np.log(self.old_alone), count)
            - np.bincount(of_new, np.log(self.new_alone), count)
        )


def marginals(
    old: Array,
    new: Array,
    odds: Array,
    sizes: tuple[int, int],
    rounds: int = 200,
    start: Array | None = None,
) -> Marginals:
    """Belief propagation for matchings (Williams and Lau, 2014).

    `odds` weighs each pair being one animal against both being unmatched. The single best matching
    will not do: in a crowd each pairing is unlikely, though some pairing is certain.
    """
    to_old = np.ones(len(odds)) if start is None else start
    for _ in range(rounds):
        claims = odds * to_old
        to_new = odds / np.maximum(1 + np.bincount(old, claims)[old] - claims, 1)
        before, to_old = to_old, 1 / np.maximum(1 + np.bincount(new, to_new)[new] - to_new, 1)
        if np.abs(to_old / before - 1).max(initial=0) < _SETTLED:
            break
    claims = odds * to_old
    old_alone = 1 / (1 + np.bincount(old, claims, sizes[0]))
    new_alone = 1 / (1 + np.bincount(new, to_new, sizes[1]))
    both = to_new * to_old
    p = (claims * old_alone[old]).clip(0, 1)
    return Marginals(old, new, odds, p, old_alone, new_alone, to_old, both)


def chosen_pairs(old: Array, new: Array, p: Array) -> Array:
    """As many disjoint pairs as are expected to be right in number, the likeliest first."""
    sure = np.flatnonzero(p > _SURE)
    sure = sure[np.unique(new[sure], return_index=True)[1]]
    free = np.flatnonzero((p > _NEGLIGIBLE) & ~np.isin(old, old[sure]) & ~np.isin(new, new[sure]))
    pairs = np.concatenate([sure, *(part[_best(old[part], new[part], p[part])]
                                    for part in _batches(old, new, free))])  # fmt: skip
    sureness = np.bincount(old, p)[old[pairs]] * np.bincount(new, p)[new[pairs]]
    return pairs[np.argsort(-sureness, kind="stable")[: round(p.sum())]]


def _batches(old: Array, new: Array, pairs: Array) -> list[Array]:
    """Connected components, a few thousand pairs at a time, so that time grows linearly."""
    if not len(pairs):
        return []
    ends = old[pairs], new[pairs] + old.max() + 1
    component = chains(*ends, ends[1].max() + 1)[ends[0]]
    batch = (np.cumsum(np.bincount(component)) // _SOLVED_AT_ONCE)[component]
    return [pairs[rows] for rows in pd.Series(batch).groupby(batch).indices.values()]


def _best(old: Array, new: Array, p: Array) -> Array:
    old, new = (np.unique(end, return_inverse=True)[1] for end in (old, new))
    # Each row may also stay unmatched, in a spare column of its own. Whole numbers keep it quick.
    gains = sparse.coo_array((np.rint(3000 - 100 - 1000 * p), (old, new)))
    costs = sparse.hstack([gains, 3000 * sparse.eye_array(old.max() + 1)]).tocsr()
    return np.flatnonzero(min_weight_full_bipartite_matching(costs)[1][old] == new)
