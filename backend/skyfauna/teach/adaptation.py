"""The general model, adapted to one survey's labels.

A copy of the spotter is fine-tuned without each fold of the labels, so that every label also
serves as a held-out one. The copies are then averaged (Wortsman et al. 2022, model soups), and
blended with the starting weights, which keeps what those knew (the same authors' WiSE-FT).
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
_FOLDS, _MOST_STEPS, _RATE = 3, 700, 3e-4  # steps per fold
_MOST_PATCHES, _FIRST_LOOK = 400, 0.16  # the second as a share of the time
_MINE_AT = 0.3  # of each fine-tune
# By the fine-tuned share: the lead in AP that it is given, times the root of the number of animals.
_BLENDS = {0.0: 0.0, 0.4: 0.35, 0.75: 0.0}
_MIX_PULL, _PROBE_PULL = np.array([6.0, 6.0, 1.0]), 400.0  # precisions of the weights' priors
_UNLIKE = 2.0  # log odds below nearly all marked animals, past which an unmarked box is clutter
_MOST_CANDIDATES = 40  # weak ones per patch, beyond the animals that it holds
_REPEAT = 0.6  # the overlap with a better box that makes one neither an animal nor clutter
_STAGE = "Teaching"


class Adaptation:
    def __init__(
        self, lesson: TrainingSet, start: Path, device: str, seed: int, reporter: Reporter
    ) -> None:
        self._lesson, self._start, self._device, self._seed = lesson, start, device, seed
        self._reporter, self._rng = reporter, np.random.default_rng(seed)
        self._verifier = Verifier.load(start / VERIFIER_WEIGHTS)
        self._encoder = Encoder.load(device, reporter, cores())
        self._first = self._trainer().network
        self._folds = folds_of(lesson.examples, _FOLDS)

    def _trainer(self) -> Trainer:
        classes = len(self._lesson.classes)
        return Trainer(classes, self._start / SPOTTER_WEIGHTS, self._device, self._seed)

    def run(self, deadline: float) -> Taught:
        lesson = self._lesson
        examples = [*lesson.examples, *lesson.unlabelled]
        zooms = [zoom_for(1 / lesson.zoom(one, 1), General) for one in examples]
        patches = cut_patches(
            examples, zooms, _MOST_PATCHES, self._rng, self._reporter, unmarked=True
        )
        started = time.monotonic()
        found = self._first_look(patches, started + _FIRST_LOOK * (deadline - started))
        # Each fold's two blends are checked on its own share of those patches.
        checking_s = (time.monotonic() - started) * 2 / _FOLDS
        clutter = self._clutter(patches, found)

        judged: dict[float, list[Outcome]] = {blend: [] for blend in _BLENDS}
        tuned = []
        for fold in range(_FOLDS):
            until = time.monotonic() + (deadline - time.monotonic()) / (_FOLDS - fold) - checking_s
            tuned.append(self._fine_tuned(patches, found, clutter, fold, until))
            regions = {n: self._region(patches[n], fold) for n in found}
            held = [n for n in found if patches[n].meets(regions[n])]
            for blend, parts in judged.items():
                own = self._inference(_blended(self._first, tuned[-1:], blend))
                seen = {n: self._candidates(own, patches[n]) if blend else found[n] for n in held}
                each = [Outcome.of(patches[n], seen[n], "centre", regions[n]) for n in held]
                parts.append(Outcome.joined(each))
        self._reporter.progress(_STAGE, 100, 100)

        before = self._outcome(judged[0], [self._verifier] * _FOLDS)
        if len(lesson.classes) > 1:
            judged = {max(judged): judged[max(judged)]}  # the start knows nothing of these classes
        outcomes = {blend: self._cross_validated(parts) for blend, parts in judged.items()}
        lead = max(before.animals, 1) ** -0.5
        blend = max(outcomes, key=lambda one: outcomes[one].average_precision + lead * _BLENDS[one])
        writers = {
            SPOTTER_WEIGHTS: _blended(self._first, tuned, blend).save,
            VERIFIER_WEIGHTS: _refitted(self._verifier, Outcome.joined(judged[blend])).save,
        }
        return Taught(General, outcomes[blend], writers, before)

    def _inference(self, network: SpotterNetwork) -> SpotterInference:
        return SpotterInference(network.arrays(), self._device, FAINTEST, cores())

    def _features(self, patch: Patch, boxes: Array) -> Array:
        return self._encoder(crops_at(patch.pixels.rgb, patch.own(boxes), zoom=patch.scale))

    def _candidates(self, inference: SpotterInference, patch: Patch) -> Boxes:
        boxes = patch.found(inference.spot)
        boxes = boxes[covered_shares(boxes.xyxy, boxes.scores) < _REPEAT]
        most = patch.holds(patch.example.boxes).sum() + _MOST_CANDIDATES
        boxes = boxes[np.argsort(-boxes.scores)[: min(most, worth_a_look(boxes.scores).sum())]]
        return replace(boxes, features=self._features(patch, boxes.xyxy))

    def _first_look(self, patches: Sequence[Patch], deadline: float) -> dict[int, Boxes]:
        """The starting model's candidates, by patch, for as long as there is time."""
        inference, found = self._inference(self._first), {}
        order = marked_first(patches, self._rng)
        for number in track(order, len(order), "Reading labels", self._reporter):
            found[number] = self._candidates(inference, patches[number])
            if time.monotonic() > deadline and len(found) >= 2 * _FOLDS:
                break
        return found

    def _clutter(self, patches: Sequence[Patch], found: Mapping[int, Boxes]) -> dict[int, Array]:
        """By patch, the candidates that look far less like animals than the marked ones do."""

        def opinion(features: Array | None) -> Array:
            return np.empty(0) if features is None else self._verifier.opinion(features)

        least = -np.inf
        if not all(one.example.complete for one in patches):
            own = ((patches[n], patches[n].example.boxes) for n in found)
            marked = np.concatenate(
                [opinion(self._features(one, boxes[one.holds(boxes)][:8])) for one, boxes in own]
            )
            least = np.quantile(marked, 0.05) - _UNLIKE if len(marked) else least
        return {number: opinion(boxes.features) < least for number, boxes in found.items()}

    def _region(self, patch: Patch, fold: int) -> Array:
        """Unlabelled images are in no fold."""
        return self._folds.get(patch.example.image.location, np.zeros((_FOLDS, 4)))[fold]

    def _fine_tuned(
        self,
        patches: Sequence[Patch],
        found: Mapping[int, Boxes],
        clutter: Mapping[int, Array],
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
        course = FineTune(trainer, fitting, self._lesson.match == "iou", self._rng)
        for number, boxes in found.items():
            course.note(number, boxes, clutter[number])

        def report(share: float) -> None:
            self._reporter.progress(_STAGE, int(100 * (fold + share) / _FOLDS), 100)

        progress = progress_to(deadline, trainer, _MOST_STEPS, report)
        course.run(_RATE, progress, _MINE_AT)
        course.mine()
        course.run(_RATE, progress)
        return trainer.network

    def _cross_validated(self, folds: Sequence[Outcome]) -> Outcome:
        others = (Outcome.joined([*folds[:n], *folds[n + 1 :]]) for n in range(len(folds)))
        return self._outcome(folds, [_refitted(self._verifier, rest) for rest in others])

    def _outcome(self, folds: Sequence[Outcome], verifiers: Sequence[Verifier]) -> Outcome:
        """With the scores that a run would give, exemplars and all."""
        boxes = Boxes.joined([*map(verified, (one.boxes for one in folds), verifiers)])
        if exemplars := Exemplars.among(boxes, len(self._lesson.classes)):
            boxes = exemplars.rescored(boxes)
        return replace(Outcome.joined(folds), boxes=boxes)


def _blended(
    first: SpotterNetwork, tuned: Sequence[SpotterNetwork], share: float
) -> SpotterNetwork:
    network, states = copy.deepcopy(first), [one.state_dict() for one in tuned]
    for name, value in network.state_dict().items():
        if value.is_floating_point():
            mean = torch.stack([state[name] for state in states]).mean(0)
            value.lerp_(mean, 1.0 if name.startswith("classify") else share)
    return network


def _refitted(verifier: Verifier, judged: Outcome) -> Verifier:
    """Logistic regression whose prior is the verifier as it stands."""
    if (features := judged.boxes.features) is None:
        return verifier
    evidence = verifier.evidence(as_log_odds(judged.boxes.scores), features)
    inputs = np.hstack([evidence, verifier.standardised(features)])
    prior = np.concatenate([verifier.mix, verifier.probe]).astype(float)
    pull = np.concatenate([_MIX_PULL, np.full(len(verifier.probe), _PROBE_PULL)])
    weights = fit_logistic(inputs, judged.right, prior, pull, options={"maxiter": 100})
    return replace(verifier, mix=weights[: len(verifier.mix)], probe=weights[len(verifier.mix) :])
