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

# Features are large to cache, so a tile keeps only its best boxes and any others above a score.
_LEAST_KEPT = 48  # boxes per tile that are kept whatever their score. A guess
_FAINTEST = 0.001  # the calibrated score above which further boxes are kept. A guess


class OwlVit(Model):
    kind = model_type = "owlvit"
    architecture = "OwlViTForObjectDetection"

    @classmethod
    def open(cls, settings: DetectSettings, reporter: Reporter) -> Self:
        """A registry model is not downloaded until it first runs."""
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
        """`folder` may hold other weights of this architecture. They get the same calibration."""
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
        # The 8-bit ranges were measured on the registry's weights, so other weights run in floats.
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
        outputs = self.network.run([tile.rgb for tile in tiles])
        return [self._boxes(logits, tile) for logits, tile in zip(outputs, tiles, strict=True)]

    def _boxes(self, logits: Logits, tile: Pixels) -> Boxes:
        terms, labels = evidence(logits, tile, self.species, self.animal_px)
        odds = log_odds(terms, self._weights["colour"])
        if tile.thermal:
            # A single band may be panchromatic rather than thermal, so the colour score counts too.
            odds = np.maximum(odds, log_odds(terms, self._weights["thermal"]))
        boxes, rows = best_boxes(logits.xyxy, odds, labels)
        boxes = replace(boxes, features=logits.features[rows])
        if tile.thermal:
            # In thermal imagery a nested box is a warm head. In colour it is often a pup, and
            # stays.
            boxes = boxes[suppress_nested(boxes.xyxy, boxes.scores)]
        return boxes[(np.arange(len(boxes)) < _LEAST_KEPT) | (boxes.scores > _FAINTEST)]


class OwlV2(OwlVit):
    kind = model_type = "owlv2"
    architecture = "Owlv2ForObjectDetection"
