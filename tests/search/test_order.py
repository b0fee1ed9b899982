from collections import deque

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skyfauna.search.order import search
from skyfauna.settings import SearchSettings


def run(centres, counts, **settings):
    return search(centres, lambda images: counts[images].tolist(), SearchSettings(**settings))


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
    visits = run(centres, counts, neighbours=k, distance=d, hit=hit, seed=seed)
    assert [visit.image for visit in visits] == as_in_the_paper(centres, counts, k, d, hit, seed)


@given(st.integers(1, 200), st.floats(0.01, 1))
def test_the_budget_is_spent_and_never_passed(images, budget):
    centres = np.random.default_rng(0).uniform(0, 100, (images, 2))
    visits = run(centres, np.ones(images, int), budget=budget)
    assert len({visit.image for visit in visits}) == len(visits)
    assert budget * images - 1e-5 <= len(visits) < budget * images + 1


def test_a_herd_is_found_far_sooner_than_at_random():
    centres = np.argwhere(np.ones((40, 40))) * 30.0
    counts = (np.linalg.norm(centres - 400, axis=1) < 130).astype(int)
    sts, at_random = (
        sum(visit.found for visit in run(centres, counts, strategy=strategy, budget=0.2))
        for strategy in ("sts", "random")
    )
    assert sts == counts.sum() > 3 * at_random
