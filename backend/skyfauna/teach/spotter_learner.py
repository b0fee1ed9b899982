"""The spotter in a long run: wide variety, and empty ground on which it has erred."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from skyfauna.detect.general import General
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter import SPOTTER_CALIBRATION, SPOTTER_WEIGHTS, starting_weights
from skyfauna.teach.augment import Variety, crop_of
from skyfauna.teach.patches import Patch, cut_patches, shares_of
from skyfauna.teach.train_loop import Course, DetectorLearner
from skyfauna.teach.trainer import Trainer

_VARIETY = Variety(side_px=160, zoom=(0.62, 1.8), colour=1.0, any_angle=0.15, clutter=0.4)
_MINED_PATCHES, _MISTAKES_A_PATCH, _FALSE_SCORE = 60, 30, 0.03
_BACKGROUND_ZOOM = 0.5, 2.2
_MOST_PATCHES, _MOST_VALIDATION_PATCHES = 3000, 600  # about 3 GB together
_STEPS, _BATCH, _RATE = 3000, 16, 2e-3


class SpotterLearner(DetectorLearner):
    usual_calibration = SPOTTER_CALIBRATION

    def __init__(self, course: Course) -> None:
        lesson, training, reporter = course.lesson, course.training, course.reporter
        self.start, self.gsd_m = training.start or General.kind, lesson.gsd_m
        self.steps, self.total = 0, training.steps or _STEPS
        self._batch, self._rate = training.batch or _BATCH, training.rate or _RATE
        weights, self._seed = starting_weights(self.start, reporter), course.labelling.seed
        rng = np.random.default_rng(self._seed)
        self._labelled, self.validation, self._background = (
            cut_patches(part, [*map(zoom, part)], most, rng, reporter)
            for part, zoom, most in (
                (course.fitting, lesson.zoom, _MOST_PATCHES),
                (course.checking, lesson.zoom, _MOST_VALIDATION_PATCHES),
                (course.bare, lambda _: 1.0, _MOST_VALIDATION_PATCHES),
            )
        )
        trainer = Trainer(len(lesson.classes), weights, course.labelling.device, self._seed)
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
        self._patches = patches = [*self._labelled, *self._with_mistakes()]
        marks = np.array([patch.holds(patch.example.marks).sum() for patch in patches])
        self._shares = shares_of(marks, np.array([patch.example.source for patch in patches]))

    def _with_mistakes(self) -> Iterator[Patch]:
        """Empty ground with the worst false boxes marked, so that crops centre on them."""
        rng = np.random.default_rng(self.steps)
        for number in rng.permutation(len(self._background))[:_MINED_PATCHES]:
            patch = self._background[number]
            zoom = np.exp(rng.uniform(*np.log(_BACKGROUND_ZOOM)))
            found = self.spot(patch := replace(patch, scale=patch.scale * zoom))
            worst = found.xyxy[found.scores > _FALSE_SCORE][:_MISTAKES_A_PATCH]
            yield replace(patch, example=replace(patch.example, rejected=worst))

    def spot(self, patch: Patch) -> Boxes:
        return self._trainer.spot(patch)

    def write(self, folder: Path) -> None:
        self._trainer.network.save(folder / SPOTTER_WEIGHTS)
