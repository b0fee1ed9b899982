"""Adaptive cluster sampling (Thompson 1990) on a grid of plots."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from skyfauna.errors import UserError
from skyfauna.estimate.designs import Design
from skyfauna.estimate.estimators import cluster_hansen_hurwitz, cluster_horvitz_thompson
from skyfauna.geometry import Array, chains
from skyfauna.layers.counts import Counts
from skyfauna.settings import EstimateSettings

_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"", "0", "0.0", "false", "no", "n"}
_EDGE_TO_EDGE = 1.2  # grid steps: between plots that share an edge (1) and a corner (1.41)


def adaptive_clusters(counts: Counts, settings: EstimateSettings) -> Design:
    path, marks, animals = counts.table.path, counts.groups("initial"), counts.animals("count")
    if odd := sorted(set(marks) - _YES - _NO):
        raise UserError(f"{path}: {odd[0]!r} in the column initial is neither 1 nor 0.")
    initial, units = marks.isin(_YES).to_numpy(), settings.units or len(animals)
    if initial.sum() < 2 or np.isnan(animals[initial]).any() or units < len(animals):
        raise UserError(
            f"{path} needs two or more counted initial plots, and no more rows than --units."
        )
    if not (settings.units or np.isnan(animals).any() or _whole_grid(counts)):
        raise UserError(f"{path} may list only the sampled plots. Give --units, the plots in all.")
    if any(counts.groups(name).nunique() > 1 for name in ("occasion", "stratum")):
        raise UserError(f"{path} has several occasions or strata. Estimate each from its own file.")
    rich = animals >= settings.condition
    if counts.has("network"):
        named = counts.groups("network")
        networks = np.where(rich & (named != ""), named.factorize()[0], -1 - np.arange(len(rich)))
    else:
        networks = _networks(counts, rich, np.isnan(animals), initial)
    groups = pd.Series(animals).groupby(networks)
    totals, sizes = (groups.transform(how).to_numpy() for how in ("sum", "size"))
    if counts.has("network_size") and (counts.numbers("network_size") != sizes)[initial].any():
        raise UserError(f"{path}: a network's size differs from its rows. List each of its plots.")
    met = np.flatnonzero(initial)[np.unique(networks[initial], return_index=True)[1]]
    estimates = {
        "horvitz_thompson": cluster_horvitz_thompson(totals[met], sizes[met], units, initial.sum()),
        "hansen_hurwitz": cluster_hansen_hurwitz(totals[initial], sizes[initial], units),
    }
    method = (
        f"adaptive cluster sampling (Horvitz-Thompson) from {initial.sum():,} of {units:,} plots"
    )
    details = {name: estimate.figures() for name, estimate in estimates.items()}
    return Design(estimates["horvitz_thompson"], "adaptive-cluster", method, details)


def _whole_grid(counts: Counts) -> bool:
    places = pd.DataFrame({axis: counts.numbers(axis) for axis in "xy"}).dropna()
    return bool(0 < len(places) == places.nunique().prod())


def _networks(counts: Counts, rich: Array, uncounted: Array, initial: Array) -> Array:
    """Number the networks: groups of adjacent plots that meet the condition."""
    tree = KDTree(places := counts.centres_m())
    step = np.median(tree.query(places, [2])[0])
    a, b = tree.query_pairs(_EDGE_TO_EDGE * step, output_type="ndarray").T
    spans = (
        np.linalg.matrix_rank(v, rtol=0.05) for v in (places[a] - places[b], places - places[0])
    )
    if len(set(spans)) > 1:
        raise UserError(f"{counts.table.path}: its plots are no square grid. Add a column network.")
    joined = rich[a] & rich[b]
    networks = chains(a[joined], b[joined], len(rich))
    growing = rich & np.isin(networks, networks[initial])
    if (open_ended := np.r_[b[growing[a] & uncounted[b]], a[growing[b] & uncounted[a]]]).size:
        raise UserError(
            f"{counts.table.path}, line {counts.table.lines[open_ended[0]]}: this plot borders a "
            "network and has no count, so the network's size is unknown."
        )
    return networks
