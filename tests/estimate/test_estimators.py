from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyfauna.estimate import estimators
from skyfauna.estimate.interval import log_normal
from skyfauna.estimate.regression import Drawn, Part, Regression
from skyfauna.search.order import Places, search
from skyfauna.settings import SearchSettings

populations = st.lists(st.integers(0, 50), min_size=5, max_size=8).map(np.array)


@given(populations, st.integers(2, 4))
def test_a_random_sample_is_unbiased_in_total_and_variance(counts, n):
    chances = np.full(n, n / len(counts))
    every = [
        estimators.horvitz_thompson(counts[[*s]], chances)
        for s in combinations(range(len(counts)), n)
    ]
    assert np.mean([e.total for e in every]) == pytest.approx(counts.sum())
    assert np.mean([e.variance for e in every]) == pytest.approx(np.var([e.total for e in every]))
    assert all(e.low <= e.total + 1e-9 < e.high for e in every)


@given(populations, st.lists(st.integers(0, 3), min_size=8, max_size=8), st.integers(2, 4))
def test_adaptive_clusters_are_unbiased_in_total_and_variance(counts, networks, n):
    networks = np.array(networks[: len(counts)])
    totals, sizes, every = np.bincount(networks, counts), np.bincount(networks), []
    for sample in combinations(networks, n):
        met, drawn = np.unique(sample), list(sample)
        ht = estimators.cluster_horvitz_thompson(totals[met], sizes[met], len(counts), n)
        hh = estimators.cluster_hansen_hurwitz(totals[drawn], sizes[drawn], len(counts))
        every.append([ht.total, hh.total, hh.variance])
    ht, hh, variance = np.array(every).T
    assert (ht.mean(), hh.mean()) == pytest.approx((counts.sum(), counts.sum()))
    assert variance.mean() == pytest.approx(hh.var(), abs=1e-6)


@pytest.mark.parametrize("strategy", ["adaptive", "sts"])
def test_the_total_after_a_search_is_unbiased_where_scaling_by_area_is_not(strategy):
    centres = np.argwhere(np.ones((20, 20))) * 30.0
    counts = np.random.default_rng(0).poisson(
        4 * (np.linalg.norm(centres - 200, axis=1) < 110) + 0.05
    )
    places, rows = Places(centres), []
    for seed in range(150):
        settings = SearchSettings(strategy=strategy, budget=0.3, seed=seed)
        done = search(places, lambda units: counts[units].tolist(), settings)
        got = estimators.horvitz_thompson(done.found, done.inclusion[done.units])
        rows.append([got.total, got.low <= counts.sum() <= got.high, done.found.mean() * 400])
    total, covered, scaled = np.mean(rows, 0)
    assert total == pytest.approx(counts.sum(), rel=0.04)
    assert covered > 0.9
    assert scaled > 1.4 * counts.sum()


def test_an_audit_corrects_false_and_missed_detections():
    rng = np.random.default_rng(0)
    true = rng.poisson(3, 600) * (rng.random(600) < 0.25)
    found, rows = rng.binomial(true, 0.6) + rng.poisson(0.05, 600), []
    halves = np.flatnonzero(found), np.flatnonzero(found == 0)
    for _ in range(300):
        drawn = np.concatenate([rng.choice(half, 20, replace=False) for half in halves])
        chances = np.repeat([20 / len(half) for half in halves], 20)
        sample = Drawn(chances, chances / 20, np.repeat([0, 1], 20))
        part = Part(true[drawn], found[drawn, None], found.sum(keepdims=True))
        got = Regression(sample, part, np.ones(1), 1).of(part).estimate
        rows.append([got.total, got.low <= true.sum() <= got.high])
    assert found.sum() < 0.75 * true.sum()
    assert np.mean(rows, 0)[0] == pytest.approx(true.sum(), rel=0.03)
    assert np.mean(rows, 0)[1] > 0.93


def test_a_products_interval_is_that_of_simulated_products():
    a, b = np.random.default_rng(0).lognormal([[5], [0.4]], [[0.2], [0.1]], (2, 200_000))
    got = log_normal(np.median(a), a.var()) * log_normal(np.median(b), b.var())
    assert (got.low, got.high) == pytest.approx(np.quantile(a * b, [0.025, 0.975]), rel=0.02)
    assert got.se == pytest.approx((a * b).std(), rel=0.02)


def test_finding_nothing_in_a_sample_does_not_prove_there_is_nothing():
    got = estimators.horvitz_thompson(np.zeros(100), np.full(100, 0.1))
    assert (got.total, got.low) == (0, 0)
    assert got.high == pytest.approx(-9 * np.log(0.025))
