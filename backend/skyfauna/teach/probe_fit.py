"""Fitting a probe: the text model's boxes on the labelled windows, and a person's word on each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skyfauna.detect.calibration import fit_logistic
from skyfauna.detect.interface import Boxes
from skyfauna.detect.probe import Probe, probe_inputs
from skyfauna.detect.runner import Runner
from skyfauna.detect.tiles import tilings
from skyfauna.evaluate.matches import hits
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres, iou
from skyfauna.imagery.pixels import Pixels, Window
from skyfauna.settings import EvaluateSettings
from skyfauna.teach.patches import Example, Patch, marked_first, on_any, sampled

_MOST_WINDOWS = 200
_FEATURE_PULL, _OPINION_PULL, _CLASS_PULL, _GROWTH_PULL = 100.0, 10.0, 300.0, 5000.0
_OPINION_WEIGHT = 0.6
_SURELY_BACKGROUND = 0.01


@dataclass(frozen=True)
class Sighted:
    """The text model's boxes on one window, in source pixels."""

    patch: Patch
    boxes: Boxes
    turned: bool


def sight(
    examples: Sequence[Example],
    runner: Runner,
    seconds: float,
    turns: int,
    rng: np.random.Generator,
    reporter: Reporter,
) -> list[Sighted]:
    """The labelled windows, and then up to so many mirror images of each, while time lasts."""
    tiles = [list(tilings(one.image, runner.detector, runner.settings)[0]) for one in examples]
    patches = []
    for example, own in zip(examples, sampled(examples, tiles, _MOST_WINDOWS, rng), strict=True):
        if own:
            with example.image.opened() as read:
                for tile in own:
                    if pixels := runner.reader.read(example.image, tile, read)[1]:
                        patches.append(Patch(pixels, example, np.array(tile.core), 1))
    patches = [patches[number] for number in marked_first(patches, rng)]
    work = [(patch, turn) for turn in range(turns + 1) for patch in patches]
    found, deadline = [], np.inf
    for done, (patch, turn) in enumerate(work):
        reporter.progress("Reading box features", done, len(work))
        found.append(Sighted(patch, _candidates(runner, patch.pixels, turn), turn > 0))
        deadline = min(deadline, time.monotonic() + seconds)  # from when the model has loaded
        if time.monotonic() > deadline:
            break
    return found


def _candidates(runner: Runner, pixels: Pixels, turn: int) -> Boxes:
    """`turn`, from 0 to 7, picks one of a square's symmetries."""
    flips, swapped = [axis for axis in (0, 1) if turn >> axis & 1], turn >> 2
    rgb = np.flip(pixels.rgb, tuple(flips))
    x0, y0, x1, y1 = window = pixels.window
    shown = replace(
        pixels,
        rgb=np.ascontiguousarray(rgb.transpose(1, 0, 2) if swapped else rgb),
        window=Window(y0, x0, y1, x1) if swapped else window,
    )
    boxes = runner.candidates(shown)
    ends = boxes.xyxy.reshape(-1, 2, 2)[..., :: -1 if swapped else 1].copy()
    for axis in flips:
        ends[..., 1 - axis] = rgb.shape[axis] - ends[..., 1 - axis]
    return replace(boxes, xyxy=pixels.to_source(np.sort(ends, axis=1).reshape(-1, 4)))


def _judged(sighted: Sighted, example: Example, match: str) -> tuple[Boxes, Array, Array]:
    """The boxes whose truth is known, which are animals, and the marked animal nearest each."""
    boxes, true = sighted.boxes, example.boxes
    gaps = np.linalg.norm(centres(boxes.xyxy)[:, None] - centres(true), axis=-1)
    overlaps = iou(boxes.xyxy[:, None], true)
    nearest = (overlaps - 1e-6 * gaps).argmax(1) if len(true) else np.zeros(len(boxes), int)
    # A loose box on an animal is neither a good example nor a bad one.
    best = overlaps.max(1, initial=0)
    right = best >= 0.5
    if match != "iou":
        right = hits(boxes.xyxy, best, true, EvaluateSettings(match="centre"))
    rejected = iou(boxes.xyxy[:, None], example.rejected).max(1, initial=0) >= 0.5
    wrong = (best < 0.35) & (example.complete | rejected | (best > 0.15))
    if not example.complete and boxes.features is not None and right.any():
        # Unmarked ground is used only where it is unlike the marked animals in every way.
        features = boxes.features - boxes.features.mean(0)
        likeness = features @ features[right].mean(0) / np.linalg.norm(features, axis=1)
        unlike = likeness < np.median(likeness)
        wrong |= (best == 0) & (boxes.scores < _SURELY_BACKGROUND) & unlike
    known = (right | wrong) & ~on_any(boxes.xyxy, example.unknown)
    return boxes[known], right[known], nearest[known]


def fit_probe(
    sighted: Sequence[Sighted], examples: Sequence[Example], classes: int, match: str
) -> Probe | None:
    """`examples` gives the labels to use for each window. None if no box fits a marked animal."""
    inputs, right, labels, growth = [], [], [], []
    for one, example in zip(sighted, examples, strict=True):
        boxes, animal, nearest = _judged(one, example, match)
        if len(boxes):
            true, found = example.boxes[nearest[animal]], boxes.xyxy[animal]
            inputs.append(probe_inputs(boxes))
            right.append(animal)
            labels.append(example.labels[nearest[animal]])
            growth.append(np.log((true[:, 2:] - true[:, :2]) / (found[:, 2:] - found[:, :2])))
    if not any(part.any() for part in right):
        return None
    raw, animal = np.vstack(inputs), np.concatenate(right)
    # Mirror images repeat the same animals, and must not weaken the pull of the prior.
    repeats = max(len(sighted) / sum(not one.turned for one in sighted), 1) ** 0.5
    middle, spread = raw.mean(0), raw.std(0) + 1e-3
    middle[-2:], spread[-2:] = 0, 1
    standard = (raw - middle) / spread

    def unstandardised(weights: Array) -> Array:
        weights = (weights.T / spread).T
        weights[-1] -= middle @ weights
        return weights

    sizes = np.concatenate(growth) * (match == "iou")
    named = np.eye(classes)[np.concatenate(labels)]
    return Probe(
        unstandardised(_logistic(standard, animal, repeats)),
        unstandardised(_ridge(standard[animal], named, _CLASS_PULL * repeats)),
        unstandardised(_ridge(standard[animal], sizes, _GROWTH_PULL * repeats)),
    )


def _logistic(inputs: Array, right: Array, repeats: float) -> Array:
    """Without evidence to the contrary, the text model's own ranking stands."""
    pull = np.r_[np.full(inputs.shape[1] - 2, _FEATURE_PULL), _OPINION_PULL, 0.1] * repeats
    prior = np.r_[np.zeros(inputs.shape[1] - 2), _OPINION_WEIGHT, 0]
    return fit_logistic(inputs, right, prior, pull, options={"maxiter": 150})


def _ridge(inputs: Array, targets: Array, strength: float) -> Array:
    pull = np.r_[np.full(inputs.shape[1] - 1, strength), 1e-3]
    return np.linalg.solve(inputs.T @ inputs + np.diag(pull), inputs.T @ targets)
