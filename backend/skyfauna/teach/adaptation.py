"""Fine-tuning the general model on one survey's labels, with cross-validation.

One copy of the spotter is fine-tuned per fold, without that fold's labels, so that every label also
serves for validation. The copies' weights are averaged (Wortsman et al. 2022, model soups), then
interpolated with the starting weights to retain what those had learnt (the same authors' WiSE-FT).
"""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from skyfauna.detect.calibration import as_log_odds, fit_logistic
from skyfauna.detect.capacity import cores
from skyfauna.detect.encoder import Encoder, crops_at
from skyfauna.detect.exemplars import Exemplars
from skyfauna.detect.general import FAINTEST, General, verified, worth_a_look
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.spotter_inference import SpotterInference
from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.detect.suppression import covered_shares
from skyfauna.detect.tiles import zoom_for
from skyfauna.detect.verifier import VERIFIER_WEIGHTS, Verifier
from skyfauna.events import Reporter, track
from skyfauna.geometry import Array
from skyfauna.teach.assessment import Outcome, Taught
from skyfauna.teach.fine_tune import FineTune, progress_to
from skyfauna.teach.patches import Patch, TrainingSet, cut_patches, marked_first
from skyfauna.teach.splits import folds_of
from skyfauna.teach.trainer import Trainer

# These were set on the development splits of benchmarks/teaching.py.
_FOLDS = 3  # cross-validation folds
_MOST_STEPS = 700  # training steps per fold
_LEARNING_RATE = 3e-4  # AdamW's, at the peak of the schedule
_MOST_PATCHES = 400  # patches cut from the imagery
_INITIAL_SHARE = 0.16  # share of the time allowed for running the starting model
_MINE_AT = 0.3  # share of each fine-tune after which hard negatives are mined
# The fine-tuned weights' shares to try, each with a bonus that favours it when labels are few. The
# bonus is in average precision, and is divided by the square root of the number of animals.
_BLENDS = {0.0: 0.0, 0.4: 0.35, 0.75: 0.0}
_MIX_PRECISION = np.array([6.0, 6.0, 1.0])  # of the Gaussian prior on the verifier's `mix` weights
_PROBE_PRECISION = 400.0  # of the Gaussian prior on its `probe` weights
_MARKED_PER_PATCH = 8  # marked animals per patch that the verifier scores. A guess
_MARKED_QUANTILE = 0.05  # of those scores, taken as an animal's lowest. A guess
# Log odds below that quantile, from which an unmarked box is a hard negative.
_NEGATIVE_MARGIN = 2.0
_MOST_CANDIDATES = 40  # candidates kept per patch, beyond its number of marked animals
_DUPLICATE_OVERLAP = 0.6  # a box that overlaps a better one by this share is ignored
_STAGE = "Teaching"


