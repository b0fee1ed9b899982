"""The spotter under each runtime, on one thread: the time per tile, and the error of its heat.

The error is in log odds, against torch in fp32, where the raw score is over 0.15. It needs
`./run python -m pip install --no-deps openvino`, which leaves out OpenVINO's telemetry package.
"""

import copy
import tempfile
import time
import timeit
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from calibrate import seal_scenes
from common import SEALS
from safetensors.numpy import load_file

from skyfauna.detect.general import General
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.spotter_graph import SpotterGraph
from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.geometry import Array
from skyfauna.hub import MODELS
from skyfauna.imagery.pixels import resized

Run = Callable[[Array], Array]


def calibrated(network: SpotterNetwork, tiles: list[Array], folder: str) -> Path:
    """Exported and quantised by the libraries' own tools."""
    from onnxruntime import quantization

    floats, whole = Path(folder, "floats.onnx"), Path(folder, "whole.onnx")
    network = copy.deepcopy(network)
    network.forward = network.raw_maps
    torch.onnx.export(network, (torch.tensor(tiles[0]),), floats, input_names=["rgb"], dynamo=False)
    samples = ({"rgb": tile} for tile in tiles)
    quantization.quantize_static(
        floats,
        whole,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize"],
    )
    return whole


def in_torch(network: SpotterNetwork, dtype: torch.dtype) -> Run:
    fast = torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16)(network.forward)
    return lambda rgb: fast(torch.tensor(rgb)).heat[0, 0].numpy()


def in_openvino(file: Path) -> Run:
    from openvino import Core

    compiled = Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda rgb: compiled(rgb)[0][0, 0]


def ours(graph: SpotterGraph) -> Run:
    return lambda rgb: graph(rgb)[0, ..., 0]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    rng, weights = np.random.default_rng(1), load_file(MODELS / General.kind / SPOTTER_WEIGHTS)
    scenes = (rgb for name in SEALS for rgb, _, _ in islice(seal_scenes(name, rng), 4))
    tiles = [np.tile(resized(rgb, (320, 320)), (1, 2, 2, 1)) for rgb in scenes]
    network = SpotterNetwork(1).eval()
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    exact = np.stack([*map(in_torch(network, torch.float32), tiles[1::2])])
    with tempfile.TemporaryDirectory() as folder:
        file = calibrated(network, tiles[::2], folder)
        makers: dict[str, Callable[[], Run]] = {
            "torch, fp32": lambda: in_torch(network, torch.float32),
            "torch, bf16": lambda: in_torch(network, torch.bfloat16),
            "OpenVINO, int8, calibrated": lambda: in_openvino(file),
            "ONNX Runtime, int8, our graph": lambda: ours(SpotterGraph(weights)),
        }
        for name, make in makers.items():
            start, run = time.monotonic(), make()
            ready = time.monotonic() - start
            error = np.abs(np.stack([*map(run, tiles[1::2])]) - exact)[exact > -1.7].mean()
            seconds = np.median(timeit.repeat(lambda r=run: r(tiles[0]), number=1, repeat=9))
            print(f"{name}: {1000 * seconds:.0f} ms, error {error:.3f}, ready in {ready:.2f} s")
