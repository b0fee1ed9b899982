"""A long run of a spotter's training, with validation, early stopping and resuming."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.events import Reporter
from skyfauna.files import replacing
from skyfauna.settings import TrainSettings
from skyfauna.teach.assessment import Outcome
from skyfauna.teach.augment import Variety
from skyfauna.teach.patches import Patch
from skyfauna.teach.trainer import Trainer

_VARIETY = Variety(side_px=160, zoom=(0.62, 1.8), colour=1.0, any_angle=0.15, clutter=0.4)
_CROPS, _RATE = 16, 2e-3
_CHECKS = 10
_MINED_PATCHES, _MISTAKES_A_PATCH, _FALSE_SCORE = 60, 30, 0.03
_BACKGROUND_ZOOM = 0.5, 2.2
_FILES = _STATE, _PROGRESS, _BEST = (
    "training.safetensors",
    "training.json",
    "training-best.safetensors",
)


@dataclass
class _Progress:
    job: str
    best_ap: float = -1.0
    checks_since_best: int = 0


def outcomes(trainer: Trainer, patches: Sequence[Patch], match: str) -> dict[int, Outcome]:
    """By data set."""
    by_source: dict[int, list[Outcome]] = {}
    for patch in patches:
        example = patch.example
        outcome = Outcome.of(
            trainer.spot(patch), example, int(patch.holds(example.boxes).sum()), match
        )
        by_source.setdefault(example.source, []).append(outcome)
    return {source: Outcome.joined(parts) for source, parts in by_source.items()}


def train(
    trainer: Trainer,
    patches: Sequence[Patch],
    background: Sequence[Patch],
    validation: Sequence[Patch],
    match: str,
    folder: Path,
    job: str,
    settings: TrainSettings,
    reporter: Reporter,
) -> None:
    """Leave the best weights in `trainer.network`. A checkpoint of the same `job` is continued."""
    progress = _Progress(job)
    if all((folder / name).exists() for name in _FILES):
        earlier = _Progress(**json.loads((folder / _PROGRESS).read_bytes()))
        if earlier.job == job:
            progress = earlier
            trainer.resume(folder / _STATE)
    stage = "Training"
    trainer.use([*patches, *_with_mistakes(trainer, background)])
    while trainer.steps < settings.steps and progress.checks_since_best < settings.patience:
        reporter.progress(stage, trainer.steps, settings.steps)
        trainer.step(_CROPS, _VARIETY, _RATE, trainer.steps / settings.steps)
        if trainer.steps % max(settings.steps // _CHECKS, 10) and trainer.steps < settings.steps:
            continue
        scored = outcomes(trainer, validation, match).values()
        each = [outcome.average_precision for outcome in scored if outcome.animals]
        stage = f"Training (validation AP {', '.join(f'{ap:.3f}' for ap in each)})"
        progress.checks_since_best += 1
        if (mean := float(np.mean(each))) >= progress.best_ap:
            progress.best_ap, progress.checks_since_best = mean, 0
            with replacing(folder / _BEST) as scratch:
                trainer.network.save(scratch)
        trainer.save(folder / _STATE)
        trainer.use([*patches, *_with_mistakes(trainer, background)])
        with replacing(folder / _PROGRESS) as scratch:
            scratch.write_text(json.dumps(asdict(progress)), encoding="utf-8")
    reporter.progress(stage, trainer.steps, trainer.steps)
    best = SpotterNetwork.load(folder / _BEST, trainer.network.classify.out_channels)
    trainer.network.load_state_dict(best.state_dict())


def _with_mistakes(trainer: Trainer, background: Sequence[Patch]) -> Iterator[Patch]:
    """Empty ground with the network's worst false boxes marked, so that crops centre on them."""
    rng = np.random.default_rng(trainer.steps)
    for number in rng.permutation(len(background))[:_MINED_PATCHES]:
        patch = background[number]
        patch = replace(patch, scale=patch.scale * np.exp(rng.uniform(*np.log(_BACKGROUND_ZOOM))))
        found = trainer.spot(patch)
        worst = found.xyxy[found.scores > _FALSE_SCORE][:_MISTAKES_A_PATCH]
        yield replace(patch, example=replace(patch.example, rejected=worst))


def remove_checkpoint(folder: Path) -> None:
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
