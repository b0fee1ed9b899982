"""A linear probe on the text model's box features, alone or together with a spotter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds, calibrated
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import Model, save_arrays, weights_of
from skyfauna.detect.interface import Boxes
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.spotter import SPOTTER_ANIMAL_PX, SPOTTER_CALIBRATION, SPOTTER_WEIGHTS, Spotter
from skyfauna.detect.suppression import SAME_ANIMAL_IOU, suppress
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres, iou
from skyfauna.imagery.pixels import Pixels, resized
from skyfauna.settings import DetectSettings
from skyfauna.species import Species

PROBE_WEIGHTS = "probe.safetensors"
_UNSEEN_LOG_ODDS = -5.0  # what a model is taken to say of a box that it did not propose


def probe_inputs(candidates: Boxes) -> Array:
    """Each box's features, the text model's own opinion, and a constant."""
    if candidates.features is None:
        raise ValueError("a probe needs the boxes' features")
    columns = candidates.features, as_log_odds(candidates.scores), np.ones(len(candidates))
    return np.column_stack(columns).astype(np.float32)


@dataclass(frozen=True)
class Probe:
    """Each array has a row for each column of `probe_inputs`."""

    animal: Array
    classes: Array
    growth: Array
    """To the log of the factor by which the person's boxes are wider, and taller."""

    def __call__(self, candidates: Boxes) -> Boxes:
        if not len(candidates):
            return Boxes()
        inputs, xyxy = probe_inputs(candidates), candidates.xyxy
        half = (xyxy[:, 2:] - xyxy[:, :2]) / 2 * np.exp((inputs @ self.growth).clip(-0.5, 0.5))
        boxes = np.hstack([centres(xyxy) - half, centres(xyxy) + half])
        scores, labels = expit(inputs @ self.animal), (inputs @ self.classes).argmax(1)
        return Boxes(boxes, scores.astype(float), labels, saturated=candidates.saturated)

    def save(self, path: Path) -> None:
        save_arrays(self, np.float32, path)


def combined(probed: Boxes, spotted: Boxes) -> Boxes:
    """The mean of the two models' log odds, and of their boxes, where both propose one animal."""
    both = Boxes.joined([probed, calibrated(spotted, SPOTTER_CALIBRATION)])
    if not len(both):
        return both
    odds, first = as_log_odds(both.scores), np.arange(len(both)) < len(probed)
    overlap = iou(both.xyxy[:, None], both.xyxy) * (first[:, None] != first)
    partner = (np.where(overlap > SAME_ANIMAL_IOU, overlap * both.scores**0.25, 0)).argmax(1)
    agreed = overlap[np.arange(len(both)), partner] > SAME_ANIMAL_IOU
    other = np.where(agreed, odds[partner], _UNSEEN_LOG_ODDS).clip(_UNSEEN_LOG_ODDS)
    xyxy = np.where(agreed[:, None], (both.xyxy + both.xyxy[partner]) / 2, both.xyxy)
    fused = replace(both, xyxy=xyxy, scores=expit((odds + other) / 2))
    return fused[suppress(fused.xyxy, fused.scores, 0.5)]


def text_model(base: Mapping[str, Any], device: str, reporter: Reporter) -> OwlVit:
    """As a probe's description says to ask it for boxes."""
    species = [Species(**one | {"looks_like": tuple(one["looks_like"])}) for one in base["species"]]
    detector = OwlVit(species, device, reporter)
    detector.pixel_scale, detector.knows_size = float(base["pixel_scale"]), bool(base["knows_size"])
    return detector


class Probed(Model):
    """It shares the text model's cache, so a survey that was searched once is re-ranked at once."""

    kind = "probe"
    weights: ClassVar[tuple[str, ...]] = (PROBE_WEIGHTS,)
    needs_features = has_own_classes = True

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        super().__init__(folder, settings, reporter)
        with weights_of("a probe", folder / PROBE_WEIGHTS):
            self._probe = Probe(**safetensors.numpy.load_file(folder / PROBE_WEIGHTS))
        self._base = base = text_model(self.description.base or {}, self.device, reporter)
        self.cache_key, self.species = base.cache_key, base.species
        self.tile_px, self.animal_px = base.tile_px, base.animal_px
        self.pixel_scale, self.knows_size = base.pixel_scale, base.knows_size

    def load(self) -> Capacity:
        return self._base.load()

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return self._base.detect(tiles)

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        found = self._rescored(boxes, tile)
        found = replace(found, xyxy=found.xyxy.clip(0, tile.rgb.shape[1::-1] * 2))
        return calibrated(found, self.description.calibration)

    def _rescored(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return self._probe(boxes)


class Combined(Probed):
    kind, weights = "combined", (SPOTTER_WEIGHTS, PROBE_WEIGHTS)

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        super().__init__(folder, settings, reporter)
        self._spotter = Spotter(folder, settings, reporter)

    def _rescored(self, boxes: Boxes, tile: Pixels) -> Boxes:
        taught, size = self.description, np.array(tile.rgb.shape[1::-1])
        zoom = taught.gsd_m / tile.gsd_m if taught.gsd_m and tile.gsd_m else tile.zoom.mean()
        shown = np.ceil(size * SPOTTER_ANIMAL_PX / taught.length_px / zoom).astype(int)
        spotted = self._spotter.inference.spot(resized(tile.rgb, tuple(shown.tolist())))
        spotted = replace(spotted, xyxy=spotted.xyxy * np.tile(size / shown, 2))
        return combined(self._probe(boxes), spotted)
