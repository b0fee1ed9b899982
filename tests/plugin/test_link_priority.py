"""The order of the Pairs page, which needs no QGIS."""

import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from helpers import ROOT

module = runpy.run_path(ROOT / "plugin" / "review" / "link_priority.py")
Link, priorities = module["Link"], module["priorities"]


def link(fid, a, b, probability=0.6, lines=(1, 1), judged=False):
    return Link(fid, (a, b), probability, judged, tuple(f"line {n}" for n in lines), lines)


def test_a_link_that_splits_an_animal_comes_before_more_doubtful_ones_that_do_not():
    ring = [link(1, "a", "b", 0.5), link(2, "b", "c", 0.5), link(3, "c", "a", 0.5)]
    first, *rest = priorities([*ring, link(4, "c", "d", 0.8)])
    assert (first.fid, first.value, first.splits) == (4, pytest.approx(0.2), True)
    assert [one.splits for one in rest] == [False] * 3


def test_a_herds_first_match_leads_and_its_others_wait_their_turn():
    herd = [link(n, f"a{n}", f"b{n}", 0.9, (1, 2)) for n in range(9)]
    order = priorities([link(99, "x", "y", 0.6), *herd])
    assert [one.fid for one in order[:2]] == [0, 99]
    assert (order[0].herd, order[0].value) == (8, pytest.approx(0.9))
    # Once a person has matched one, the herd's movement is known.
    assert (
        priorities([link(99, "x", "y", 0.6), herd[0]._replace(judged=True), *herd[1:]])[0].fid == 99
    )


def animals(pairs):
    joined = np.zeros((12, 12))
    for a, b in pairs:
        joined[a, b] = 1
    return connected_components(joined, directed=False)[0]


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=16))
def test_a_link_splits_if_cutting_it_adds_an_animal(pairs):
    found = priorities([link(n, *pair) for n, pair in enumerate(pairs)])
    added = [animals(pairs[:n] + pairs[n + 1 :]) - animals(pairs) for n in range(len(pairs))]
    assert [one.splits for one in sorted(found)] == added
