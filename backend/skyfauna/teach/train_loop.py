"""The training loop for any network, with validation, early stopping and resuming."""

import csv
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from skyfauna.detect.interface import Boxes
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.assessment import Outcome
from skyfauna.teach.patches import Example, Patch, TrainingSet

T = TypeVar("T")

CURVES = "curves.csv"
_VALIDATIONS = 10  # per run. A guess
_MIN_STEPS_BETWEEN = 10  # steps between two validations. A guess
_STATE, _PROGRESS, _BEST = "training.safetensors", "training.json", "training-best.safetensors"
_FILES = _STATE, _PROGRESS, _BEST


class Learner(ABC):
    """What the loop needs from a network and its optimiser."""

    steps: int
    total: int
    """The number of steps planned. `steps` is the number taken."""
    optimiser: torch.optim.Optimizer
    weights: Mapping[str, Tensor]
    """The live tensors, not copies, of the network that is validated and saved."""
    state: Mapping[str, Tensor]
    """`weights`, and any other tensors that a resumed run needs."""
    leads = True
    """Whether this is the main process, which alone validates and writes."""

    @abstractmethod
    def advance(self) -> float:
        """Take one step, and return its loss."""

    def refresh(self) -> None:  # noqa: B027
        """Update whatever depends on the weights. Called before each validation."""

    @abstractmethod
    def write(self, folder: Path) -> None: ...

    def agreed(self, value: T) -> T:
        """The main process's `value`, broadcast to all the processes."""
        return value


@dataclass(frozen=True)
class TrainingJob:
    """The data and settings for training a detector."""

    data: TrainingSet
    training_examples: list[Example]
    validation_examples: list[Example]
    background_examples: list[Example]
    """Images known to hold no animals."""
    training: TrainSettings
    labelling: LabelSettings
    reporter: Reporter


class DetectorLearner(Learner):
    start: str
    validation: list[Patch]
    calibration_prior = 1.0, 0.0
    """The prior for the calibration's slope and intercept."""
    gsd_m: float | None
    """The resolution to which imagery is scaled for this model."""
    base: dict[str, Any] | None = None
    """The `base` field of the model's description."""

    @abstractmethod
    def spot(self, patch: Patch) -> Boxes:
        """Raw detections whose centres are in the patch's core, in source pixels."""

    def outcomes(self, match: str) -> dict[int, Outcome]:
        """The results on the validation patches, per data set."""
        parts: dict[int, list[Outcome]] = {}
        for patch in self.validation:
            outcome = Outcome.of(patch, self.spot(patch), match)
            parts.setdefault(patch.example.source, []).append(outcome)
        return {source: Outcome.joined(own) for source, own in parts.items()}


@dataclass
class _Progress:
    job: str
    best_ap: float = -1.0
    checks_since_best: int = 0
    curves: list[dict[str, float]] = field(default_factory=list)


def train(
    learner: Learner,
    validate: Callable[[], dict[str, float]],
    folder: Path,
    signature: str,
    patience: int,
    reporter: Reporter,
) -> None:
    """Train, and leave the best weights in the learner. It resumes a run of this `signature`.

    `validate` returns the average precision per data set, keyed by its column in the curves file.
    """
    progress, stage, losses = _Progress(signature), "Training", []
    if learner.leads:
        check_output(folder / _PROGRESS, ())
    if learner.agreed(all((folder / name).exists() for name in _FILES)):
        earlier = _Progress(**json.loads((folder / _PROGRESS).read_bytes()))
        if earlier.job != signature:
            raise UserError(
                f"{folder} holds a stopped run with other labels or settings, which would be lost. "
                f"Repeat that command, choose another folder, or delete {_STATE} there."
            )
        progress = earlier
        _resume(learner, folder / _STATE)
    learner.refresh()
    while learner.steps < learner.total and progress.checks_since_best < patience:
        reporter.progress(stage, learner.steps, learner.total)
        losses.append(_step(learner))
        between = max(learner.total // _VALIDATIONS, _MIN_STEPS_BETWEEN)
        if learner.steps % between and learner.steps < learner.total:
            continue
        learner.refresh()
        if learner.leads:
            each = validate()
            stage = f"Training (validation AP {', '.join(f'{ap:.3f}' for ap in each.values())})"
            progress.curves.append(
                {"step": learner.steps, "loss": round(float(np.mean(losses)), 3)}
                | {name: round(ap, 3) for name, ap in each.items()}
            )
            _save_checkpoint(learner, progress, float(np.mean(list(each.values()))), folder)
        progress, losses = learner.agreed(progress), []
    reporter.progress(stage, learner.steps, learner.steps)
    if learner.leads:
        _restore(learner.weights, load_file(folder / _BEST))
        learner.refresh()


def _step(learner: Learner) -> float:
    try:
        loss = learner.advance()
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise UserError(
            "The GPU ran out of memory. Give a smaller --batch. For openwildlife, also try "
            "--freeze text --freeze backbone, a smaller --tile, or --start small."
        ) from error
    if not np.isfinite(loss):
        raise UserError(f"Training diverged at step {learner.steps}. Give a lower --rate.")
    return loss


def _save_checkpoint(learner: Learner, progress: _Progress, ap: float, folder: Path) -> None:
    progress.checks_since_best += 1
    tensors = {"steps": torch.tensor(learner.steps), **learner.state}
    for number, moments in learner.optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value for name, value in moments.items()}
    with replacing(folder / _PROGRESS) as scratch:
        if ap >= progress.best_ap:
            progress.best_ap, progress.checks_since_best = ap, 0
            _save(learner.weights, scratch.with_name(_BEST))
        _save(tensors, scratch.with_name(_STATE))
        scratch.write_text(json.dumps(asdict(progress)), encoding="utf-8")
        with scratch.with_name(CURVES).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([progress.curves[0], *map(dict.values, progress.curves)])


def _save(tensors: Mapping[str, Tensor], path: Path) -> None:
    save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, path)


def _restore(tensors: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    for name, value in tensors.items():
        value.copy_(stored[name])


def _resume(learner: Learner, path: Path) -> None:
    stored, optimiser = load_file(path), learner.optimiser
    learner.steps = int(stored["steps"])
    _restore(learner.state, stored)
    parameters = [one for group in optimiser.param_groups for one in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in stored.items():
        number, _, name = key.partition("/")
        if number.isdigit():
            # The fused optimiser reads each moment in its parameter's own memory layout.
            like = torch.empty_like(parameters[int(number)])
            state.setdefault(int(number), {})[name] = like.copy_(value) if value.ndim else value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def remove_checkpoint(folder: Path) -> None:
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
