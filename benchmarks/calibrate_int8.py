"""Measure the ranges that balance a transformer's 8-bit layers. Give: owlvit or dinov2.

The pictures are seal train tiles, empty ground and simulated thermal scenes. No label is used.
"""

import sys
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import torch
from calibrate import seal_scenes, thermal_scenes
from common import SEALS, empty_ground
from safetensors.torch import save_file
from torch import Tensor, nn

from skyfauna.detect.encoder import Encoder, TorchTokens, crops_at
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.owlvit_network import Network
from skyfauna.events import QUIET
from skyfauna.hub import MODELS, fetch, registry
from skyfauna.imagery.pixels import resized
from skyfauna.species import look_up

EACH, CROPS = 6, 12  # pictures of each kind, and DINOv2's crops from each picture
LINEARS = {
    "owlvit": ("self_attn.q_proj", "self_attn.out_proj", "mlp.fc1", "mlp.fc2"),
    "dinov2": ("attention.q_proj", "attention.o_proj", "mlp.fc1", "mlp.fc2"),
}


def measured_ranges(model: str, blocks: Any, run: Callable[[], object]) -> dict[str, Tensor]:
    """The mean of each linear layer's input channels while `run` runs, and their reach from it."""
    seen: dict[str, list[Tensor]] = {}

    def recorder(name: str) -> Callable[[nn.Module, tuple[Tensor]], None]:
        def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
            tokens = inputs[0].flatten(0, 1).float()
            seen.setdefault(name, []).append(torch.stack([tokens.mean(0), *tokens.aminmax(dim=0)]))

        return record

    for number, layer in enumerate(blocks):
        for name, path in zip(("attend", "mix", "widen", "narrow"), LINEARS[model], strict=True):
            layer.get_submodule(path).register_forward_pre_hook(recorder(f"{number}.{name}"))
    run()
    ranges = {}
    for name, batches in seen.items():
        rows = torch.stack(batches)
        centre = rows[:, 0].mean(0)
        ranges[name] = torch.stack([centre, (rows - centre).abs().amax((0, 1))]).half()
    return ranges


if __name__ == "__main__":
    rng, entry = np.random.default_rng(0), registry()[model := sys.argv[1]]
    scenes = [*(seal_scenes(name, rng) for name in SEALS), thermal_scenes(rng)]
    pictures = [rgb for kind in scenes for rgb, _, _ in islice(kind, EACH)]
    pictures += islice(empty_ground(rng), EACH)
    if model == "owlvit":
        size = entry["tile_px"], entry["tile_px"]
        network = Network(fetch(model, QUIET), OwlVit([look_up("seal")], "cpu", QUIET))
        blocks = network.tower.encoder.layers
        ranges = measured_ranges(
            model, blocks, lambda: [network.run([resized(rgb, size)]) for rgb in pictures]
        )
    else:
        tokens, crops = TorchTokens(fetch(model, QUIET), "cpu"), []
        for rgb in pictures:
            corner = rng.uniform(0, rgb.shape[1::-1], (CROPS, 2))
            crops.append(
                crops_at(rgb, np.hstack([corner, corner + rng.uniform(10, 70, (CROPS, 1))]))
            )
        blocks = tokens.model.encoder.layer
        ranges = measured_ranges(model, blocks, lambda: Encoder(tokens)(np.concatenate(crops)))
    save_file(ranges, MODELS / entry["ranges"])
