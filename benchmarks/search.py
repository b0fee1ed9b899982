"""Searches replayed on real surveys. Usage: search.py [order] [target] [estimate] [speed]"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from common import data, machine

from skyfauna.estimate.estimators import horvitz_thompson
from skyfauna.estimate.interval import log_normal
from skyfauna.geometry import Array
from skyfauna.layers.counts import read_counts
from skyfauna.search.order import Places, Search, search
from skyfauna.settings import SearchSettings

SEEDS, REPLAYS, BUDGET = 20, 1000, 0.3
FIRST_SEED = 1000  # the defaults were tuned on lower ones
RECALL, FALSE_AN_IMAGE = 0.8, 0.05
PAPER_DISTANCE_M = 66_000


def surveys() -> Iterator[tuple[str, Places, Array]]:
    for name in ("icy-bay-seals", "gorilla-nests", "nysted-ducks"):
        table = read_counts(data("surveys", f"{name}.csv"), "count")
        centres_m, counts, dates = (
            table.centres_m(),
            table.animals("count"),
            table.groups("occasion"),
        )
        for date in sorted(set(dates)):
            yield (
                f"{name} {date}",
                Places(centres_m[dates == date]),
                counts[dates == date].astype(int),
            )


def replay(places: Places, counts: Array, seed: int, **settings: Any) -> Search:
    chosen = SearchSettings(seed=FIRST_SEED + seed, **settings)
    return search(places, lambda units: counts[units].tolist(), chosen)


def needed(counts: Array) -> float:
    """The share of the images, in this order, that holds 95% of the animals."""
    return float((counts.cumsum() < 0.95 * counts.sum()).sum() + 1) / len(counts)


def order() -> None:
    strategies: dict[str, dict[str, Any]] = {
        "random": {"strategy": "random"},
        "sts": {"strategy": "sts"},
        "sts at 66 km": {"strategy": "sts", "distance": PAPER_DISTANCE_M},
        "adaptive": {},
    }
    for name, places, counts in surveys():
        print(f"{name}: oracle {needed(np.sort(counts)[::-1]):.1%}")
        rng = np.random.default_rng(0)
        noisy = rng.binomial(counts, RECALL, (SEEDS, len(counts)))
        noisy += rng.poisson(FALSE_AN_IMAGE, noisy.shape)
        for kind, seen in (("true", [counts] * SEEDS), ("noisy", noisy)):
            shares = {
                label: np.mean(
                    [needed(counts[replay(places, seen[n], n, **own).units]) for n in range(SEEDS)]
                )
                for label, own in strategies.items()
            }
            print(
                f"  {kind}:", ", ".join(f"{label} {share:.1%}" for label, share in shares.items())
            )


def target() -> None:
    for name, places, counts in surveys():
        runs = [replay(places, counts, seed, target=0.9) for seed in range(SEEDS)]
        found = [run.found.sum() / counts.sum() for run in runs]
        visited = np.mean([len(run.units) for run in runs]) / len(counts)
        print(f"{name}: found {np.mean(found):.0%} (least {min(found):.0%}) in {visited:.0%}")


def estimate(replays: int = REPLAYS) -> None:
    for name, places, counts in surveys():
        true, rng, rows = counts.sum(), np.random.default_rng(0), []
        for seed in range(replays):
            run = replay(places, counts, seed, budget=BUDGET)
            ours = horvitz_thompson(run.found, run.inclusion[run.units])
            n, units = len(run.units), len(counts)
            drawn = rng.choice(counts, n, replace=False)
            plain = log_normal(units * drawn.mean(), units * (units - n) / n * drawn.var(ddof=1))
            rows.append(
                [
                    (e.total / true - 1, e.low <= true <= e.high, (e.high - e.low) / true)
                    for e in (ours, plain)
                ]
            )
        said = [
            f"{label}: bias {bias.mean():+.1%}, SD {bias.std():.0%}, covers {covers.mean():.1%}, "
            f"width {np.median(width):.3f}"
            for label, (bias, covers, width) in zip(
                ("search", "random"), np.moveaxis(rows, 0, -1), strict=True
            )
        ]
        print(f"{name}: {'; '.join(said)}", flush=True)


def speed() -> None:
    rng = np.random.default_rng(0)
    centres_m = np.argwhere(np.ones((1000, 1000))) * (30.0, 45.0) + rng.normal(0, 2, (10**6, 2))
    herds = np.sin(centres_m / 900).prod(1) * np.sin(centres_m / 7000).prod(1)
    counts = rng.poisson(3 * (herds > 0.4))
    for strategy, budget in (("adaptive", 0.02), ("adaptive", 0.3), ("adaptive", 1), ("sts", 0.3)):
        start = time.perf_counter()
        run = replay(Places(centres_m), counts, 0, budget=budget, strategy=strategy)
        seconds = time.perf_counter() - start
        print(f"{strategy}, budget {budget}: {1000 * seconds / len(run.units):.3f} ms a visit")


if __name__ == "__main__":
    print(machine())
    for part in (order, target, estimate, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
