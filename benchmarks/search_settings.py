"""Chooses the search's settings and the interval's allowances, leaving one site out at a time.

Usage: search_settings.py [eager] [kernel] [wary] [allowances]. It writes search_settings.json: for
each site, what was chosen without it, and under "shipped" what was chosen with them all. The six
Nysted dates are one site. The simulated surveys count as one more, and are never left out.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from search_surveys import (
    BUDGET,
    SIMULATED,
    SITES,
    Case,
    needed,
    needed_by_kernel,
    real,
    replay,
    simulated,
)

from skyfauna.estimate import estimators
from skyfauna.estimate.interval import Estimate
from skyfauna.geometry import Array
from skyfauna.search.intensity import Tuning
from skyfauna.search.order import SAMPLE, drawn

FILE, SHIPPED = Path(__file__).with_suffix(".json"), "shipped"
FOLDS = (*SITES, SHIPPED)
RANGES = {
    "group_weight": (0.1, 3),
    "prior_finds": (0.2, 4),
    "prior_growth": (0.6, 1.6),
    "unseen_as_empty": (0.03, 1),
    "unseen_power": (0.15, 1.5),
    "wide_coefficient": (0.3, 1.1),
    "fine_coefficient": (0.2, 1),
    "exploration": (0.1, 10),
    "coefficient_power": (0.2, 5),
    "size_power": (0.1, 1),
    "seen_power": (0.7, 3.5),
    "kernel_weight": (0.15, 1),
    "kernel_prior": (0.1, 4),
}
RANDOM_PART = {"even_share": (0.1, 0.8), "rate_power": (0.35, 1.2)}
KERNELS = list(product((0.1, 0.5, 2, 6), (0, 0.3, 1)))
GROUPS, HERDS = np.arange(0.1, 1.55, 0.2).round(2), np.arange(0.08, 0.41, 0.04).round(2)
COVERAGE = 0.97  # those that just cover 95% where they are chosen cover less at a new site


def trials(first_simulated: int) -> list[Case]:
    """Six searches of each site, and twelve of simulated surveys."""
    dates = {site: [case for case in real() if case.site == site] for site in SITES}
    cases = [case for own in dates.values() for case in own * (6 // len(own))]
    return cases + [simulated(first_simulated + n) for n in range(12)]


def by_site(scores: Array, cases: Sequence[Case], left_out: str) -> Array:
    """The mean of each other site's scores, which are along the first axis."""
    sites = np.array([case.site for case in cases])
    return np.array(
        [scores[sites == site].mean(0) for site in (*SITES, SIMULATED) if site != left_out]
    )


def tunings(ranges: dict[str, tuple[float, float]], cost: Callable[..., float]) -> dict[str, Any]:
    """By the cross-entropy method. Only its last round sees real surveys."""
    rng, (low, high) = np.random.default_rng(0), np.log(list(ranges.values())).T

    def tuning(point: Array) -> Tuning:
        values = np.exp(low + point.clip(0, 1) * (high - low))
        return Tuning(**{name: float(f"{v:.2g}") for name, v in zip(ranges, values, strict=True)})

    def costs(points: Array, cases: Sequence[Case]) -> Array:
        each = [tuning(point) for point in points]
        seeds = rng.integers(1000, size=(len(cases), len(each))).tolist()
        rows = zip(cases, seeds, strict=True)
        return np.log([list(map(cost, [case] * len(each), own, each)) for case, own in rows])

    points = rng.random((80, len(ranges)))
    for first, more in ((0, 60), (16, 120)):
        cases = [simulated(first + n) for n in range(16)]
        best = points[costs(points, cases).mean(0).argsort()[: len(points) // 4]]
        points = rng.normal(best.mean(0), best.std(0), (more, len(ranges))).clip(0, 1)
    scores = costs(points, cases := trials(32))
    return {
        fold: asdict(tuning(points[by_site(scores, cases, fold).mean(0).argsort()[:15]].mean(0)))
        for fold in FOLDS
    }


def eager() -> dict[str, Any]:
    return tunings(RANGES, needed)


def kernel() -> dict[str, Any]:
    cases = trials(32) * 2
    scores = np.log(
        [[needed_by_kernel(case, n, *one) for one in KERNELS] for n, case in enumerate(cases)]
    )
    return {fold: KERNELS[by_site(scores, cases, fold).mean(0).argmin()] for fold in FOLDS}


def wary() -> dict[str, Any]:
    def spread(case: Case, seed: int, tuning: Tuning) -> float:
        """The total's standard deviation over every random part, by Hájek's (1964) formula."""
        chances = replay(case, seed, tuning, budget=BUDGET).inclusion
        slack, weighted = chances * (1 - chances), case.counts / chances
        return float(slack @ (weighted - slack @ weighted / slack.sum()) ** 2 + 1) ** 0.5

    return tunings(RANGES | RANDOM_PART, spread)


def samples(case: Case, tuning: Tuning, seeds: range, each: int) -> Iterator[tuple[Array, Array]]:
    """Counts and chances. Each search's random part is drawn several times, which is cheap."""
    for seed in seeds:
        run, rng = replay(case, seed, tuning, budget=BUDGET), np.random.default_rng(seed)
        aimed = run.units[np.array(run.phases) != SAMPLE]
        left = np.setdiff1d(np.arange(len(case.counts)), aimed)
        for _ in range(each):
            units = np.r_[aimed, left[drawn(run.inclusion[left], case.places.centres_m[left], rng)]]
            yield case.counts[units].astype(float), run.inclusion[units]


def interval(sample: tuple[Array, Array], group: float, herd: float) -> Estimate:
    estimators._ONE_MORE_GROUP, estimators._HERD_ALLOWANCE = group, herd
    return estimators.horvitz_thompson(*sample)


def allowances() -> dict[str, Any]:
    """The narrowest that reach COVERAGE at every other site."""
    chosen, cases = {}, trials(32)
    for fold in FOLDS:
        tuning, covers, widths = Tuning(**settings()["wary"][fold]), [], []
        own = [case for case in cases if case.site != fold]
        for n, case in enumerate(own):
            true, lows, highs = case.counts.sum(), [], []
            for sample in samples(case, tuning, range(25 * n, 25 * n + 25), 3):
                # The top is the greater of what each allowance gives, so each is tried alone.
                by_group = [interval(sample, group, 0) for group in GROUPS]
                by_herd = [interval(sample, 0, herd).high for herd in HERDS]
                lows.append(by_group[0].low)
                highs.append(np.maximum.outer([one.high for one in by_group], by_herd))
            low, high = np.array(lows)[:, None, None], np.array(highs)
            covers.append(((low <= true) & (true <= high)).mean(0))
            widths.append(np.median(high - low, 0) / true)
        worst = by_site(np.array(covers), own, fold).min(0)
        width = by_site(np.array(widths), own, fold).mean(0)
        best = np.where(worst >= min(COVERAGE, worst.max()), width, np.inf).argmin()
        chosen[fold] = float(GROUPS[best // len(HERDS)]), float(HERDS[best % len(HERDS)])
        print(
            fold,
            chosen[fold],
            f"covers {worst.flat[best]:.1%}, width {width.flat[best]:.2f}",
            flush=True,
        )
    return chosen


def settings() -> dict[str, Any]:
    return dict(json.loads(FILE.read_text())) if FILE.exists() else {}


if __name__ == "__main__":
    for part in (eager, kernel, wary, allowances):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            FILE.write_text(json.dumps(settings() | {part.__name__: part()}, indent=1) + "\n")
