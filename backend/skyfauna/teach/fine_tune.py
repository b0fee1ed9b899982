"""A short fine-tune on few labels, with copy-paste augmentation and hard negative mining."""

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
_BATCH = 8  # crops per step
_PASTED_SHARE = 0.25  # of the crops, which get animals pasted in
_DONORS = 4  # animals tried per pasted crop
_NEGATIVE_SHARE = 0.25  # of the crops, which are placed on a hard negative
_SUSPECT_SCORE = 0.2  # raw score above which an unmarked box is a hard negative, or is ignored
_NEGATIVES_PER_PATCH = 6  # the highest-scoring are kept
_NEIGHBOURHOOD = 2.5  # body lengths around a marked animal, where unmarked ones are likely
_MINED_PATCHES = 24  # patches per round of mining

_IGNORED_MARGIN = 0.2  # body lengths around a box that may be an unmarked animal. A guess
_MARK_WEIGHT = 8  # factor on a patch's marks, in its probability of being sampled. A guess


class FineTune:
    def __init__(
        self, trainer: "Trainer", patches: Sequence[Patch], exact: bool, rng: np.random.Generator
    ) -> None:
        """`exact` is False for point labels, whose boxes say little about size."""
        self._trainer, self._labelled, self._exact, self._rng = trainer, patches, exact, rng
        self._patches = [_marks_only(one) for one in patches]
        self._hard_negatives: dict[int, Patch] = {}
        animals, marks = (
            np.array([one.holds(getattr(one.example, name)).sum() for one in patches])
            for name in ("boxes", "marks")
        )
        self._donors = animals / animals.sum() if animals.any() else None
        sources = np.array([one.example.source for one in patches])
        self._shares = shares_of(_MARK_WEIGHT * marks, sources)

    def note(self, number: int, found: Boxes, clutter: Array | None = None) -> None:
        """Record a network's boxes on one patch. `clutter` flags those known not to be animals.

        In a complete image, unmarked boxes are hard negatives. Elsewhere they may be animals, so
        they are ignored.
        """
        patch, example = self._labelled[number], self._labelled[number].example
        known = on_any(found.xyxy, np.vstack([example.marks, example.unknown]))
        suspect = (found.scores > _SUSPECT_SCORE) & ~known
        false = suspect & (example.complete | (False if clutter is None else clutter))
        ignored = _grown(found.xyxy[suspect & ~false], _IGNORED_MARGIN)
        example = replace(example, unknown=np.vstack([example.unknown, ignored]))
        if not example.complete and not self._trainer.steps:
            example = _ignoring_neighbours(replace(patch, example=example))
        self._patches[number] = replace(patch, example=example)
        if false.any():
            worst = found.xyxy[false][np.argsort(-found.scores[false])[:_NEGATIVES_PER_PATCH]]
            self._hard_negatives[number] = replace(patch, example=replace(example, rejected=worst))

    def mine(self) -> None:
        """Run the current network on some patches, to find new hard negatives."""
        for number in marked_first(self._labelled, self._rng)[:_MINED_PATCHES]:
            self.note(number, self._trainer.spot(self._labelled[number]))

    def run(self, rate: float, progress: Callable[[], float], until: float = 1) -> None:
        """Train until `progress`, which goes from 0 to 1 over the schedule, reaches `until`."""
        while (done := progress()) < until:
            self._trainer.learn([self._crop() for _ in range(_BATCH)], rate, done)

    def _crop(self) -> Crop:
        rng, kind, patches = self._rng, self._rng.random(), self._patches
        if kind < _NEGATIVE_SHARE and self._hard_negatives:
            patch = [*self._hard_negatives.values()][rng.integers(len(self._hard_negatives))]
            crop = cut(patch, _VARIETY, rng, patch.example.rejected)
        elif kind > 1 - _PASTED_SHARE and self._donors is not None:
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
    """A function that reports and returns the share used of the time or the steps, if greater."""
    start = time.monotonic()

    def spent() -> float:
        of_time = (time.monotonic() - start) / max(deadline - start, 0.5)
        report(share := min(max(of_time, trainer.steps / most_steps), 1))
        return share

    return spent


def _grown(boxes: Array, lengths: float) -> Array:
    return boxes + lengths * longer_sides(boxes)[:, None] * np.array([-1, -1, 1, 1])


def _marks_only(patch: Patch) -> Patch:
    """In an image that is not complete, all but the marks is unknown until a network has run."""
    example, window = patch.example, np.array([patch.pixels.window])
    return patch if example.complete else replace(patch, example=replace(example, unknown=window))


def _ignoring_neighbours(patch: Patch) -> Example:
    """Ignore the ground next to marked animals: the starting network may miss others there."""
    example = patch.example
    near = _grown(example.boxes[patch.holds(example.boxes)], _NEIGHBOURHOOD)
    return replace(example, unknown=np.vstack([example.unknown, near]))
