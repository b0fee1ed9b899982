"""OWL-ViT's image tower under each runtime: seconds a tile, and its features' error.

It needs `./run python -m pip install openvino nncf onnx onnxruntime`. OpenVINO reports its use to
its makers unless you run `opt_in_out --opt_out` first.
"""

import copy
import tempfile
import time
import timeit
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from calibrate import seal_scenes
from common import SEALS
from safetensors.torch import load_file
from skyfauna.detect.int8 import weight_levels
from skyfauna.detect.owlvit_int8 import Int8Tower

from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.owlvit_network import Network
from skyfauna.events import QUIET
from skyfauna.hub import MODELS, fetch, registry
from skyfauna.imagery.pixels import resized
from skyfauna.species import look_up

Run = Callable[[torch.Tensor], Any]


class Hidden(torch.nn.Module):
    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.tower(values)[0]


def openvino(onnx: Path, samples: list[torch.Tensor] | None) -> Run:
    import nncf
    from openvino import Core

    model = Core().read_model(onnx)
    if samples:
        pictures = nncf.Dataset([one.numpy() for one in samples])
        model = nncf.quantize(model, pictures, model_type=nncf.ModelType.TRANSFORMER)
    compiled = Core().compile_model(model, "CPU")
    return lambda values: compiled(values.numpy())[0]


def onnxruntime(onnx: Path, int8: bool) -> Run:
    from onnxruntime import InferenceSession, quantization

    if int8:
        kinds = {"op_types_to_quantize": ["MatMul"], "per_channel": True}
        quantization.quantize_dynamic(onnx, onnx := onnx.with_stem("int8"), **kinds)
    session = InferenceSession(onnx)
    return lambda values: session.run(None, {"values": values.numpy()})[0]


def ours(tower: Any) -> Run:
    ranges = load_file(MODELS / registry()["owlvit"]["ranges"])
    made = Int8Tower(copy.deepcopy(tower), ranges, weight_levels(torch.device("cpu")))
    return lambda values: made(values)[0]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    rng = np.random.default_rng(1)
    scenes = (rgb for name in SEALS for rgb, _, _ in islice(seal_scenes(name, rng), 3))
    tile, *samples = (
        (torch.tensor(resized(rgb, (768, 768))).permute(2, 0, 1)[None] - 116.0) / 68
        for rgb in scenes
    )
    tower = Network(fetch("owlvit", QUIET), OwlVit([look_up("seal")], "cpu", QUIET)).tower.float()
    exact = (stock := Hidden(tower).eval())(tile)
    with tempfile.TemporaryDirectory() as folder:
        onnx = Path(folder, "tower.onnx")
        torch.onnx.export(stock, (tile,), onnx, input_names=["values"], dynamo=False)
        makers: dict[str, Callable[[], Run]] = {
            "torch, fp32": lambda: stock,
            "torch, calibrated int8": lambda: ours(tower),
            "torch, bf16": lambda: torch.autocast("cpu", torch.bfloat16)(stock.forward),
            "ONNX Runtime, fp32": lambda: onnxruntime(onnx, False),
            "ONNX Runtime, dynamic int8": lambda: onnxruntime(onnx, True),
            "OpenVINO": lambda: openvino(onnx, None),
            "OpenVINO, calibrated int8": lambda: openvino(onnx, samples),
            "torch.compile, fp32": lambda: torch.compile(stock),
        }
        for name, make in makers.items():
            start = time.monotonic()
            got = torch.as_tensor((run := make())(tile)).float()
            ready = time.monotonic() - start
            seconds = np.median(timeit.repeat(lambda: run(tile), number=1, repeat=5))
            error = ((got - exact).norm(dim=2) / exact.norm(dim=2)).mean()
            print(f"{name}: {seconds:.3f} s, error {error:.1%}, ready in {ready:.0f} s", flush=True)
