"""The spotter, a small CenterNet-style network, as a detector: shipped, taught or trained."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from skyfauna.detect.calibration import calibrated
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import Model, model_folder
from skyfauna.detect.interface import Boxes
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.hub import fetch, registry
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings

if TYPE_CHECKING:
    from skyfauna.detect.spotter_inference import SpotterInference

SPOTTER_WEIGHTS, IMAGENET = "spotter.safetensors", "imagenet"
SPOTTER_ANIMAL_PX = 30  # model pixels to which animals are scaled for training. A guess
# The default Platt slope and offset, since focal loss leaves raw scores low and close together. A
# guess.
SPOTTER_CALIBRATION = 2.0, 1.5
_TILE_PX = 640  # model pixels per side of a tile. A guess


class Spotter(Model):
    kind = "spotter"
    weights: ClassVar[tuple[str, ...]] = (SPOTTER_WEIGHTS,)
    tile_px, animal_px = _TILE_PX, SPOTTER_ANIMAL_PX
    any_shape = has_own_classes = True
    faintest = 0.01
    """The lowest raw score that becomes a box. A guess."""

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        super().__init__(folder, settings, reporter)
        self.pixel_scale = self.animal_px / self.description.length_px
        self.species = [self.description.species(*settings.length[:1])]
        self.knows_size = self.species[0].length_m > 0

    @cached_property
    def inference(self) -> "SpotterInference":
        from skyfauna.detect.spotter_inference import SpotterInference

        classes = len(self.description.classes) or 1
        file = self.folder / SPOTTER_WEIGHTS
        return SpotterInference.load(file, classes, self.device, self.faintest)

    def load(self) -> Capacity:
        return self.inference.capacity

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return self.inference.spot_all([tile.rgb for tile in tiles])

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return calibrated(boxes, self.description.calibration)


def starting_weights(start: str, reporter: Reporter) -> Path:
    """The file from which a spotter's training begins."""
    if start == IMAGENET:
        return fetch(start, reporter) / "model.safetensors"
    other_kind = "kind" in registry().get(start, ())
    if other_kind or not (file := model_folder(start, reporter) / SPOTTER_WEIGHTS).is_file():
        raise UserError(
            f"--start {start} is not general, spotter, imagenet or a folder with a spotter."
        )
    return file
