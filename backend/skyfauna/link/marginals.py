"""One-to-one matching under uncertainty, on a sparse list of candidate pairs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import xlogy

from skyfauna.geometry import Array

_ROUNDS, _SETTLED = 60, 1e-3


@dataclass(frozen=True)
class Marginals:
    old: Array
    new: Array
    probability: Array
    """That each pair is one animal, given all the others."""
    log_evidence: float
    """Of all matchings together, against none."""


def marginals(old: Array, new: Array, odds: Array) -> Marginals:
    """Belief propagation for matchings (Williams and Lau, 2014), with the Bethe log evidence.

    `odds` weighs each pair being one animal against both being unmatched. The single best matching
    will not do: in a crowd each pairing is unlikely, though some pairing is certain.
    """
    to_old = np.ones(len(odds))
    for _ in range(_ROUNDS):
        claims = odds * to_old
        to_new = odds / np.maximum(1 + np.bincount(old, claims)[old] - claims, 1)
        before, to_old = to_old, 1 / np.maximum(1 + np.bincount(new, to_new)[new] - to_new, 1)
        if np.abs(np.log(to_old / before)).max(initial=0) < _SETTLED:
            break
    claims = odds * to_old
    p = claims / (1 + np.bincount(old, claims)[old])
    alone = np.concatenate([1 - np.bincount(end, p) for end in (old, new)]).clip(0)
    entropy = (xlogy(1 - p, 1 - p) - xlogy(p, p)).sum() - xlogy(alone, alone).sum()
    return Marginals(old, new, p, float(xlogy(p, odds).sum() + entropy))


def chosen_pairs(found: Marginals) -> Array:
    """As many disjoint pairs as are expected to be right in number, the likeliest first."""
    old, new, p = found.old, found.new, found.probability
    if not (expected := round(p.sum())):
        return np.empty(0, int)
    rows, columns = old.max() + 1, new.max() + 1
    # Each row may also stay unmatched, in a spare column of its own.
    costs = sparse.coo_array((2 - p, (old, new)), shape=(rows, columns))
    partner = min_weight_full_bipartite_matching(
        sparse.hstack([costs, 2 * sparse.eye_array(rows)]).tocsr()
    )[1]
    pairs = np.flatnonzero(partner[old] == new)
    sureness = np.bincount(old, p)[old] * np.bincount(new, p)[new]
    return pairs[np.argsort(-sureness[pairs], kind="stable")[:expected]]
