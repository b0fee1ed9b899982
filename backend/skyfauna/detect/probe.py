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
_UNSEEN_LOG_ODDS = -5.0  # assigned to a model for a box that it did not propose. A guess
_MAX_GROWTH = 0.5  # the greatest change that a probe makes to a box's log width or height. A guess
_SCORE_POWER = 0.25  # two models' boxes are paired by IoU times score to this power. A guess
_FUSED_IOU = 0.5  # IoU for non-maximum suppression of the fused boxes. A guess


def probe_inputs(candidates: Boxes) -> Array:
    """Each box's features, the text model's log odds, and a constant."""
    if candidates.features is None:
        raise ValueError("a probe needs the boxes' features")
    columns = candidates.features, as_log_odds(candidates.scores), np.ones(len(candidates))
    return np.column_stack(columns).astype(np.float32)


@dataclass(frozen=True)
class Probe:
    """Linear weights for a box's score, class and size, with a row per `probe_inputs` column."""

    animal: Array
    classes: Array
    growth: Array
    """Box regression: predicts the log of the labelled box's width and height over this box's."""

    def __call__(self, candidates: Boxes) -> Boxes:
        if not len(candidates):
            return Boxes()
        inputs, xyxy = probe_inputs(candidates), candidates.xyxy
        half = (
            (xyxy[:, 2:] - xyxy[:, :2])
            / 2
            * np.exp((inputs @ self.growth).clip(-_MAX_GROWTH, _MAX_GROWTH))
        )
        boxes = np.hstack([centres(xyxy) - half, centres(xyxy) + half])
        scores, labels = expit(inputs @ self.animal), (inputs @ self.classes).argmax(1)
        return Boxes(boxes, scores.astype(float), labels, saturated=candidates.saturated)

    def save(self, path: Path) -> None:
        save_arrays(self, np.float32, path)


def combined(probed: Boxes, spotted: Boxes) -> Boxes:
    """Fuse two models' boxes: where both propose an animal, average their log odds and boxes."""
    both = Boxes.joined([probed, calibrated(spotted, SPOTTER_CALIBRATION)])
    if not len(both):
        return both
    odds, first = as_log_odds(both.scores), np.arange(len(both)) < len(probed)
    overlap = iou(both.xyxy[:, None], both.xyxy) * (first[:, None] != first)
    partner = (np.where(overlap > SAME_ANIMAL_IOU, overlap * both.scores**_SCORE_POWER, 0)).argmax(
        1
    )
    agreed = overlap[np.arange(len(both)), partner] > SAME_ANIMAL_IOU
    other = np.where(agreed, odds[partner], _UNSEEN_LOG_ODDS).clip(_UNSEEN_LOG_ODDS)
    xyxy = np.where(agreed[:, None], (both.xyxy + both.xyxy[partner]) / 2, both.xyxy)
    fused = replace(both, xyxy=xyxy, scores=expit((odds + other) / 2))
    return fused[suppress(fused.xyxy, fused.scores, _FUSED_IOU)]


def text_model(base: Mapping[str, Any], device: str, reporter: Reporter) -> OwlVit:
    """The OWL-ViT detector with the settings that a probe was trained on."""
    species = [Species(**one | {"looks_like": tuple(one["looks_like"])}) for one in base["species"]]
    detector = OwlVit(species, device, reporter)
    detector.pixel_scale, detector.knows_size = float(base["pixel_scale"]), bool(base["knows_size"])
    return detector


class Probed(Model):
    """OWL-ViT rescored by a probe. They share a cache, so earlier tiles need no new inference."""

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
    """A probe and a spotter, with their boxes fused."""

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