class Adaptation:
    def __init__(
        self, training_set: TrainingSet, start: Path, device: str, seed: int, reporter: Reporter
    ) -> None:
        self._training_set, self._start = training_set, start
        self._device, self._seed = device, seed
        self._reporter, self._rng = reporter, np.random.default_rng(seed)
        self._verifier = Verifier.load(start / VERIFIER_WEIGHTS)
        self._encoder = Encoder.load(device, reporter, cores())
        self._initial = self._trainer().network
        self._folds = folds_of(training_set.examples, _FOLDS)

    def _trainer(self) -> Trainer:
        classes = len(self._training_set.classes)
        return Trainer(classes, self._start / SPOTTER_WEIGHTS, self._device, self._seed)

    def run(self, deadline: float) -> Taught:
        """Fine-tune and validate until `deadline`, a time on `time.monotonic`."""
        training_set = self._training_set
        examples = [*training_set.examples, *training_set.unlabelled]
        zooms = [zoom_for(1 / training_set.zoom(one, 1), General) for one in examples]
        patches = cut_patches(
            examples, zooms, _MOST_PATCHES, self._rng, self._reporter, unmarked=True
        )
        started = time.monotonic()
        found = self._initial_candidates(patches, started + _INITIAL_SHARE * (deadline - started))
        # Reserve time to validate each fold's two blends on its share of those patches.
        checking_s = (time.monotonic() - started) * 2 / _FOLDS
        negatives = self._hard_negatives(patches, found)

        validated: dict[float, list[Outcome]] = {blend: [] for blend in _BLENDS}
        tuned = []
        for fold in range(_FOLDS):
            until = time.monotonic() + (deadline - time.monotonic()) / (_FOLDS - fold) - checking_s
            tuned.append(self._fine_tuned(patches, found, negatives, fold, until))
            regions = {n: self._region(patches[n], fold) for n in found}
            held = [n for n in found if patches[n].meets(regions[n])]
            for blend, parts in validated.items():
                own = self._inference(_blended(self._initial, tuned[-1:], blend))
                seen = {n: self._candidates(own, patches[n]) if blend else found[n] for n in held}
                each = [Outcome.of(patches[n], seen[n], "centre", regions[n]) for n in held]
                parts.append(Outcome.joined(each))
        self._reporter.progress(_STAGE, 100, 100)

        before = self._outcome(validated[0], [self._verifier] * _FOLDS)
        if len(training_set.classes) > 1:
            # The starting model lacks these classes, so only the most fine-tuned blend is of use.
            validated = {max(validated): validated[max(validated)]}
        outcomes = {blend: self._cross_validated(parts) for blend, parts in validated.items()}
        bonus_scale = max(before.animals, 1) ** -0.5
        blend = max(
            outcomes, key=lambda one: outcomes[one].average_precision + bonus_scale * _BLENDS[one]
        )
        writers = {
            SPOTTER_WEIGHTS: _blended(self._initial, tuned, blend).save,
            VERIFIER_WEIGHTS: _refitted(self._verifier, Outcome.joined(validated[blend])).save,
        }
        return Taught(General, outcomes[blend], writers, before)

    def _inference(self, network: SpotterNetwork) -> SpotterInference:
        return SpotterInference(network.arrays(), self._device, FAINTEST, cores())

    def _features(self, patch: Patch, boxes: Array) -> Array:
        return self._encoder(crops_at(patch.pixels.rgb, patch.own(boxes), zoom=patch.scale))

    def _candidates(self, inference: SpotterInference, patch: Patch) -> Boxes:
        boxes = patch.found(inference.spot)
        boxes = boxes[covered_shares(boxes.xyxy, boxes.scores) < _DUPLICATE_OVERLAP]
        most = patch.holds(patch.example.boxes).sum() + _MOST_CANDIDATES
        boxes = boxes[np.argsort(-boxes.scores)[: min(most, worth_a_look(boxes.scores).sum())]]
        return replace(boxes, features=self._features(patch, boxes.xyxy))

    def _initial_candidates(self, patches: Sequence[Patch], deadline: float) -> dict[int, Boxes]:
        """The starting model's candidates, by patch, for as many patches as time allows."""
        inference, found = self._inference(self._initial), {}
        order = marked_first(patches, self._rng)
        for number in track(order, len(order), "Reading labels", self._reporter):
            found[number] = self._candidates(inference, patches[number])
            if time.monotonic() > deadline and len(found) >= 2 * _FOLDS:
                break
        return found

    def _hard_negatives(
        self, patches: Sequence[Patch], found: Mapping[int, Boxes]
    ) -> dict[int, Array]:
        """By patch, which candidates the verifier scores far below the marked animals."""

        def opinion(features: Array | None) -> Array:
            return np.empty(0) if features is None else self._verifier.opinion(features)

        least = -np.inf
        if not all(one.example.complete for one in patches):
            own = ((patches[n], patches[n].example.boxes) for n in found)
            marked = np.concatenate(
                [
                    opinion(self._features(one, boxes[one.holds(boxes)][:_MARKED_PER_PATCH]))
                    for one, boxes in own
                ]
            )
            least = (
                np.quantile(marked, _MARKED_QUANTILE) - _NEGATIVE_MARGIN if len(marked) else least
            )
        return {number: opinion(boxes.features) < least for number, boxes in found.items()}

    def _region(self, patch: Patch, fold: int) -> Array:
        """The box of the patch's image that this fold holds out. It is empty if unlabelled."""
        return self._folds.get(patch.example.image.location, np.zeros((_FOLDS, 4)))[fold]

    def _fine_tuned(
        self,
        patches: Sequence[Patch],
        found: Mapping[int, Boxes],
        negatives: Mapping[int, Array],
        fold: int,
        deadline: float,
    ) -> SpotterNetwork:
        trainer = self._trainer()
        trainer.freeze_first_layers()
        trainer.freeze_norms()
        fitting = [
            replace(one, example=one.example.without(self._region(one, fold)[None]))
            for one in patches
        ]
        fine_tune = FineTune(trainer, fitting, self._training_set.match == "iou", self._rng)
        for number, boxes in found.items():
            fine_tune.note(number, boxes, negatives[number])

        def report(share: float) -> None:
            self._reporter.progress(_STAGE, int(100 * (fold + share) / _FOLDS), 100)

        progress = progress_to(deadline, trainer, _MOST_STEPS, report)
        fine_tune.run(_LEARNING_RATE, progress, _MINE_AT)
        fine_tune.mine()
        fine_tune.run(_LEARNING_RATE, progress)
        return trainer.network

    def _cross_validated(self, folds: Sequence[Outcome]) -> Outcome:
        """Score each fold with a verifier that was refitted on the other folds."""
        others = (Outcome.joined([*folds[:n], *folds[n + 1 :]]) for n in range(len(folds)))
        return self._outcome(folds, [_refitted(self._verifier, rest) for rest in others])

    def _outcome(self, folds: Sequence[Outcome], verifiers: Sequence[Verifier]) -> Outcome:
        """The folds joined, with the scores that a real run would give, including exemplars."""
        boxes = Boxes.joined([*map(verified, (one.boxes for one in folds), verifiers)])
        if exemplars := Exemplars.among(boxes, len(self._training_set.classes)):
            boxes = exemplars.rescored(boxes)
        return replace(Outcome.joined(folds), boxes=boxes)


def _blended(
    initial: SpotterNetwork, tuned: Sequence[SpotterNetwork], share: float
) -> SpotterNetwork:
    """Interpolate from the initial weights towards the mean of the tuned ones, by `share`."""
    network, states = copy.deepcopy(initial), [one.state_dict() for one in tuned]
    for name, value in network.state_dict().items():
        if value.is_floating_point():
            mean = torch.stack([state[name] for state in states]).mean(0)
            value.lerp_(mean, 1.0 if name.startswith("classify") else share)
    return network


def _refitted(verifier: Verifier, validated: Outcome) -> Verifier:
    """Refit the verifier by logistic regression, with its current weights as the prior."""
    if (features := validated.boxes.features) is None:
        return verifier
    evidence = verifier.evidence(as_log_odds(validated.boxes.scores), features)
    inputs = np.hstack([evidence, verifier.standardised(features)])
    prior = np.concatenate([verifier.mix, verifier.probe]).astype(float)
    precision = np.concatenate([_MIX_PRECISION, np.full(len(verifier.probe), _PROBE_PRECISION)])
    weights = fit_logistic(inputs, validated.right, prior, precision, options={"maxiter": 100})
    return replace(verifier, mix=weights[: len(verifier.mix)], probe=weights[len(verifier.mix) :])
