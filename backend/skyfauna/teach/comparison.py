"""Fit a linear probe on the text model's boxes, a spotter, or both, and keep the best."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from skyfauna.detect.folder import Model
from skyfauna.detect.interface import Boxes
from skyfauna.detect.probe import PROBE_WEIGHTS, Combined, Probe, Probed, combined
from skyfauna.detect.spotter import SPOTTER_WEIGHTS, Spotter
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.teach.assessment import Outcome, Taught
from skyfauna.teach.fine_tune import FineTune, progress_to
from skyfauna.teach.patches import Example, Patch, TrainingSet, cut_patches
from skyfauna.teach.probe_fit import Candidates, fit_probe
from skyfauna.teach.splits import folds_of

if TYPE_CHECKING:
    from skyfauna.teach.trainer import Trainer

# All are guesses.
_FOLDS = 4  # of the cross-validation
_MAX_STEPS = 2000  # training steps, if the time allows
_MAX_PATCHES = 300  # patches held in memory
_RATE_FROM_SPOTTER = 1e-3  # the learning rate when starting from a spotter
_RATE_FROM_IMAGENET = 4e-3  # and from ImageNet weights
_HELD_OUT_UNTIL = 0.7  # share of the fine-tune that holds a fold out. The rest uses every label
_AP_NOISE = 0.8  # about two standard errors of a difference in AP, times √(held-out animals)


class Comparison:
    """The probe is cheap, so it is cross-validated on every fold. The spotter holds out one."""

    def __init__(
        self, data: TrainingSet, candidates: Sequence[Candidates], reporter: Reporter
    ) -> None:
        self._data, self._candidates, self._reporter = data, candidates, reporter
        self._unmirrored = [one for one in candidates if not one.mirrored]
        self._folds = folds_of(data.examples, _FOLDS)
        self.probe = self._probe_without(None) if candidates else None

    def _region(self, example: Example, fold: int) -> Array:
        return self._folds[example.image.location][fold]

    def _without(self, example: Example, fold: int | None) -> Example:
        return example if fold is None else example.without(self._region(example, fold)[None])

    def _probe_without(self, fold: int | None) -> Probe | None:
        examples = [self._without(one.patch.example, fold) for one in self._candidates]
        return fit_probe(self._candidates, examples, len(self._data.classes), self._data.match)

    def _outcome(self, found: Sequence[tuple[Patch, Boxes]], fold: int) -> Outcome:
        regions = (self._region(patch.example, fold) for patch, _ in found)
        pairs = zip(found, regions, strict=True)
        return Outcome.joined([Outcome.of(*one, self._data.match, at) for one, at in pairs])

    def _probed(self, fold: int) -> list[tuple[Patch, Boxes]]:
        probe = self._probe_without(fold)
        return [(one.patch, probe(one.boxes) if probe else one.boxes) for one in self._unmirrored]

    def probe_alone(self) -> Taught:
        if not self.probe:
            raise UserError(
                "The text model proposes no box on any marked animal, so there is nothing for a "
                "probe to learn. Use --method spotter."
            )
        folds = [self._outcome(self._probed(fold), fold) for fold in range(_FOLDS)]
        return Taught(Probed, Outcome.joined(folds), {PROBE_WEIGHTS: self.probe.save})

    def with_spotter(
        self,
        trainer: "Trainer",
        asked: type[Model] | None,
        from_scratch: bool,
        deadline: float,
        rng: np.random.Generator,
    ) -> Taught:
        """Fine-tune a spotter. Returns the kind `asked` for, or the best on the held-out fold."""
        data, reporter = self._data, self._reporter
        zooms = [*map(data.zoom, data.examples)]
        patches = cut_patches(data.examples, zooms, _MAX_PATCHES, rng, reporter)
        probed = self._probed(0) if self.probe else []
        rate = _RATE_FROM_IMAGENET if from_scratch else _RATE_FROM_SPOTTER
        fitting = [replace(patch, example=self._without(patch.example, 0)) for patch in patches]
        # With very few labels, holding some out may leave nothing to learn from.
        fitting = fitting if any(len(patch.example.boxes) for patch in fitting) else patches
        trainer.freeze_first_layers()

        def report(share: float) -> None:
            reporter.progress("Fine-tuning the spotter", int(100 * share), 100)

        progress = progress_to(deadline, trainer, _MAX_STEPS, report)

        def fine_tune(on: Sequence[Patch], *stages: float) -> None:
            tuner = FineTune(trainer, on, data.match == "iou", rng)
            for until in stages:
                tuner.mine()
                tuner.run(rate, progress, until)

        fine_tune(fitting, _HELD_OUT_UNTIL / 2, _HELD_OUT_UNTIL)
        spotted, both = [], []
        for patch, boxes in probed or [(patch, Boxes()) for patch in patches]:
            if patch.meets(self._region(patch.example, 0)):
                scale = data.zoom(patch.example) / patch.pixels.zoom.mean()
                spotted.append((patch, found := trainer.spot(replace(patch, scale=scale))))
                both += [(patch, combined(boxes, found))] if probed else []
        outcomes: dict[type[Model], Outcome] = {Spotter: self._outcome(spotted, 0)}
        if probed:
            outcomes |= {Combined: self._outcome(both, 0), Probed: self._outcome(probed, 0)}
        fine_tune(patches, 1)

        # A few held-out animals cannot show a small difference, so one kind gets a head start. The
        # spotter alone is tens of times faster, but is rarely good enough if it started from
        # ImageNet.
        scores = {kind: outcome.average_precision for kind, outcome in outcomes.items()}
        favoured = Combined if from_scratch and probed else Spotter
        scores[favoured] += _AP_NOISE / max(outcomes[Spotter].animals, 1) ** 0.5
        kind = asked if asked and asked in scores else max(scores, key=scores.__getitem__)
        writers = {SPOTTER_WEIGHTS: trainer.network.save}
        if self.probe:
            writers[PROBE_WEIGHTS] = self.probe.save
        return Taught(kind, outcomes[kind], writers)
