"""The `owlvit` detector: OWL-ViT's or OWLv2's boxes, with calibrated scores."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from skyfauna.detect.calibration import Logits, best_boxes, evidence, log_odds
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import Model, is_download, model_folder
from skyfauna.detect.interface import Boxes
from skyfauna.detect.suppression import suppress_nested
from skyfauna.events import Reporter
from skyfauna.files import hash_of_files
from skyfauna.hub import MODELS, fetch, registry
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings
from skyfauna.species import Species, species_to_find

if TYPE_CHECKING:
    from skyfauna.detect.owlvit_network import Network

# Features are large, so only the likelier boxes are kept.
_LEAST_KEPT, _FAINTEST = 48, 0.001


class OwlVit(Model):
    kind = model_type = "owlvit"
    architecture = "OwlViTForObjectDetection"

    @classmethod
    def open(cls, settings: DetectSettings, reporter: Reporter) -> Self:
        """One that is asked for by name is fetched only when it first runs."""
        folder = None if is_download(settings.model) else model_folder(settings.model, reporter)
        species = species_to_find(settings.find, settings.length)
        return cls(species, settings.device, reporter, folder)

    def __init__(
        self,
        species: Sequence[Species],
        device: str,
        reporter: Reporter,
        folder: Path | None = None,
    ) -> None:
        """`folder` holds other weights of this architecture. They take the same calibration."""
        entry = registry()[self.kind]
        calibration = (MODELS / entry["calibration"]).read_text(encoding="utf-8")
        self._weights = json.loads(calibration)
        self._folder, self.device, self.reporter = folder, device, reporter
        self.species, self.labels = species, [one.label for one in species]
        self.name = folder.name if folder else self.kind
        self.threshold: float = entry["threshold"]
        self.tile_px: int = entry["tile_px"]
        self.animal_px: float = entry["animal_px"]
        self.pixel_scale: float = entry["pixel_scale"]
        # 8-bit arithmetic is calibrated for one set of weights, and other weights keep floats.
        self._ranges = MODELS / entry["ranges"] if "ranges" in entry and not folder else None
        files = sorted(folder.glob("*.safetensors")) if folder else filter(None, [self._ranges])
        self.model_hash = hash_of_files(calibration + entry["revision"], files)
        self.cache_key = repr((self.model_hash, species))

    def load(self) -> Capacity:
        return Capacity.of(self.device, self.network.tile_mb)

    @cached_property
    def network(self) -> "Network":
        folder = self._folder or fetch(self.kind, self.reporter)
        from skyfauna.detect.owlvit_network import Network

        return Network(folder, self, self._ranges)

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        opinions = self.network.run([tile.rgb for tile in tiles])
        return [self._boxes(logits, tile) for logits, tile in zip(opinions, tiles, strict=True)]

    def _boxes(self, logits: Logits, tile: Pixels) -> Boxes:
        terms, labels = evidence(logits, tile, self.species, self.animal_px)
        odds = log_odds(terms, self._weights["colour"])
        if tile.thermal:
            # One band may be panchromatic after all, so a plain likeness still counts.
            odds = np.maximum(odds, log_odds(terms, self._weights["thermal"]))
        boxes, rows = best_boxes(logits.xyxy, odds, labels)
        boxes = replace(boxes, features=logits.features[rows])
        if tile.thermal:
            # In colour a box within a box is often a pup by its mother. Here it is a warm head.
            boxes = boxes[suppress_nested(boxes.xyxy, boxes.scores)]
        return boxes[(np.arange(len(boxes)) < _LEAST_KEPT) | (boxes.scores > _FAINTEST)]


class OwlV2(OwlVit):
    kind = model_type = "owlv2"
    architecture = "Owlv2ForObjectDetection"
