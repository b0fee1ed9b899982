"""A long run of any network's training, with validation, early stopping and resuming."""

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
from skyfauna.teach.patches import Example, Lesson, Patch

T = TypeVar("T")

CURVES = "curves.csv"
_CHECKS = 10
_STATE, _PROGRESS, _BEST = "training.safetensors", "training.json", "training-best.safetensors"
_FILES = _STATE, _PROGRESS, _BEST


class Learner(ABC):
    steps: int
    total: int
    optimiser: torch.optim.Optimizer
    weights: Mapping[str, Tensor]
    """The tensors themselves, not copies, of the network that is validated and kept."""
    state: Mapping[str, Tensor]
    """Those and any others that a resumed run needs."""
    leads = True
    """Of several processes, one validates and writes."""

    @abstractmethod
    def advance(self) -> float:
        """Take one step, and return its loss."""

    def refresh(self) -> None:  # noqa: B027
        """Renew whatever follows from the weights. Called before each validation."""

    @abstractmethod
    def write(self, folder: Path) -> None: ...

    def agreed(self, value: T) -> T:
        """The leading process's value."""
        return value


@dataclass(frozen=True)
class Course:
    """What a detector is trained with."""

    lesson: Lesson
    fitting: list[Example]
    checking: list[Example]
    bare: list[Example]
    training: TrainSettings
    labelling: LabelSettings
    reporter: Reporter


class DetectorLearner(Learner):
    start: str
    validation: list[Patch]
    usual_calibration = 1.0, 0.0
    gsd_m: float | None
    """The resolution to which imagery is scaled for this model."""
    base: dict[str, Any] | None = None
    """For its description."""

    @abstractmethod
    def spot(self, patch: Patch) -> Boxes:
        """Raw detections whose centres are in the patch's core, in source pixels."""

    def outcomes(self, match: str) -> dict[int, Outcome]:
        """On the validation patches, by data set."""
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
    job: str,
    patience: int,
    reporter: Reporter,
) -> None:
    """Leave the best weights in the learner. A checkpoint of the same `job` is continued.

    `validate` gives an average precision for each data set, by its name in the curves.
    """
    progress, stage, losses = _Progress(job), "Training", []
    if learner.leads:
        check_output(folder / _PROGRESS, ())
    if learner.agreed(all((folder / name).exists() for name in _FILES)):
        earlier = _Progress(**json.loads((folder / _PROGRESS).read_bytes()))
        if earlier.job != job:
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
        if learner.steps % max(learner.total // _CHECKS, 10) and learner.steps < learner.total:
            continue
        learner.refresh()
        if learner.leads:
            each = validate()
            stage = f"Training (validation AP {', '.join(f'{ap:.3f}' for ap in each.values())})"
            progress.curves.append(
                {"step": learner.steps, "loss": round(float(np.mean(losses)), 3)}
                | {name: round(ap, 3) for name, ap in each.items()}
            )
            _keep(learner, progress, float(np.mean(list(each.values()))), folder)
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


def _keep(learner: Learner, progress: _Progress, ap: float, folder: Path) -> None:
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
