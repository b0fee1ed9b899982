"""Appearance as evidence, weighted by how well it tells this survey's animals apart."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.link.association import Likeness

_LEAST_EXAMPLES = 4
_ASSUMED_SEPARATION = 1.0  # standard deviations, where no animal was seen twice in a pass
# Two photos of one pass are more alike than two of different passes, so the examples flatter.
_TRUST, _MOST_LOG_ODDS = 0.6, 3.0

Embed = Callable[[Array], Array]
"""A unit vector for each of these sightings, or NaN where there is no picture."""


def likeness_of_tracks(
    track: Array, passes: Array, quality: Array, embed: Embed
) -> Likeness | None:
    """The survey labels its own examples: one track is one animal, and two in a pass are two."""
    ranked = pd.DataFrame({"track": track}).iloc[np.argsort(-quality, kind="stable")]
    rank = ranked.groupby("track").cumcount()
    best, second = (ranked.index[rank == place].to_numpy() for place in (0, 1))
    best = best[np.argsort(track[best])]
    rows = np.concatenate([best, second])
    vectors = embed(rows)
    seen = np.isfinite(vectors).all(1)
    if seen.sum() < _LEAST_EXAMPLES:
        return None
    # What all crops share (the species, the ground) says nothing about the individual.
    vectors = vectors - vectors[seen].mean(0)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    first, again = vectors[: len(best)], vectors[len(best) :]

    def place(tracks: Array) -> Array:
        return np.searchsorted(track[best], tracks)

    same = (again * first[place(track[second])]).sum(1)
    others = [
        (first[step:] * first[:-step]).sum(1)[passes[best[step:]] == passes[best[:-step]]]
        for step in (1, 2, 3)
    ]
    same, different = (part[np.isfinite(part)] for part in (same, np.concatenate(others)))
    if len(different) < _LEAST_EXAMPLES:
        return None
    low, spread = different.mean(), max(different.std(), 0.05)
    high = low + _ASSUMED_SEPARATION * spread
    if len(same) >= _LEAST_EXAMPLES:
        high, spread = max(same.mean(), low), np.sqrt((same.var() + spread**2) / 2)

    def likeness(old: Array, new: Array) -> Array:
        similarity = (first[place(old)] * first[place(new)]).sum(1)
        log_odds = (high - low) / spread**2 * (similarity - (high + low) / 2)
        return np.nan_to_num(_TRUST * log_odds).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)

    return likeness
