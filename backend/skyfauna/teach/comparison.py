"""A probe on the text model's boxes, a lone spotter, and the two together, on held-out labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from skyfauna.detect.folder import PROBE_WEIGHTS, SPOTTER_WEIGHTS
from skyfauna.detect.interface import Boxes
from skyfauna.detect.probe import Probe, combined
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centred_in
from skyfauna.teach.assessment import Outcome, Taught
from skyfauna.teach.fine_tune import FineTune, progress_to
from skyfauna.teach.patches import Example, Lesson, Patch, cut_patches
from skyfauna.teach.probe_fit import Sighted, fit_probe
from skyfauna.teach.splits import folds_of

if TYPE_CHECKING:
    from skyfauna.teach.trainer import Trainer

_FOLDS = 4
_MOST_STEPS, _MOST_PATCHES = 2000, 300
_RATE_FROM_SPOTTER, _RATE_FROM_IMAGENET = 1e-3, 4e-3
_HELD_OUT_UNTIL = 0.7  # of the fine-tune. The rest uses every label
_AP_NOISE = 0.8  # about two standard errors of a difference in AP, on one held-out animal


class Comparison:
    """The cheap probe is cross-validated over every fold. The spotter holds out the first."""

    def __init__(self, lesson: Lesson, sighted: Sequence[Sighted], reporter: Reporter) -> None:
        self._lesson, self._sighted, self._reporter = lesson, sighted, reporter
        self._plain = [one for one in sighted if not one.turned]
        self._folds = folds_of(lesson.examples, _FOLDS)
        self.probe = self._probe_without(None) if sighted else None

    def _region(self, example: Example, fold: int) -> Array:
        return self._folds[example.image.location][fold]

    def _without(self, example: Example, fold: int | None) -> Example:
        return example if fold is None else example.without(self._region(example, fold)[None])

    def _probe_without(self, fold: int | None) -> Probe | None:
        examples = [self._without(one.patch.example, fold) for one in self._sighted]
        return fit_probe(self._sighted, examples, len(self._lesson.classes), self._lesson.match)

    def _outcome(self, found: Sequence[tuple[Patch, Boxes]], fold: int) -> Outcome:
        parts = []
        for patch, boxes in found:
            example, region = patch.example, self._region(patch.example, fold)
            own = boxes[patch.holds(boxes.xyxy) & centred_in(boxes.xyxy, region)]
            animals = (patch.holds(example.boxes) & centred_in(example.boxes, region)).sum()
            parts.append(Outcome.of(own, example, int(animals), self._lesson.match))
        return Outcome.joined(parts)

    def _probed(self, fold: int) -> list[tuple[Patch, Boxes]]:
        probe = self._probe_without(fold)
        return [(one.patch, probe(one.boxes) if probe else one.boxes) for one in self._plain]

    def probe_alone(self) -> Taught:
        if not self.probe:
            raise UserError(
                "The text model proposes no box on any marked animal, so there is nothing for a "
                "probe to learn. Use --method spotter."
            )
        outcome = Outcome.joined(
            [self._outcome(self._probed(fold), fold) for fold in range(_FOLDS)]
        )
        return Taught("probe", outcome, {PROBE_WEIGHTS: self.probe.save})

    def with_spotter(
        self,
        trainer: "Trainer",
        method: str,
        from_scratch: bool,
        deadline: float,
        rng: np.random.Generator,
    ) -> Taught:
        lesson = self._lesson
        patches = cut_patches(
            lesson.examples,
            [*map(lesson.zoom, lesson.examples)],
            _MOST_PATCHES,
            rng,
            self._reporter,
        )
        probed = self._probed(0) if self.probe else []
        rate = _RATE_FROM_IMAGENET if from_scratch else _RATE_FROM_SPOTTER
        fitting = [replace(patch, example=self._without(patch.example, 0)) for patch in patches]
        # With very few labels, holding some out may leave nothing to learn from.
        fitting = fitting if any(len(patch.example.boxes) for patch in fitting) else patches
        trainer.freeze_first_layers()
        spent = progress_to(deadline, trainer, _MOST_STEPS)

        def progress() -> float:
            self._reporter.progress("Fine-tuning the spotter", int(100 * min(spent(), 1)), 100)
            return spent()

        def fine_tune(on: Sequence[Patch], *stages: float) -> None:
            course = FineTune(trainer, on, lesson.match == "iou", rng)
            for until in stages:
                course.mine()
                course.run(rate, progress, until)

        fine_tune(fitting, _HELD_OUT_UNTIL / 2, _HELD_OUT_UNTIL)
        windows = [patch for patch, _ in probed] or patches
        held = [
            number
            for number, patch in enumerate(windows)
            if patch.meets(self._region(patch.example, 0))
        ]

        def spot(patch: Patch) -> Boxes:
            scale = lesson.zoom(patch.example) / patch.pixels.zoom.mean()
            return trainer.spot(replace(patch, scale=scale))

        spotted = [(windows[n], spot(windows[n])) for n in held]
        outcomes = {"spotter": self._outcome(spotted, 0)}
        if probed:
            both = [
                (patch, combined(probed[n][1], boxes))
                for n, (patch, boxes) in zip(held, spotted, strict=True)
            ]
            outcomes |= {"combined": self._outcome(both, 0), "probe": self._outcome(probed, 0)}
        fine_tune(patches, 1)

        rivals = {kind: outcome.average_precision for kind, outcome in outcomes.items()}
        # A few held-out animals cannot show a small lead. The spotter alone is tens of times
        # faster, but one that began with no aerial imagery is rarely good enough.
        favoured = "combined" if from_scratch and probed else "spotter"
        lead = _AP_NOISE / max(outcomes["spotter"].animals, 1) ** 0.5
        best = max(rivals, key=lambda kind: rivals[kind] + lead * (kind == favoured))
        kind = method if method in rivals else best
        writers = {SPOTTER_WEIGHTS: trainer.network.save} | (
            {PROBE_WEIGHTS: self.probe.save} if self.probe else {}
        )
        return Taught(kind, outcomes[kind], writers)
