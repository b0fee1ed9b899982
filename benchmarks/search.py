"""Searches replayed on real surveys, each with the settings that were chosen without its site.

Usage: search.py [order] [target] [estimate] [speed] [shipped]. The last uses the shipped settings
everywhere, which have seen these surveys. search_settings.py chooses the settings.
"""

import sys
import time
from dataclasses import replace

import numpy as np
from common import machine
from search_settings import SHIPPED, interval, samples, settings
from search_surveys import (
    SIMULATED,
    Case,
    needed,
    needed_by_kernel,
    real,
    replay,
    share_for,
    simulated,
)

from skyfauna.estimate.interval import log_normal
from skyfauna.search.intensity import Tuning
from skyfauna.search.order import Places

SEEDS = range(1000, 1020)  # the settings were chosen on lower ones, and on lower simulated surveys
SEARCHES, DRAWS = range(1000, 1250), 4
RECALL, FALSE_AN_IMAGE = 0.8, 0.05
PAPER_DISTANCE_M = 66_000


def chosen(part: str, case: Case) -> list[float] | dict[str, float]:
    return settings()[part][SHIPPED if case.site == SIMULATED or SHIPPED in sys.argv else case.site]


def shares(case: Case, seed: int) -> dict[str, float]:
    tuning, kernel = Tuning(**chosen("eager", case)), chosen("kernel", case)
    rng, counts = np.random.default_rng(seed), case.counts
    noisy = rng.binomial(counts, RECALL) + rng.poisson(FALSE_AN_IMAGE, len(counts))
    return {
        "random": share_for(rng.permutation(counts), counts.sum(), len(counts)),
        "sts at 66 km": needed(case, seed, strategy="sts", distance=PAPER_DISTANCE_M),
        "sts": needed(case, seed, strategy="sts"),
        "kernel": needed_by_kernel(case, seed, *kernel),
        "adaptive": needed(case, seed, tuning),
        "unblended": needed(case, seed, replace(tuning, kernel_weight=0)),
        "oracle": share_for(np.sort(counts)[::-1], counts.sum(), len(counts)),
        "noisy sts": needed(case, seed, seen=noisy, strategy="sts"),
        "noisy kernel": needed_by_kernel(case, seed, *kernel, noisy),
        "noisy adaptive": needed(case, seed, tuning, noisy),
    }


def order() -> None:
    rows = {case.name: [shares(case, seed) for seed in SEEDS] for case in real()}
    for seed in range(1000, 1080):
        rows.setdefault(f"simulated, {simulated(seed).name}", []).append(
            shares(simulated(seed), seed)
        )
    for name, own in rows.items():
        means = ", ".join(f"{key} {np.mean([one[key] for one in own]):.1%}" for key in own[0])
        lead = [one["kernel"] - one["adaptive"] for one in own]
        print(f"{name}: {means}; SE of the lead {np.std(lead, ddof=1) / len(lead) ** 0.5:.1%}")


def target() -> None:
    for case in real():
        runs = [replay(case, seed, Tuning(**chosen("eager", case)), target=0.9) for seed in SEEDS]
        found = [run.found.sum() / case.counts.sum() for run in runs]
        visited = np.mean([len(run.units) for run in runs]) / len(case.counts)
        print(f"{case.name}: found {np.mean(found):.0%} (least {min(found):.0%}) in {visited:.0%}")


def estimate() -> None:
    for case in real():
        true, units, rng, rows = case.counts.sum(), len(case.counts), np.random.default_rng(0), []
        allowances = chosen("allowances", case)
        for sample in samples(case, Tuning(**chosen("wary", case)), SEARCHES, DRAWS):
            ours, n = interval(sample, *allowances), len(sample[0])
            drawn = rng.choice(case.counts, n, replace=False)
            plain = log_normal(units * drawn.mean(), units * (units - n) / n * drawn.var(ddof=1))
            rows.append(
                [
                    (e.total / true - 1, e.low <= true <= e.high, (e.high - e.low) / true)
                    for e in (ours, plain)
                ]
            )
        said = [
            f"{label}: bias {bias.mean():+.1%}, SD {bias.std():.0%}, covers {covers.mean():.1%}, "
            f"width {np.median(width):.2f}"
            for label, (bias, covers, width) in zip(
                ("search", "random"), np.moveaxis(rows, 0, -1), strict=True
            )
        ]
        print(f"{case.name}: {'; '.join(said)}", flush=True)


def speed() -> None:
    rng = np.random.default_rng(0)
    centres_m = np.argwhere(np.ones((1000, 1000))) * (30.0, 45.0) + rng.normal(0, 2, (10**6, 2))
    herds = np.sin(centres_m / 900).prod(1) * np.sin(centres_m / 7000).prod(1)
    counts = rng.poisson(3 * (herds > 0.4))
    for strategy, budget in (("adaptive", 0.02), ("adaptive", 0.3), ("adaptive", 1), ("sts", 0.3)):
        start = time.process_time()
        run = replay(
            Case(SIMULATED, "", Places(centres_m), counts), 0, budget=budget, strategy=strategy
        )
        seconds = time.process_time() - start
        print(
            f"{strategy}, budget {budget}: {1000 * seconds / len(run.units):.3f} ms of CPU a visit"
        )


if __name__ == "__main__":
    print(machine())
    for part in (order, target, estimate, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
