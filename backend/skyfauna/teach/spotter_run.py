"""The spotter in a long run: wide variety, and empty ground on which it has erred."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skyfauna.detect.folder import SPOTTER_WEIGHTS
from skyfauna.detect.interface import Boxes
from skyfauna.teach.augment import Variety
from skyfauna.teach.patches import Patch
from skyfauna.teach.trainer import Trainer
from skyfauna.teach.training import DetectorLearner

_VARIETY = Variety(side_px=160, zoom=(0.62, 1.8), colour=1.0, any_angle=0.15, clutter=0.4)
_MINED_PATCHES, _MISTAKES_A_PATCH, _FALSE_SCORE = 60, 30, 0.03
_BACKGROUND_ZOOM = 0.5, 2.2


class SpotterLearner(DetectorLearner):
    def __init__(
        self,
        trainer: Trainer,
        patches: Sequence[Patch],
        background: Sequence[Patch],
        total: int,
        batch: int,
        rate: float,
    ) -> None:
        self._trainer, self._patches, self._background = trainer, patches, background
        self.steps, self.total, self._batch, self._rate = 0, total, batch, rate
        self.optimiser, self.weights = trainer.optimiser, trainer.network.state_dict()
        self.state = {**self.weights, **trainer.live.state_dict(prefix="live/")}

    def advance(self) -> float:
        self._trainer.steps = self.steps
        self.steps += 1
        return self._trainer.step(self._batch, _VARIETY, self._rate, (self.steps - 1) / self.total)

    def refresh(self) -> None:
        self._trainer.use([*self._patches, *self._with_mistakes()])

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
