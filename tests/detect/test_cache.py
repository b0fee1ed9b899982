import shutil
from contextlib import closing

import numpy as np
import pytest

from helpers import Heard, detect, field, raster
from skyfauna import api
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.interface import Boxes
from skyfauna.files import cache_folder
from skyfauna.store import RESULTS, cache_bytes


@pytest.fixture
def mosaic(tmp_path):
    grain = np.random.default_rng(0).integers(0, 20, (600, 600, 3), dtype="uint8")
    return raster(
        tmp_path / "a.tif", field(600, 600, [(50, 50, 80, 66), (500, 500, 530, 516)]) + grain
    )


def test_a_new_threshold_or_a_moved_file_costs_no_inference(mosaic, tmp_path, blobs):
    assert len(detect(mosaic, tmp_path / "a.gpkg", threshold=0.95)) == 0
    blobs.tiles.clear()
    assert len(detect(shutil.copy(mosaic, tmp_path / "b.tif"), tmp_path / "a.gpkg")) == 2
    assert not blobs.tiles


@pytest.mark.parametrize(
    "change", [{"find": ("sea lion",)}, {"cache": False}, {"sensor": "thermal"}]
)
def test_what_would_change_the_answer_misses_the_cache(change, mosaic, tmp_path, blobs):
    detect(mosaic, tmp_path / "a.gpkg", tile=300, overlap=0)
    detect(mosaic, tmp_path / "a.gpkg", tile=300, overlap=0, **change)
    assert len(blobs.tiles) == 8


def test_a_stopped_run_resumes_where_it_was(mosaic, tmp_path, blobs):
    class Stopping(Heard):
        def progress(self, stage, done, total):
            if done == 6:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        detect(mosaic, tmp_path / "a.gpkg", Stopping())
    assert not (tmp_path / "a.gpkg").exists()
    assert len(detect(mosaic, tmp_path / "a.gpkg")) == 2
    windows = [tile.window for tile in blobs.tiles]
    assert len(set(windows)) == 25
    # Only tiles that were in hand when it stopped are done twice.
    assert [windows.count(window) for window in windows[:6]] == [1] * 6


def test_the_limit_drops_what_was_used_longest_ago_and_clear_drops_all(blobs):
    boxes = Boxes(np.ones((2000, 4)), np.ones(2000), np.zeros(2000, int), saturated=True)
    cache = ResultCache(1, Heard())
    for number in range(40):
        cache.put(bytes([number]), boxes)
        assert cache.get(bytes([0])).saturated
    assert cache.get(bytes([1])) is None
    assert len(cache.get(bytes([39]))) == 2000
    cache.close()
    assert 500_000 < cache_bytes() <= 1_000_000
    assert api.cache(clear=True).figures["bytes"] == 0


def test_a_damaged_cache_does_not_stop_a_survey(mosaic, tmp_path, blobs):
    cache_folder().mkdir()
    (cache_folder() / RESULTS).write_bytes(b"damaged" * 1000)
    assert len(detect(mosaic, tmp_path / "a.gpkg", heard := Heard())) == 2
    assert "is not in use" in heard


def test_boxes_without_features_take_little_room_and_come_back_as_they_were(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path))
    features = np.zeros((400, 384), np.float16)
    features[7] = 0.5
    boxes = Boxes(np.zeros((400, 4)), np.zeros(400), np.zeros(400, int), features)
    with closing(ResultCache(1, Heard())) as cache:
        for number in range(20):  # 6 MB, were the zeros stored
            cache.put(bytes([number]), boxes)
        assert np.array_equal(cache.get(b"\0", with_features=True).features, features)
