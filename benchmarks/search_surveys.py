"""The real and the simulated surveys on which searches are replayed."""

from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from common import data

from skyfauna.geometry import Array
from skyfauna.layers.counts import read_counts
from skyfauna.search.intensity import Tuning
from skyfauna.search.order import Places, Search, search
from skyfauna.settings import SearchSettings

SITES, SIMULATED = ("icy-bay-seals", "gorilla-nests", "nysted-ducks"), "simulated"
FOUND, BUDGET = 0.95, 0.3


class Case(NamedTuple):
    site: str
    name: str
    places: Places
    counts: Array


@cache
def real() -> list[Case]:
    cases = []
    for site in SITES:
        table = read_counts(data("surveys", f"{site}.csv"), "count")
        centres_m, counts = table.centres_m(), table.animals("count").astype(int)
        dates = table.groups("occasion")
        for date in sorted(set(dates)):
            own = dates == date
            cases.append(Case(site, f"{site} {date}", Places(centres_m[own]), counts[own]))
    return cases


@cache
def simulated(seed: int) -> Case:
    """Groups on patchy ground, under photos 100 m apart on lines 100 m to 3 km apart."""
    rng, gap = np.random.default_rng(seed), (1, 4, 12, 30)[seed % 4]
    units = int(rng.uniform(700, 1800))
    lines = round((units / gap) ** 0.5)
    centres_m = np.argwhere(np.ones((units // lines, lines))) * (100.0, 100.0 * gap)
    centres_m += rng.normal(0, 5, centres_m.shape)

    def field(range_m: float) -> Array:
        waves = rng.normal(0, 1 / range_m, (2, 100))
        return np.cos(centres_m @ waves + rng.uniform(0, 2 * np.pi, 100)).sum(1) / 50**0.5

    width_m = centres_m.max()
    ranges_m = width_m * rng.uniform(0.12, 0.35), width_m * rng.uniform(0.03, 0.08), 200
    strengths = rng.uniform((1.2, 0.8, 0.3), (3, 2.2, 1.3))
    rate = np.exp(sum(a * field(b) for a, b in zip(strengths, ranges_m, strict=True)))
    rate = np.minimum(rate, np.quantile(rate, 0.985))
    groups = rng.poisson(rate / rate.mean() * rng.uniform(0.1, 0.7))
    spread = rng.uniform(0.3, 1.6)
    sizes = np.ceil(rng.lognormal(spread - 0.5, spread, groups.sum()))
    counts = np.bincount(np.repeat(np.arange(len(groups)), groups), sizes, len(groups))
    return Case(SIMULATED, f"lines {gap} photos apart", Places(centres_m), counts.astype(int))


def replay(case: Case, seed: int, tuning: Tuning | None = None, **settings: Any) -> Search:
    chosen = SearchSettings(seed=seed, **settings)
    return search(case.places, lambda units: case.counts[units].tolist(), chosen, tuning)


def share_for(counts: Array, total: int, units: int) -> float:
    """Of the images, in the order of these counts, to find FOUND of the animals."""
    return float((counts.cumsum() < FOUND * total).sum() + 1) / units


def needed(
    case: Case, seed: int, tuning: Tuning | None = None, seen: Array | None = None, **settings: Any
) -> float:
    """That share for a search, which goes by what is `seen` if that is not the truth."""
    visited: list[int] = []
    total, seen = case.counts.sum(), case.counts if seen is None else seen

    def look(units: list[int]) -> list[int]:
        visited.extend(units)
        if case.counts[visited].sum() >= FOUND * total:
            raise StopIteration
        return list(seen[units].tolist())

    with suppress(StopIteration):
        search(case.places, look, SearchSettings(seed=seed, **settings), tuning)
    return share_for(case.counts[visited], total, len(seen))


def needed_by_kernel(
    case: Case, seed: int, prior: float, weight: float, seen: Array | None = None
) -> float:
    """That share for best first on a plain kernel estimate: the mean of every scale's."""
    rng, scales = np.random.default_rng(seed), case.places.scales
    counts = case.counts if seen is None else seen
    signs = np.minimum(counts, 1) * (1 + weight * np.log(np.maximum(counts, 1)))
    order, total = rng.choice(len(counts), 4, replace=False), case.counts.sum()
    while case.counts[order].sum() < FOUND * total:
        usual = prior * (signs[order].sum() + 0.5) / (len(order) + 1)
        rate = rng.random(len(counts)) * 1e-9
        for scale in scales:
            found, looked = scale.around(order, signs[order]), scale.around(order)
            rate += ((found + usual) / (looked + prior))[scale.cells]
        rate[order] = -1
        order = np.r_[order, np.argsort(-rate)[: max(4, int(0.07 * len(order)))]]
    return share_for(case.counts[order], total, len(counts))
