"""The fast mode's spotter. It marks where animals may be, and the text model has the last word."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from skyfauna.detect.capacity import Capacity
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.imagery.pixels import Pixels

if TYPE_CHECKING:
    from skyfauna.detect.spotting import Spotting

_TILES_A_BATCH = 8


class Sweeper(Detector):
    """It has no tiling of its own: it is shown the text model's tiles, made small."""

    name, labels, threshold = "sweeper", ("animal",), 0.0

    def __init__(self, weights: bytes, device: str) -> None:
        self.weights, self._device = weights, device
        self.model_hash = self.cache_key = hashlib.sha256(weights).hexdigest()

    @cached_property
    def _spotting(self) -> "Spotting":
        from skyfauna.detect.spotter_network import SpotterNetwork
        from skyfauna.detect.spotting import Spotting

        return Spotting(SpotterNetwork.of(self.weights, 1), self._device)

    def load(self) -> Capacity:
        capacity = self._spotting.capacity
        return replace(capacity, batch_size=max(capacity.batch_size, _TILES_A_BATCH))

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return self._spotting.glance([tile.rgb for tile in tiles], _TILES_A_BATCH)
