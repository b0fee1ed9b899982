import numpy as np
import pytest

from skyfauna.link.marginals import chosen_pairs, marginals


def test_probabilities_are_exact_where_the_candidates_form_a_tree():
    # Matchings: none (1), a (3), b (5), c (2), and a with c (6).
    found = marginals(np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([3.0, 5, 2]), (2, 2))
    assert found.probability == pytest.approx(np.array([9, 5, 8]) / 17, abs=1e-3)
    assert found.log_evidence(*np.zeros((2, 2), int), 1)[0] == pytest.approx(np.log(17), abs=1e-3)


def test_a_crowd_is_matched_though_no_single_pair_is_likely():
    old, new = np.indices((20, 20)).reshape(2, -1)
    pairs = chosen_pairs(old, new, marginals(old, new, np.full(400, 0.9), (20, 20)).probability)
    assert len(set(old[pairs])) == len(set(new[pairs])) == len(pairs) >= 15
