"""The spotter's part in `train`: strong augmentation, and hard negatives from empty ground."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from skyfauna.detect.general import General
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter import SPOTTER_CALIBRATION, SPOTTER_WEIGHTS, starting_weights
from skyfauna.teach.augment import Variety, crop_of
from skyfauna.teach.patches import Patch, cut_patches, shares_of
from skyfauna.teach.train_loop import DetectorLearner, TrainingJob
from skyfauna.teach.trainer import Trainer

# All are guesses. benchmarks/train_spotter.sh trains a model with them.
_VARIETY = Variety(side_px=160, zoom=(0.62, 1.8), colour=1.0, any_angle=0.15, clutter=0.4)
_MINED_PATCHES = 60  # patches of empty ground per round of hard negative mining
_NEGATIVES_PER_PATCH = 30  # at most
_NEGATIVE_SCORE = 0.03  # raw score above which a box on empty ground is a hard negative
_BACKGROUND_ZOOM = 0.5, 2.2  # the least and greatest zoom factor for empty ground
_MAX_PATCHES = 3000  # for training. With the validation patches, about 3 GB of memory
_MAX_VALIDATION_PATCHES = 600  # and as many of empty ground
_STEPS = 3000  # the default of --steps
_BATCH = 16  # crops per step
_RATE = 2e-3  # the peak learning rate


class SpotterLearner(DetectorLearner):
    calibration_prior = SPOTTER_CALIBRATION

    def __init__(self, job: TrainingJob) -> None:
        data, training, reporter = job.data, job.training, job.reporter
        self.start, self.gsd_m = training.start or General.kind, data.gsd_m
        self.steps, self.total = 0, training.steps or _STEPS
        self._batch, self._rate = training.batch or _BATCH, training.rate or _RATE
        weights, self._seed = starting_weights(self.start, reporter), job.labelling.seed
        rng = np.random.default_rng(self._seed)
        self._labelled, self.validation, self._background = (
            cut_patches(part, [*map(zoom, part)], most, rng, reporter)
            for part, zoom, most in (
                (job.training_examples, data.zoom, _MAX_PATCHES),
                (job.validation_examples, data.zoom, _MAX_VALIDATION_PATCHES),
                (job.background_examples, lambda _: 1.0, _MAX_VALIDATION_PATCHES),
            )
        )
        trainer = Trainer(len(data.classes), weights, job.labelling.device, self._seed)
        self._trainer, self.optimiser = trainer, trainer.optimiser
        self.weights = trainer.network.state_dict()
        self.state = {**self.weights, **trainer.live.state_dict(prefix="live/")}

    def advance(self) -> float:
        rng = np.random.default_rng([self._seed, self.steps])
        chosen = rng.choice(len(self._patches), self._batch, p=self._shares)
        crops = [crop_of(self._patches[number], _VARIETY, rng) for number in chosen]
        self._trainer.steps, self.steps = self.steps, self.steps + 1
        return self._trainer.learn(crops, self._rate, self._trainer.steps / self.total)

    def refresh(self) -> None:
        self._patches = patches = [*self._labelled, *self._hard_negatives()]
        marks = np.array([patch.holds(patch.example.marks).sum() for patch in patches])
        self._shares = shares_of(marks, np.array([patch.example.source for patch in patches]))

    def _hard_negatives(self) -> Iterator[Patch]:
        """Patches of empty ground with false positives marked, so that crops centre on them."""
        rng = np.random.default_rng(self.steps)
        for number in rng.permutation(len(self._background))[:_MINED_PATCHES]:
            patch = self._background[number]
            zoom = np.exp(rng.uniform(*np.log(_BACKGROUND_ZOOM)))
            found = self.spot(patch := replace(patch, scale=patch.scale * zoom))
            worst = found.xyxy[found.scores > _NEGATIVE_SCORE][:_NEGATIVES_PER_PATCH]
            yield replace(patch, example=replace(patch.example, rejected=worst))

    def spot(self, patch: Patch) -> Boxes:
        return self._trainer.spot(patch)

    def write(self, folder: Path) -> None:
        self._trainer.network.save(folder / SPOTTER_WEIGHTS)
