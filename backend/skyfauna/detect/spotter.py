"""A spotter as a detector: the shipped one, or one that was taught or trained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import SPOTTER_ANIMAL_PX, SPOTTER_WEIGHTS, Description, hash_of
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Pixels
from skyfauna.species import Species

if TYPE_CHECKING:
    from skyfauna.detect.spotter_inference import SpotterInference

_SIZE_RANGE = 2.0  # either side of the typical animal


def calibrated(boxes: Boxes, calibration: Sequence[float]) -> Boxes:
    slope, offset = calibration
    return replace(boxes, scores=expit(slope * as_log_odds(boxes.scores) + offset))


def taught_size(description: Description, length_m: float | None = None) -> Species:
    length_m = length_m or description.length_px * (description.gsd_m or 0)
    sizes = length_m / _SIZE_RANGE, length_m * _SIZE_RANGE
    return Species(next(iter(description.classes), "animal"), *sizes, speed_m_s=0, looks_like=())


class Spotter(Detector):
    tile_px, animal_px, any_shape = 640, SPOTTER_ANIMAL_PX, True
    has_own_classes = True

    def __init__(
        self, folder: Path, description: Description, device: str, length_m: float | None
    ) -> None:
        """`length_m` replaces the typical length that it was taught on."""
        self._folder, self._description, self._device = folder, description, device
        self.name, self.labels, self.threshold = (
            folder.name,
            description.classes,
            description.threshold,
        )
        self.model_hash = self.cache_key = hash_of(folder, description)
        self.pixel_scale = SPOTTER_ANIMAL_PX / description.length_px
        self.species = [taught_size(description, length_m)]
        self.knows_size = self.species[0].length_m > 0

    @cached_property
    def _spotting(self) -> "SpotterInference":
        from skyfauna.detect.spotter_inference import SpotterInference
        from skyfauna.detect.spotter_network import SpotterNetwork

        network = SpotterNetwork.load(self._folder / SPOTTER_WEIGHTS, len(self.labels))
        return SpotterInference(network, self._device)

    def load(self) -> Capacity:
        return self._spotting.capacity

    def spot(self, picture: Array) -> Boxes:
        return self._spotting.spot([picture])[0]

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return self._spotting.spot([tile.rgb for tile in tiles])

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return calibrated(boxes, self._description.calibration)
