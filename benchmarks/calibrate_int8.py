"""Measure models/owlvit-ranges.safetensors, which OWL-ViT's 8-bit layers are balanced by.

The pictures are seal train tiles, empty ground and simulated thermal scenes. No label is used.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import torch
from calibrate import seal_scenes, thermal_scenes
from common import SEALS, empty_ground
from safetensors.torch import save_file
from torch import Tensor, nn

from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.owlvit_int8 import linears_of
from skyfauna.detect.owlvit_network import Network
from skyfauna.events import QUIET
from skyfauna.hub import MODELS, fetch, registry
from skyfauna.imagery.pixels import resized
from skyfauna.species import look_up

EACH = 6


def measured_ranges(encoder: Any, run: Callable[[], object]) -> dict[str, Tensor]:
    """The mean of each linear layer's input channels while `run` runs, and their reach from it."""
    seen: dict[str, list[Tensor]] = {}

    def recorder(name: str) -> Callable[[nn.Module, tuple[Tensor]], None]:
        def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
            tokens = inputs[0].flatten(0, 1).float()
            seen.setdefault(name, []).append(torch.stack([tokens.mean(0), *tokens.aminmax(dim=0)]))

        return record

    for number, layer in enumerate(encoder.layers):
        for name, (first, *_) in linears_of(layer).items():
            first.register_forward_pre_hook(recorder(f"{number}.{name}"))
    run()
    ranges = {}
    for name, batches in seen.items():
        rows = torch.stack(batches)
        centre = rows[:, 0].mean(0)
        ranges[name] = torch.stack([centre, (rows - centre).abs().amax((0, 1))]).half()
    return ranges


if __name__ == "__main__":
    rng, entry = np.random.default_rng(0), registry()["owlvit"]
    scenes = [*(seal_scenes(name, rng) for name in SEALS), thermal_scenes(rng)]
    pictures = [rgb for kind in scenes for rgb, _, _ in islice(kind, EACH)]
    pictures += islice(empty_ground(rng), EACH)
    side = entry["tile_px"]
    network = Network(fetch("owlvit", QUIET), OwlVit([look_up("seal")], "cpu", QUIET))
    ranges = measured_ranges(
        network.tower.encoder,
        lambda: [network.run([resized(picture, (side, side))]) for picture in pictures],
    )
    save_file(ranges, MODELS / entry["ranges"])
