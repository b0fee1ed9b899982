"""Each fast path against its plain reference."""

import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skyfauna.detect.int8 import Int8Conv, Int8Linear, weight_levels

from helpers import Heard, detect, field, pixel_boxes, raster
from skyfauna.detect import progress, spotter_inference
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.outcomes import Outcome
from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.detect.tiles import Tiling
from skyfauna.errors import UserError
from skyfauna.geometry import iou
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo

LEVELS = weight_levels(torch.device("cpu"))
in_8_bits = pytest.mark.skipif(not LEVELS, reason="This CPU works in floats.")


@in_8_bits
@pytest.mark.parametrize("size", [1, 50])
def test_an_8_bit_linear_layer_survives_an_outlying_channel_and_larger_inputs(size):
    torch.manual_seed(0)
    plain, spreads = torch.nn.Linear(64, 32).requires_grad_(False), torch.ones(64)
    spreads[3], plain.weight[:, 3] = 200, plain.weight[:, 3] / 200
    values = size * spreads * torch.randn(40, 64) + 5
    fast = Int8Linear(plain.weight, plain.bias, torch.stack([5 + 0 * spreads, 3 * spreads]), LEVELS)
    error = fast((values - fast.centre) * fast.gain) - plain(values)
    assert error.std() < 0.02 * size
    fast.add_to(total := torch.ones(40, 32), (values - fast.centre) * fast.gain)
    assert (total - 1 - plain(values)).std() < 0.02 * size


@in_8_bits
@torch.no_grad()
def test_an_8_bit_convolution_matches_floats():
    torch.manual_seed(0)
    plain, values = torch.nn.Conv2d(16, 8, 3, 2, 1), torch.randn(1, 16, 21, 30).relu()
    assert (Int8Conv(plain, LEVELS)(values) - plain(values)).abs().max() < 0.03


def test_the_fast_spotter_finds_what_the_plain_one_does(data, monkeypatch):
    rgb = Photo(str(min((data / "detection" / "harbor-seals").rglob("*.jpg")))).decode(250)
    network = SpotterNetwork.load(MODELS / "spotter" / "spotter.safetensors", 5)
    fast = spotter_inference.SpotterInference(network, "cpu").spot(rgb)
    monkeypatch.setattr(spotter_inference, "weight_levels", lambda _: 0)
    monkeypatch.setattr(spotter_inference, "_fold_norms", lambda _: None)
    monkeypatch.setattr(spotter_inference, "_CONTEXT_CELLS", 100)
    plain = spotter_inference.SpotterInference(network, "cpu").spot(rgb)
    plain = plain[plain.scores > 0.3]
    overlaps = iou(plain.xyxy[:, None], fast.xyxy)
    assert len(plain)
    assert overlaps.max(1).min() > 0.85
    assert fast.scores[overlaps.argmax(1)] == pytest.approx(plain.scores, abs=0.06)


def test_what_is_spotted_in_a_picture_does_not_depend_on_its_batch(simulated):
    rgb = Photo(str(simulated / "photos" / "SIM_0003.JPG")).decode()
    pictures = [rgb[40 * n :, 50 * n :][:90, :90] // (1 + n) for n in range(5)]
    network = spotter_inference.SpotterInference(
        SpotterNetwork.load(MODELS / "spotter" / "spotter.safetensors", 5), "cpu"
    )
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
