"""A linear probe on the text model's box features, alone or together with a spotter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import PROBE_WEIGHTS, SPOTTER_ANIMAL_PX, Description, hash_of
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.spotter import Spotter, calibrated
from skyfauna.detect.suppression import SAME_ANIMAL_IOU, suppress
from skyfauna.errors import UserError
from skyfauna.geometry import Array, centres, iou
from skyfauna.imagery.pixels import Pixels, resized

_UNSEEN_LOG_ODDS = -5.0  # what a model is taken to say of a box that it did not propose
SPOTTER_CALIBRATION = 2.0, 1.5  # a focal loss leaves raw scores low and close together


def probe_inputs(candidates: Boxes) -> Array:
    """Each box's features, the text model's own opinion, and a constant."""
    if candidates.features is None:
        raise ValueError("a probe needs the boxes' features")
    opinion = as_log_odds(candidates.scores)
    return np.column_stack([candidates.features, opinion, np.ones(len(candidates))]).astype(
        np.float32
    )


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
        labels = (inputs @ self.classes).argmax(1)
        return Boxes(
            boxes, expit(inputs @ self.animal).astype(float), labels, saturated=candidates.saturated
        )

    def save(self, path: Path) -> None:
        path.write_bytes(
            safetensors.numpy.save(
                {k: v.astype(np.float32, order="C") for k, v in vars(self).items()}
            )
        )

    @classmethod
    def load(cls, path: Path) -> "Probe":
        try:
            return cls(**safetensors.numpy.load_file(path))
        except (OSError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(f"{path} is damaged, or is not a probe's weights.") from error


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


class Probed(Detector):
    """It shares the text model's cache, so a survey that was searched once is re-ranked at once."""

    needs_features = has_own_classes = True

    def __init__(
        self, folder: Path, description: Description, base: OwlVit, spotter: Spotter | None
    ) -> None:
        self._description, self._base, self._spotter = description, base, spotter
        self._probe = Probe.load(folder / PROBE_WEIGHTS)
        self.name, self.labels, self.threshold = (
            folder.name,
            description.classes,
            description.threshold,
        )
        self.model_hash, self.cache_key = hash_of(folder, description), base.cache_key
        self.species, self.knows_size = base.species, base.knows_size
        self.tile_px, self.animal_px, self.pixel_scale = (
            base.tile_px,
            base.animal_px,
            base.pixel_scale,
        )

    def load(self) -> Capacity:
        return self._base.load()

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return self._base.detect(tiles)

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        found, taught = self._probe(boxes), self._description
        if self._spotter:
            zoom = taught.gsd_m / tile.gsd_m if taught.gsd_m and tile.gsd_m else tile.zoom.mean()
            size = np.array(tile.rgb.shape[1::-1])
            width, height = (
                np.ceil(size * SPOTTER_ANIMAL_PX / taught.length_px / zoom).astype(int).tolist()
            )
            spotted = self._spotter.spot(resized(tile.rgb, (width, height)))
            found = combined(
                found, replace(spotted, xyxy=spotted.xyxy * np.tile(size / (width, height), 2))
            )
        found = replace(found, xyxy=found.xyxy.clip(0, tile.rgb.shape[1::-1] * 2))
        return calibrated(found, taught.calibration)
