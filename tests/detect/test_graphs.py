"""The CPU's 8-bit graphs against the torch networks that they stand for, with real weights."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from skyfauna.detect import graph, spotter_inference
from skyfauna.detect.encoder import ENCODER, Encoder, TorchTokens, crops_at
from skyfauna.detect.spotter_graph import SpotterGraph
from skyfauna.detect.spotter_inference import SpotterInference
from skyfauna.detect.spotter_network import in_torch
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.geometry import iou
from skyfauna.hub import MODELS, fetch
from skyfauna.imagery.photo import Photo

SPOTTER = MODELS / "spotter" / "spotter.safetensors"


@pytest.fixture
def seals(data):
    return Photo(str(min((data / "detection" / "harbor-seals").rglob("*.jpg")))).decode(250)


@pytest.fixture
def in_floats(monkeypatch):
    for module in ("spotter_network", "encoder"):
        floats = torch.device("cpu"), torch.float32
        monkeypatch.setattr(f"skyfauna.detect.{module}.runtime", lambda _, given=floats: given)


@pytest.mark.parametrize("model", ["spotter", "general"])
@pytest.mark.parametrize("largest", [None, 63], ids=["this CPU", "without VNNI"])
def test_the_spotters_maps_are_those_of_torch(model, largest, seals, in_floats, monkeypatch):
    if largest:
        monkeypatch.setattr(graph, "largest_weight", lambda: largest)
    weights, rgb = load_file(MODELS / model / "spotter.safetensors"), seals[None, :240, :224]
    exact = in_torch(weights, "cpu")(rgb)
    errors = (SpotterGraph(weights)(rgb) - exact)[exact[..., 0] > -1.5]
    assert len(errors) > 10
    assert np.abs(errors[:, :5]).mean(0).max() < 0.12


def test_the_cpu_finds_what_a_gpus_code_does_on_whole_mirror_images(seals, in_floats, monkeypatch):
    fast = SpotterInference.load(SPOTTER, 5, "cpu").spot(seals)
    monkeypatch.setattr(spotter_inference, "uses_gpu", lambda _: True)
    monkeypatch.setattr(spotter_inference, "_AROUND_HINT_PX", (400, 400))
    plain = SpotterInference.load(SPOTTER, 5, "cpu").spot(seals)
    plain = plain[plain.scores > 0.3]
    overlaps = iou(plain.xyxy[:, None], fast.xyxy)
    assert len(plain)
    assert overlaps.max(1).min() > 0.85
    assert fast.scores[overlaps.argmax(1)] == pytest.approx(plain.scores, abs=0.06)


def test_a_mirrored_picture_gives_the_mirrored_boxes(seals):
    spotter, rgb = SpotterInference.load(SPOTTER, 5, "cpu"), seals[:240, :224]
    boxes, mirrored = spotter.spot(rgb), spotter.spot(rgb[:, ::-1])
    x0, y0, x1, y1 = mirrored.xyxy.T
    overlaps = iou(boxes.xyxy[boxes.scores > 0.4, None], np.c_[224 - x1, y0, 224 - x0, y1])
    assert len(overlaps)
    assert overlaps.max(1).min() > 0.9


def test_the_second_looks_features_are_those_of_transformers(seals, in_floats):
    corners = np.random.default_rng(0).uniform(0, 200, (18, 2))
    crops = crops_at(seals, np.hstack([corners, corners + 30]))
    exact = Encoder(TorchTokens(fetch(ENCODER, QUIET), "cpu"))(crops)
    errors = np.linalg.norm(Encoder.load("cpu", QUIET)(crops) - exact, axis=1)
    assert (errors / np.linalg.norm(exact, axis=1)).mean() < 0.1


def test_weights_that_are_not_a_spotters_are_refused():
    for file, classes in ((SPOTTER, 2), (MODELS / "general" / "verifier.safetensors", 1)):
        with pytest.raises(UserError, match="not a spotter's weights"):
            SpotterInference.load(file, classes, "cpu")


def test_the_default_route_needs_no_torch_and_tells_nobody_of_its_use(simulated, tmp_path):
    """ONNX Runtime's reports come from native code, which a patched Python socket cannot see."""
    script = (
        "import sys; from skyfauna import api, settings\n"
        "api.detect(sys.argv[1], None, settings.DetectSettings(find=('cattle',), cache=False, "
        "device='cpu'))\n"
        "assert 'onnxruntime' in sys.modules and 'torch' not in sys.modules"
    )
    (home := tmp_path / "home").mkdir()
    hub = fetch(ENCODER, QUIET).parents[2]
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        kept = {name: os.environ[name] for name in ("PATH", "SKYFAUNA_CACHE")}
        given = {"HOME": home, "HF_HUB_CACHE": hub, "https_proxy": address, "http_proxy": address}
        photo = simulated / "photos" / "SIM_0003.JPG"
        subprocess.run([sys.executable, "-c", script, photo], env=kept | given, check=True)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert not list(home.rglob("*"))  # where it would keep its name for this computer
