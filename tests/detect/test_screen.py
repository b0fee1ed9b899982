"""The screen, which lets the spotter skip empty ground, and its trial on a survey's own animals."""

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import detect, pixel_boxes
from skyfauna import api
from skyfauna.detect import screen_trial
from skyfauna.detect.general import General
from skyfauna.detect.spotter_graph import SpotterGraph
from skyfauna.geometry import iou
from skyfauna.simulate.pictures import animal, paint, pasture

PHOTOS, ANIMALS = 6, 3


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Lone simulated cattle: anywhere, and in a corner."""
    folder, rng = tmp_path_factory.mktemp("lone"), np.random.default_rng(0)
    for number in range(PHOTOS):
        rgb = pasture(rng, (500, 630), 2 / 30)
        for place in (rng.uniform(100, 200, 2), rng.uniform(300, 400, 2), (606, 478)):
            paint(rgb, animal(rng), np.array(place), 30, rng.uniform(0, 6), (2.5, 3.3))
        PIL.Image.fromarray(rgb).save(folder / f"{number}.jpg", quality=92)
    return folder


@pytest.fixture
def run(photos, tmp_path, monkeypatch):
    """Detection as on a large survey. It gives the boxes, the level, and the pixels inferred."""
    for name, value in (("_LEAST_TILES", 1), ("_SHARE_OF_TILES", 1), ("_LEAST_ANIMALS", 10)):
        monkeypatch.setattr(screen_trial, name, value)
    plain, pixels = SpotterGraph.__call__, []
    monkeypatch.setattr(SpotterGraph, "__call__", lambda s, x: pixels.append(x.size) or plain(s, x))
    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path / "cache"))

    def detected(name, **settings):
        pixels.clear()
        found = detect(photos, tmp_path / name, find=("cattle",), size=28, device="cpu", **settings)
        level = api.open_survey(tmp_path / name).record.model.screen_level
        return pixel_boxes(found), level, sum(pixels)

    return detected


def test_lone_animals_are_found_on_a_part_of_the_ground(run):
    whole, no_level, all_pixels = run("a.gpkg", screen=False)
    boxes, level, pixels = run("b.gpkg")  # its trial is answered by the cache
    assert (no_level, len(whole), len(boxes)) == (None, PHOTOS * ANIMALS, PHOTOS * ANIMALS)
    assert level is not None
    assert iou(whole[:, None], boxes).max(1).min() > 0.85
    assert 0 < pixels < 0.7 * all_pixels


def test_a_screen_that_misses_this_surveys_animals_is_not_used(run, monkeypatch):
    monkeypatch.setattr(General, "screen_odds", lambda _, rgb, places: np.full(len(places), -6.0))
    boxes, level, _ = run("a.gpkg")
    assert (len(boxes), level) == (PHOTOS * ANIMALS, None)


def test_a_trial_with_too_few_animals_skips_nothing(run, monkeypatch):
    monkeypatch.setattr(screen_trial, "_LEAST_ANIMALS", PHOTOS * ANIMALS + 1)
    assert run("a.gpkg")[1] is None


@given(st.lists(st.floats(-8, 8), min_size=40, max_size=300))
def test_the_level_passes_nearly_all_of_the_trials_animals_with_a_margin(odds):
    level = screen_trial.level_for(np.array(odds))
    assert level is None or np.mean(np.array(odds) < level + 0.999) <= 0.02
