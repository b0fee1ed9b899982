"""The sequential check on simulated counts per window, with no imagery.

The check's constants were set here, so these are no figures to report: benchmarks/check.py has
those.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from skyfauna.check.order import Order, sizes_of, strata_of
from skyfauna.estimate.regression import Drawn, Part, Regression
from skyfauna.geometry import Array

PRECISION = 0.05


@dataclass(frozen=True)
class Case:
    windows: int
    occupied: float
    group: float
    """The mean animals in an occupied window."""
    clumping: float
    """The spread of the logarithm of that."""
    recall: float
    patchy: float = 0.5
    """The spread of the log odds of detection between windows."""
    false: float = 0.05
    """False boxes per animal."""
    blind: float = 0.0
    """The share of windows in which nothing is found."""
    rocks: float = 0.0
    """The share of windows with a crowd of false boxes."""


CASES = {
    "colony": Case(900, 0.8, 6, 0.8, 0.9),
    "colony, near perfect": Case(900, 0.8, 6, 0.8, 0.98, false=0.01),
    "colony, half missed": Case(900, 0.8, 6, 0.8, 0.5),
    "colony, blind patches": Case(900, 0.6, 8, 0.9, 0.95, blind=0.04),
    "colony, rock fields": Case(900, 0.6, 8, 0.9, 0.95, rocks=0.02),
    "colony, patchy": Case(900, 0.7, 7, 1.0, 0.8, patchy=2.0),
    "crowds, mostly missed": Case(300, 0.6, 30, 1.2, 0.25, patchy=1.5),
    "rookeries, mostly missed": Case(600, 0.3, 22, 1.6, 0.15, patchy=2.0, false=0.02, blind=0.1),
    "lone animals": Case(1500, 0.9, 1.5, 0.4, 0.95),
    "lone animals, poor": Case(1500, 0.5, 2.5, 0.6, 0.5, false=0.4),
    "sparse": Case(8000, 0.05, 5, 0.9, 0.9),
    "sparse, half missed": Case(8000, 0.05, 5, 0.9, 0.5),
    "sparse, herds missed": Case(8000, 0.05, 5, 0.9, 0.95, blind=0.1),
    "sparse, few herds missed": Case(8000, 0.05, 5, 0.9, 0.95, blind=0.04),
    "colony, half blind": Case(900, 0.7, 6, 0.9, 0.95, blind=0.5),
    "small": Case(120, 0.6, 6, 0.8, 0.85),
}


def population(case: Case, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Per window: the animals, the boxes' sums (count, doubt, weak scores), and the corrections."""
    n = case.windows
    rate = (case.group - 1) * rng.lognormal(-(case.clumping**2) / 2, case.clumping, n)
    true = (1 + rng.poisson(rate)) * (rng.random(n) < case.occupied)
    odds = case.recall / (1 - case.recall) * rng.lognormal(0, case.patchy, n)
    seen = rng.random(n) >= case.blind
    found = rng.binomial(true, seen * odds / (1 + odds))
    false = rng.poisson(case.false * (0.6 * true + 0.4 * true.mean()))
    false += rng.poisson(2 * case.group, n) * (rng.random(n) < case.rocks)
    weak = rng.binomial((true - found) * seen, 0.25) + rng.poisson(0.7 * false + 0.01)
    doubt = rng.gamma(found * 0.5 + false * 1.5 + 1e-9, 0.2)
    return true, np.column_stack([found + false, doubt, 0.4 * weak]), true - found + false


def replay(true: Array, x: Array, wrong: Array, rng: np.random.Generator) -> list[float]:
    order = Order(strata_of(x[:, 0], x[:, 2], x[:, 0] < 0), sizes_of(x[:, 0], x[:, 2]), rng)
    taken, gain, look = np.zeros(3, int), None, order.first.sum()
    while True:
        taken[order.next_stratum(taken, gain)] += 1
        if taken.sum() < min(look, len(true)):
            continue
        look = taken.sum() + max(2, taken.sum() // 12)
        own = [queue[:n] for queue, n in zip(order.queues, taken, strict=True)]
        rows = np.concatenate(own)
        cutoffs = np.concatenate([order.cutoffs[one[-1:]].repeat(len(one)) for one in own])
        inclusion = np.minimum(order.sizes[rows] * cutoffs, 1)
        drawn = Drawn(inclusion, order.sizes[rows], order.strata[rows])
        part = Part(true[rows], x[rows], x.sum(0))
        result = Regression(drawn, part, np.array([1, 0, 0]), 1).of(part)
        got, actions = result.estimate, 1 + wrong[rows]
        if max(got.high - got.total, got.total - got.low) <= PRECISION * got.total:
            covers = got.low - 1e-6 <= true.sum() <= got.high + 1e-6
            return [covers, got.total / true.sum() - 1, len(rows), actions.sum()]
        doubt, cost = (
            np.pad(one, (0, 3 - len(one))) for one in (result.doubt, drawn.sums(actions))
        )
        gain = order.gain(doubt, taken, (cost + 1) / (taken + 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    for name, case in CASES.items():
        rngs = map(np.random.default_rng, range(seeds))
        covers, bias, windows, actions = np.mean([replay(*population(case, r), r) for r in rngs], 0)
        print(
            f"{name:24} holds {covers:.1%}, bias {bias:+.2%},",
            f"{windows:,.0f} windows, {actions:,.0f} actions",
        )
