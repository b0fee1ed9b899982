"""The default detector: a spotter of any animal, then slower models on its candidates alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.capacity import Capacity, on_one_thread
from skyfauna.detect.folder import SPOTTER_WEIGHTS, VERIFIER_WEIGHTS, Description, hash_of
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.namer import Namer
from skyfauna.detect.spotter import calibrated, taught_size
from skyfauna.detect.suppression import covered_shares
from skyfauna.detect.verifier import Encoder, Verifier, crops_at
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings
from skyfauna.species import species_to_find

if TYPE_CHECKING:
    from skyfauna.detect.spotter_inference import SpotterInference

ANIMAL_PX, USEFUL_ZOOM = 28, 3.6  # the size, and the enlargement, that training/ centres on
# Raw scores, set on the development splits. A hint gets a second look only beside clear boxes, so
# that empty ground stays cheap.
FAINTEST, _HINT, _CANDIDATE, _CLEAR = 0.12, 0.16, 0.25, 0.33
_HINTS_PER_CLEAR = 2
_FREE_OVERLAP, _OVERLAP_COST = 0.2, 8.0  # a share of the smaller box, and log odds per share
_UNCHECKED = 0.25  # the share of its score that a box keeps without a second look


class General(Detector):
    """The shipped model, or one that `teach` made from it."""

    tile_px, animal_px, useful_zoom = 640, ANIMAL_PX, USEFUL_ZOOM
    any_shape = finds_scale = looks_twice = follows_verdicts = True
    stretches = False

    def __init__(
        self, folder: Path, description: Description, settings: DetectSettings, reporter: Reporter
    ) -> None:
        self._folder, self._description, self._reporter = folder, description, reporter
        self._device, self._fast = settings.device, settings.fast
        self.name, self.threshold = folder.name, description.threshold
        self.pixel_scale = min(ANIMAL_PX / description.length_px, USEFUL_ZOOM)
        self.has_own_classes, self._namer = bool(description.classes), None
        if self.has_own_classes:
            self.species = [taught_size(description, next(iter(settings.length), None))]
            self.labels, self.knows_size = description.classes, self.species[0].length_m > 0
        else:
            self.species = species_to_find(settings.find, settings.length)
            self.labels = [one.label for one in self.species]
            self.knows_size = all(one.has_own_length for one in self.species)
            if len(self.species) > 1:
                self._namer = Namer(self.species, self._device, reporter)
        self.model_hash, self.needs_features = hash_of(folder, description), not self._fast
        self.cache_key = repr((self.model_hash, self._fast, self._namer and self.species))

    @cached_property
    def _spotting(self) -> "SpotterInference":
        from skyfauna.detect.spotter_inference import SpotterInference
        from skyfauna.detect.spotter_network import SpotterNetwork

        classes = len(self._description.classes) or 1
        network = SpotterNetwork.load(self._folder / SPOTTER_WEIGHTS, classes)
        return SpotterInference(network, self._device, FAINTEST)

    @cached_property
    def _second_look(self) -> tuple[Verifier, Encoder]:
        with on_one_thread():
            return Verifier.load(self._folder / VERIFIER_WEIGHTS), Encoder(
                self._device, self._reporter
            )

    def load(self) -> Capacity:
        _ = self._fast or self._second_look, self._namer and self._namer.network
        return self._spotting.capacity

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        spotted = self._spotting.spot([tile.rgb for tile in tiles])
        return [self._judged(boxes, tile) for boxes, tile in zip(spotted, tiles, strict=True)]

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return without_repeats(boxes)

    def _judged(self, boxes: Boxes, tile: Pixels) -> Boxes:
        if self._fast:
            boxes = calibrated(boxes, self._description.calibration)
        else:
            (verifier, encoder), worthy = self._second_look, worth_a_look(boxes.scores)
            features = encoder(crops_at(tile.rgb, boxes.xyxy[worthy]))
            checked = verified(replace(boxes[worthy], features=features), verifier)
            rest = calibrated(boxes[~worthy], self._description.calibration)
            blank = np.zeros((len(rest), verifier.looks(features).shape[1]), np.float16)
            rest = replace(rest, scores=_UNCHECKED * rest.scores, features=blank)
            boxes = Boxes.joined([checked, rest]) or checked
        return replace(boxes, labels=self._namer(boxes, tile)) if self._namer else boxes


def without_repeats(boxes: Boxes) -> Boxes:
    """A second box on an animal loses its score. A clear animal beside another keeps enough."""
    overlap = (covered_shares(boxes.xyxy, boxes.scores) - _FREE_OVERLAP).clip(0)
    return replace(boxes, scores=expit(as_log_odds(boxes.scores) - _OVERLAP_COST * overlap))


def worth_a_look(scores: Array) -> Array:
    """Which of one picture's raw boxes get the second look."""
    most = (scores >= _CANDIDATE).sum() + _HINTS_PER_CLEAR * (scores >= _CLEAR).sum()
    return (np.argsort(-scores, kind="stable").argsort() < most) & (scores >= _HINT)


def verified(candidates: Boxes, verifier: Verifier) -> Boxes:
    if candidates.features is None:
        return candidates
    odds = verifier.log_odds(as_log_odds(candidates.scores), candidates.features)
    scores = expit(odds).astype(np.float64)
    return replace(candidates, scores=scores, features=verifier.looks(candidates.features))
