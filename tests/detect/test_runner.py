"""Batches, lanes, tile sizes and the forecast of time."""

import time

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from helpers import Heard, detect, field, pixel_boxes, raster
from skyfauna.detect import progress
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.outcomes import Outcome
from skyfauna.detect.spotter_inference import SpotterInference
from skyfauna.detect.tiles import Tiling
from skyfauna.errors import UserError
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo


def test_what_is_spotted_in_a_picture_does_not_depend_on_its_batch(simulated):
    rgb = Photo(str(simulated / "photos" / "SIM_0003.JPG")).decode()
    pictures = [rgb[40 * n :, 50 * n :][:90, :90] // (1 + n) for n in range(5)]
    network = SpotterInference.load(MODELS / "spotter" / "spotter.safetensors", 5, "cpu")
    together = network.spot_all(pictures)
    assert any(map(len, together))
    for picture, boxes in zip(pictures, together, strict=True):
        assert np.array_equal(network.spot(picture).scores, boxes.scores)


def test_a_gpu_that_runs_out_of_memory_gets_smaller_batches_and_loses_no_tile():
    def gpu(room):
        def work(batch):
            if len(batch) > room:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return [-item for item in batch]

        return work

    capacity = Capacity(batch_size=16)
    assert capacity.through(gpu(5), range(21)) == [-item for item in range(21)]
    assert capacity.batch_size == 4
    with pytest.raises(UserError, match="--device cpu"):
        capacity.through(gpu(0), range(3))


def test_tiles_that_finish_out_of_order_keep_their_places(blobs, tmp_path, monkeypatch):
    boxes = [(40 + 110 * n, 30 + 45 * n, 70 + 110 * n, 46 + 45 * n) for n in range(8)]
    plain, waits = blobs.detect, iter(np.random.default_rng(0).uniform(0, 0.02, 1000).tolist())
    monkeypatch.setattr(blobs, "load", lambda: Capacity(lanes=4))
    monkeypatch.setattr(blobs, "detect", lambda tiles: time.sleep(next(waits)) or plain(tiles))
    found = detect(raster(tmp_path / "a.tif", field(900, 500, boxes)), tmp_path / "a.gpkg")
    assert pixel_boxes(found) == pytest.approx(np.array(boxes), abs=1)


@given(st.integers(1, 3000), st.integers(40, 700), st.floats(0, 0.5))
def test_snug_tiles_cover_the_image_with_the_overlap_asked_for(width, side, overlap):
    tiles = list(Tiling((width, 30), (side, side), overlap, 2 * side, snug=True))
    x0, _, x1, _ = np.array([tile.window for tile in tiles]).T
    assert (x0[0], x1[-1]) == (0, width)
    assert (x1[:-1] - x0[1:] >= side * overlap - 1).all()
    assert (x1[:-1] - x0[1:] <= side * overlap + 4).all()
    assert all(tile.size[0] == 2 * tile.window.size[0] <= 2 * side for tile in tiles)


def test_the_expected_time_leaves_out_loading_and_cached_tiles(monkeypatch):
    now, heard = [0], Heard()
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    (counter := progress.Progress("Detecting", heard)).expect(5000)
    for tile in range(1100):
        now[0] += 0 if tile < 1000 else 60 if tile == 1000 else 2
        counter.tile_done(Outcome(None, None, fresh=tile >= 1000))
    ((message, figures),) = heard.notes
    assert figures == {"seconds": 2 * (5000 - 1005)}
    assert "2.2 hours" in message


def test_the_time_left_is_fair_though_the_costly_photos_come_first(blobs, tmp_path, monkeypatch):
    now, left = [0.0], []
    for number in range(120):
        PIL.Image.fromarray(field(60, 40, [(9, 9, 39, 25)] * (number < 60))).save(
            tmp_path / f"{number:03}.png"
        )

    class Timing(Heard):
        def time_left(self, stage, seconds):
            left.append((now[0], seconds))

    class Costed(progress.Progress):
        def tile_done(self, outcome):
            now[0] += 3 if outcome.boxes else 1
            super().tile_done(outcome)

    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr("skyfauna.intake.run.Progress", Costed)
    found = detect(tmp_path, tmp_path / "a.gpkg", Timing(), size=30, cache=False)
    assert list(found["image"]) == sorted(found["image"])
    ratios = [seconds / (now[0] - at) for at, seconds in left if 60 < at < now[0] - 60]
    assert len(ratios) > 40
    assert ratios == pytest.approx([1] * len(ratios), abs=0.2)


def test_numpy_keeps_to_one_thread_while_tiles_run_side_by_side():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with Capacity(lanes=2).executor() as lanes:
            assert lanes.submit(threads).result() == {1}
        assert threads() == {2}
