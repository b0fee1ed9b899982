import json
from collections import deque
from dataclasses import asdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT
from skyfauna.estimate import estimators
from skyfauna.search.intensity import EAGER, WARY
from skyfauna.search.order import Places, search
from skyfauna.settings import SearchSettings

GRID = np.argwhere(np.ones((40, 40))) * 30.0
HERD = (np.linalg.norm(GRID - 400, axis=1) < 130).astype(int)
strategies = st.sampled_from(["adaptive", "sts", "random"])


def run(centres, counts, prior=None, **settings):
    def look(images):
        return counts[images].tolist()

    return search(Places(centres, prior), look, SearchSettings(**settings))


def visits_to_find(counts, order, share=0.95):
    return int((counts[order].cumsum() < share * counts.sum()).sum()) + 1


def as_in_the_paper(centres, counts, k, d, hit, seed):
    """Algorithm 1 by brute force, restarted until nothing is left."""
    left, order, queue = np.random.default_rng(seed).permutation(len(centres)).tolist(), [], deque()
    while left:
        if queue:
            metres = np.linalg.norm(centres - centres[queue.popleft()], axis=1)
            sample = sorted((c for c in left if metres[c] <= d), key=metres.__getitem__)[:k]
        else:
            sample = left[:k]
        order += sample
        queue += [s for s in sample if counts[s] >= hit]
        left = [c for c in left if c not in sample]
    return order


@given(
    st.integers(1, 150), st.integers(1, 12), st.floats(0, 80), st.integers(1, 3), st.integers(0, 99)
)
def test_the_order_is_that_of_algorithm_1(images, k, d, hit, seed):
    rng = np.random.default_rng(seed)
    centres, counts = rng.uniform(0, 100, (images, 2)), rng.poisson(1, images)
    done = run(centres, counts, strategy="sts", neighbours=k, distance=d, hit=hit, seed=seed)
    assert done.units.tolist() == as_in_the_paper(centres, counts, k, d, hit, seed)


@given(st.integers(1, 200), st.floats(0.01, 1), strategies, st.sampled_from([0, 100]))
def test_the_budget_is_spent_and_the_chances_add_up_to_it(images, budget, strategy, extent):
    rng = np.random.default_rng(0)
    centres, counts = rng.uniform(0, extent, (images, 2)), rng.poisson(0.3, images) ** 5
    done = run(centres, counts, budget=budget, strategy=strategy)
    assert len(set(done.units)) == len(done.units) == round(done.inclusion.sum())
    assert budget * images - 1e-5 <= len(done.units) < budget * images + 1
    assert (done.inclusion > 0).all()
    assert not done.expected[done.units].any()


def test_a_herd_is_found_far_sooner_than_at_random_in_spite_of_false_detections():
    seen = HERD + (np.random.default_rng(0).random(len(HERD)) < 0.05)
    adaptive, sts, at_random = (
        np.mean(
            [visits_to_find(HERD, run(GRID, seen, strategy=one, seed=n).units) for n in range(5)]
        )
        for one in ("adaptive", "sts", "random")
    )
    assert max(adaptive, sts) < at_random / 5


def test_a_good_prior_helps_and_a_wrong_one_is_outgrown():
    good, wrong = (np.exp(-((GRID - at) ** 2).sum(1) / 200**2) for at in (400, 900))
    with_good, with_none, with_wrong = (
        np.mean([visits_to_find(HERD, run(GRID, HERD, p, seed=n).units, 0.5) for n in range(5)])
        for p in (good, None, wrong)
    )
    # A random order needs half of the grid for half of the herd. A search that never outgrew the
    # prior would need more, since the herd lies far from it.
    assert with_good < with_none < with_wrong < 0.4 * len(GRID)


def test_a_target_stops_early_and_still_draws_a_random_part():
    done = run(GRID, HERD, target=0.9)
    assert len(done.units) < len(GRID) / 2
    assert done.found.sum() >= 0.9 * HERD.sum()
    assert done.phases[-1] == "sample"


def test_sts_stops_when_its_restarts_are_spent():
    done = run(GRID, HERD, strategy="sts", restarts=0)
    assert "random" not in done.phases[done.phases.index("neighbour") :]
    assert len(done.units) < len(GRID) / 2


def test_the_shipped_settings_are_those_that_the_benchmark_chose():
    chosen = json.loads((ROOT / "benchmarks" / "search_settings.json").read_text())
    assert [asdict(EAGER), asdict(WARY)] == [chosen[one]["shipped"] for one in ("eager", "wary")]
    allowances = [estimators._ONE_MORE_GROUP, estimators._HERD_ALLOWANCE]
    assert allowances == chosen["allowances"]["shipped"]
