"""A short fine-tune on few labels, with copy-paste and hard negative mining on their ground."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from skyfauna.detect.interface import Boxes
from skyfauna.geometry import Array, longer_sides
from skyfauna.teach.augment import Crop, Variety, cut, recoloured
from skyfauna.teach.copy_paste import with_pasted
from skyfauna.teach.patches import Example, Patch, marked_first, on_any, shares_of

if TYPE_CHECKING:
    from skyfauna.teach.trainer import Trainer

# These were set on the development splits of benchmarks/teaching.py.
_VARIETY = Variety(side_px=112, zoom=(0.65, 1.5), colour=0.8, any_angle=0.6)
_CROPS = 8
_PASTED, _DONORS, _MISTAKEN = 0.25, 4, 0.25  # shares of the crops, and animals offered to each
_SUSPECT, _MISTAKES_PER_PATCH = 0.2, 6  # a raw score
_NEIGHBOURHOOD = 2.5  # body lengths around a marked animal, where others are likely
_MINED_PATCHES = 24


class FineTune:
    def __init__(
        self, trainer: "Trainer", patches: Sequence[Patch], exact: bool, rng: np.random.Generator
    ) -> None:
        """`exact` is false for labels that were points, whose boxes teach little of size."""
        self._trainer, self._labelled, self._exact, self._rng = trainer, patches, exact, rng
        self._patches = [_unsearched(one) for one in patches]
        self._mistakes: dict[int, Patch] = {}
        animals, marks = (
            np.array([one.holds(getattr(one.example, name)).sum() for one in patches])
            for name in ("boxes", "marks")
        )
        self._donors = animals / animals.sum() if animals.any() else None
        self._shares = shares_of(8 * marks, np.array([one.example.source for one in patches]))

    def note(self, number: int, found: Boxes, clutter: Array | None = None) -> None:
        """Take in what a network found on one patch. `clutter` marks boxes known to be no animals.

        In a complete image, unmarked boxes are hard negatives. Elsewhere they may be animals.
        """
        patch, example = self._labelled[number], self._labelled[number].example
        known = on_any(found.xyxy, np.vstack([example.marks, example.unknown]))
        suspect = (found.scores > _SUSPECT) & ~known
        false = suspect & (example.complete | (False if clutter is None else clutter))
        doubtful = _grown(found.xyxy[suspect & ~false], 0.2)
        example = replace(example, unknown=np.vstack([example.unknown, doubtful]))
        if not example.complete and not self._trainer.steps:
            example = _beside_marks(replace(patch, example=example))
        self._patches[number] = replace(patch, example=example)
        if false.any():
            worst = found.xyxy[false][np.argsort(-found.scores[false])[:_MISTAKES_PER_PATCH]]
            self._mistakes[number] = replace(patch, example=replace(example, rejected=worst))

    def mine(self) -> None:
        for number in marked_first(self._labelled, self._rng)[:_MINED_PATCHES]:
            self.note(number, self._trainer.spot(self._labelled[number]))

    def run(self, rate: float, progress: Callable[[], float], until: float = 1) -> None:
        """`progress` goes from 0 to 1 over the whole schedule."""
        while (done := progress()) < until:
            self._trainer.learn([self._crop() for _ in range(_CROPS)], rate, done)

    def _crop(self) -> Crop:
        rng, kind, patches = self._rng, self._rng.random(), self._patches
        if kind < _MISTAKEN and self._mistakes:
            patch = [*self._mistakes.values()][rng.integers(len(self._mistakes))]
            crop = cut(patch, _VARIETY, rng, patch.example.rejected)
        elif kind > 1 - _PASTED and self._donors is not None:
            ground = cut(patches[rng.integers(len(patches))], _VARIETY, rng, np.empty((0, 4)))
            donors = (patches[n] for n in rng.choice(len(patches), _DONORS, p=self._donors))
            animals = [cut(one, _VARIETY, rng, one.example.boxes) for one in donors]
            crop = with_pasted(ground, animals, rng)
        else:
            crop = cut(patches[rng.choice(len(patches), p=self._shares)], _VARIETY, rng)
        rgb = recoloured(crop.rgb, _VARIETY.colour, rng)
        return replace(crop, rgb=rgb, exact=crop.exact and self._exact)


def progress_to(
    deadline: float, trainer: "Trainer", most_steps: float, report: Callable[[float], None]
) -> Callable[[], float]:
    """The share that is spent of the time, or of the steps if that is more. It reports it too."""
    start = time.monotonic()

    def spent() -> float:
        of_time = (time.monotonic() - start) / max(deadline - start, 0.5)
        report(share := min(max(of_time, trainer.steps / most_steps), 1))
        return share

    return spent


def _grown(boxes: Array, lengths: float) -> Array:
    return boxes + lengths * longer_sides(boxes)[:, None] * np.array([-1, -1, 1, 1])


def _unsearched(patch: Patch) -> Patch:
    """In an image that is not complete, only the marks are known until it is searched."""
    example, window = patch.example, np.array([patch.pixels.window])
    return patch if example.complete else replace(patch, example=replace(example, unknown=window))


def _beside_marks(patch: Patch) -> Example:
    """Until a network knows the species, unmarked ground beside an animal is not background."""
    example = patch.example
    near = _grown(example.boxes[patch.holds(example.boxes)], _NEIGHBOURHOOD)
    return replace(example, unknown=np.vstack([example.unknown, near]))
