"""Measure models/owlvit-ranges.safetensors, which OWL-ViT's 8-bit layers are balanced by.

The pictures are seal train tiles, empty ground and simulated thermal scenes. No label is used.
"""

from itertools import islice

import numpy as np
from calibrate import seal_scenes, thermal_scenes
from common import SEALS, empty_ground
from safetensors.torch import save_file

from skyfauna.detect.owlvit_int8 import measured_ranges
from skyfauna.detect.owlvit_network import Network
from skyfauna.events import QUIET
from skyfauna.hub import MODELS, fetch, registry
from skyfauna.imagery.pixels import resized
from skyfauna.species import look_up

EACH = 6

if __name__ == "__main__":
    rng, entry = np.random.default_rng(0), registry()["owlvit"]
    scenes = [*(seal_scenes(name, rng) for name in SEALS), thermal_scenes(rng)]
    pictures = [rgb for kind in scenes for rgb, _, _ in islice(kind, EACH)]
    pictures += islice(empty_ground(rng), EACH)
    side = entry["tile_px"]
    network = Network(fetch("owlvit", QUIET), "owlvit", [look_up("seal")], side, "cpu")
    ranges = measured_ranges(
        network.tower.encoder,
        lambda: [network.run([resized(picture, (side, side))]) for picture in pictures],
    )
    save_file(ranges, MODELS / entry["ranges"])
