"""The default detector: the spotter proposes animals of any kind, and the verifier checks them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from scipy.special import expit

from skyfauna.detect.calibration import as_log_odds, calibrated
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.encoder import Encoder, crops_at
from skyfauna.detect.exemplars import LEAST_SCORE
from skyfauna.detect.folder import weights_of
from skyfauna.detect.interface import Boxes
from skyfauna.detect.namer import Namer
from skyfauna.detect.spotter import SPOTTER_WEIGHTS, Spotter
from skyfauna.detect.suppression import covered_shares
from skyfauna.detect.verifier import VERIFIER_WEIGHTS, Verifier
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings
from skyfauna.species import species_to_find

if TYPE_CHECKING:
    from skyfauna.detect.screen import Screen

SCREEN_WEIGHTS = "screen.safetensors"
ANIMAL_PX = 28  # the length of animal that training/ centres on
USEFUL_ZOOM = 3.6  # the most that training/ enlarges a small one
# The spotter's raw scores, set on the development splits of benchmarks/species.py.
FAINTEST = 0.12  # the lowest that becomes a box
_CANDIDATE = 0.25  # from here, a box always gets the second look
_HINT = 0.16  # from here, it may get one beside clear boxes, so that empty ground stays cheap
_CLEAR = 0.33  # from here, a box is clear
_HINTS_PER_CLEAR = 2  # weaker boxes that each clear one lets in. From the same splits
# Soft non-maximum suppression, from the same splits.
_FREE_OVERLAP = 0.2  # the share of the smaller box that may be covered at no cost
_OVERLAP_COST = 8.0  # log odds per further share
_UNCHECKED = 0.25  # the share of its score that a box keeps without a second look. A guess


class General(Spotter):
    """The shipped model, or one that `teach` made from it."""

    kind, weights = "general", (SPOTTER_WEIGHTS, VERIFIER_WEIGHTS)
    animal_px, useful_zoom, faintest = ANIMAL_PX, USEFUL_ZOOM, FAINTEST
    finds_scale = looks_twice = follows_verdicts = True
    stretches = has_own_classes = False

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        super().__init__(folder, settings, reporter)
        self.pixel_scale = min(self.pixel_scale, USEFUL_ZOOM)
        self._fast, self.needs_features = settings.fast, not settings.fast
        self.has_own_classes = bool(self.labels)
        if not self.has_own_classes:
            self.species = species_to_find(settings.find, settings.length)
            self.labels = [one.label for one in self.species]
            self.knows_size = all(one.has_own_length for one in self.species)
        self._namer = Namer(self.species, self.device, reporter) if len(self.species) > 1 else None
        self.cache_key = repr((self.model_hash, self._fast, self._namer and self.species))
        # Only the shipped model has a screen, which would miss what a taught one has learnt.
        self.can_screen = (folder / SCREEN_WEIGHTS).exists()

    @cached_property
    def _second_look(self) -> tuple[Verifier, Encoder]:
        verifier = Verifier.load(self.folder / VERIFIER_WEIGHTS)
        return verifier, Encoder.load(self.device, self.reporter)

    @cached_property
    def _screen(self) -> "Screen":
        from skyfauna.detect.screen import Screen

        with weights_of("a screen", self.folder / SCREEN_WEIGHTS):
            return Screen(safetensors.numpy.load_file(self.folder / SCREEN_WEIGHTS))

    def screen_odds(self, rgb: Array, places: Array) -> Array:
        return self._screen.odds_at(rgb, places)

    def load(self) -> Capacity:
        _ = self._fast or self._second_look, self._namer and self._namer.text_model.network
        _ = self.can_screen and self._screen
        return super().load()

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        level = self.screen_level
        marks = None if level is None else lambda rgb: self._screen.log_odds(rgb) >= level
        spotted = self.inference.spot_all([tile.rgb for tile in tiles], screen=marks)
        return [*map(self._checked, spotted, tiles)]

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return without_repeats(boxes)

    def _checked(self, boxes: Boxes, tile: Pixels) -> Boxes:
        if not boxes:
            return boxes
        if self._fast:
            boxes = calibrated(boxes, self.description.calibration)
        else:
            # Hints are let in by clear boxes that the verifier upholds, so clutter lets in few.
            likely = boxes.scores >= _CANDIDATE
            first = self._verified(boxes[likely], tile)
            upheld = (boxes.scores[likely] >= _CLEAR) & (first.scores >= LEAST_SCORE)
            worthy = worth_a_look(boxes.scores, int(upheld.sum()))
            checked = Boxes.joined([first, self._verified(boxes[worthy & ~likely], tile)])
            rest = calibrated(boxes[~worthy], self.description.calibration)
            blank = np.zeros((len(rest), Encoder.channels), np.float16)
            rest = replace(rest, scores=_UNCHECKED * rest.scores, features=blank)
            boxes = Boxes.joined([checked, rest])
        return replace(boxes, labels=self._namer(boxes, tile)) if self._namer else boxes

    def _verified(self, boxes: Boxes, tile: Pixels) -> Boxes:
        verifier, encoder = self._second_look
        return verified(replace(boxes, features=encoder(crops_at(tile.rgb, boxes.xyxy))), verifier)


def without_repeats(boxes: Boxes) -> Boxes:
    """Soft non-maximum suppression, which a clear animal that touches another survives."""
    overlap = (covered_shares(boxes.xyxy, boxes.scores) - _FREE_OVERLAP).clip(0)
    return replace(boxes, scores=expit(as_log_odds(boxes.scores) - _OVERLAP_COST * overlap))


def worth_a_look(scores: Array, clear: int | None = None) -> Array:
    """Which of one picture's raw boxes get the second look, given how many are clear animals."""
    clear = (scores >= _CLEAR).sum() if clear is None else clear
    most = (scores >= _CANDIDATE).sum() + _HINTS_PER_CLEAR * clear
    return (np.argsort(-scores, kind="stable").argsort() < most) & (scores >= _HINT)


def verified(candidates: Boxes, verifier: Verifier) -> Boxes:
    if candidates.features is None:
        return candidates
    odds = verifier.log_odds(as_log_odds(candidates.scores), candidates.features)
    scores = expit(odds).astype(np.float64)
    return replace(candidates, scores=scores, features=verifier.looks(candidates.features))
