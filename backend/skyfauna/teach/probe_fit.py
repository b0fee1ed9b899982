"""Fit a linear probe to the text model's box features, from a person's labels on those boxes."""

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

# All are guesses. A penalty is the L2 weight on standardised inputs: 1 / the prior's variance.
_MAX_WINDOWS = 200  # tiles whose features are read
_FEATURE_PENALTY = 100.0  # on the features, for animal or not
_SCORE_PENALTY = 10.0  # on the text model's own log odds
_SCORE_PRIOR = 0.6  # the prior mean of that weight
_CLASS_PENALTY = 300.0  # for the class
_SIZE_PENALTY = 5000.0  # for the correction to a box's size
_BACKGROUND_SCORE = 0.01  # under this score, a box on unmarked ground may be taken as a negative
_NEGATIVE_IOU = 0.35  # a box that overlaps every animal less than this may be a negative
_PARTIAL_IOU = 0.15  # and above this it is one even in an incomplete image: a poor box on an animal

_MATCH_IOU = 0.5  # as in AP50


@dataclass(frozen=True)
class Candidates:
    """The text model's candidate boxes on one window, in source pixels."""

    patch: Patch
    boxes: Boxes
    mirrored: bool
    """Whether the window was flipped or rotated first."""


def read_candidates(
    examples: Sequence[Example],
    runner: Runner,
    seconds: float,
    mirrors: int,
    rng: np.random.Generator,
    reporter: Reporter,
) -> list[Candidates]:
    """Run the text model on the labelled windows, then `mirrors` flips of each, for `seconds`."""
    tiles = [list(tilings(one.image, runner.detector, runner.settings)[0]) for one in examples]
    patches = []
    for example, own in zip(examples, sampled(examples, tiles, _MAX_WINDOWS, rng), strict=True):
        if own:
            with example.image.opened() as read:
                for tile in own:
                    if pixels := runner.reader.read(example.image, tile, read)[1]:
                        patches.append(Patch(pixels, example, np.array(tile.core), 1))
    patches = [patches[number] for number in marked_first(patches, rng)]
    work = [(patch, turn) for turn in range(mirrors + 1) for patch in patches]
    found, deadline = [], np.inf
    for done, (patch, turn) in enumerate(work):
        reporter.progress("Reading box features", done, len(work))
        found.append(Candidates(patch, _candidates(runner, patch.pixels, turn), turn > 0))
        deadline = min(deadline, time.monotonic() + seconds)  # from when the model has loaded
        if time.monotonic() > deadline:
            break
    return found


def _candidates(runner: Runner, pixels: Pixels, turn: int) -> Boxes:
    """The boxes on one flip or rotation of the window, mapped back. `turn` is from 0 to 7."""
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


def _judged(candidates: Candidates, example: Example, match: str) -> tuple[Boxes, Array, Array]:
    """The boxes whose truth is known, which of them are animals, and the label nearest each."""
    boxes, true = candidates.boxes, example.boxes
    gaps = np.linalg.norm(centres(boxes.xyxy)[:, None] - centres(true), axis=-1)
    overlaps = iou(boxes.xyxy[:, None], true)
    nearest = (overlaps - 1e-6 * gaps).argmax(1) if len(true) else np.zeros(len(boxes), int)
    # A loose box on an animal is used as neither a positive nor a negative.
    best = overlaps.max(1, initial=0)
    right = best >= _MATCH_IOU
    if match != "iou":
        right = hits(boxes.xyxy, best, true, EvaluateSettings(match="centre"))
    rejected = iou(boxes.xyxy[:, None], example.rejected).max(1, initial=0) >= _MATCH_IOU
    wrong = (best < _NEGATIVE_IOU) & (example.complete | rejected | (best > _PARTIAL_IOU))
    if not example.complete and boxes.features is not None and right.any():
        # Unmarked ground is a negative only if its score is low and it looks unlike the animals.
        features = boxes.features - boxes.features.mean(0)
        similarity = features @ features[right].mean(0) / np.linalg.norm(features, axis=1)
        unlike = similarity < np.median(similarity)
        wrong |= (best == 0) & (boxes.scores < _BACKGROUND_SCORE) & unlike
    known = (right | wrong) & ~on_any(boxes.xyxy, example.unknown)
    return boxes[known], right[known], nearest[known]


def fit_probe(
    candidates: Sequence[Candidates], examples: Sequence[Example], classes: int, match: str
) -> Probe | None:
    """`examples` has the labels to use per window. Returns None if no box matches an animal."""
    inputs, right, labels, size_ratios = [], [], [], []
    for one, example in zip(candidates, examples, strict=True):
        boxes, animal, nearest = _judged(one, example, match)
        if len(boxes):
            true, found = example.boxes[nearest[animal]], boxes.xyxy[animal]
            inputs.append(probe_inputs(boxes))
            right.append(animal)
            labels.append(example.labels[nearest[animal]])
            size_ratios.append(np.log((true[:, 2:] - true[:, :2]) / (found[:, 2:] - found[:, :2])))
    if not any(part.any() for part in right):
        return None
    raw, animal = np.vstack(inputs), np.concatenate(right)
    # Mirror images repeat the same animals, so the penalties grow to keep the prior's strength.
    repeats = max(len(candidates) / sum(not one.mirrored for one in candidates), 1) ** 0.5
    mean, std = raw.mean(0), raw.std(0) + 1e-3
    mean[-2:], std[-2:] = 0, 1
    standard = (raw - mean) / std

    def unstandardised(weights: Array) -> Array:
        weights = (weights.T / std).T
        weights[-1] -= mean @ weights
        return weights

    sizes = np.concatenate(size_ratios) * (match == "iou")
    one_hot = np.eye(classes)[np.concatenate(labels)]
    return Probe(
        unstandardised(_logistic(standard, animal, repeats)),
        unstandardised(_ridge(standard[animal], one_hot, _CLASS_PENALTY * repeats)),
        unstandardised(_ridge(standard[animal], sizes, _SIZE_PENALTY * repeats)),
    )


def _logistic(inputs: Array, right: Array, repeats: float) -> Array:
    """Logistic regression whose prior keeps the text model's own ranking."""
    penalty = np.r_[np.full(inputs.shape[1] - 2, _FEATURE_PENALTY), _SCORE_PENALTY, 0.1] * repeats
    prior = np.r_[np.zeros(inputs.shape[1] - 2), _SCORE_PRIOR, 0]
    return fit_logistic(inputs, right, prior, penalty, options={"maxiter": 150})


def _ridge(inputs: Array, targets: Array, strength: float) -> Array:
    """Ridge regression. The last input is the intercept, which has almost no penalty."""
    penalty = np.r_[np.full(inputs.shape[1] - 1, strength), 1e-3]
    return np.linalg.solve(inputs.T @ inputs + np.diag(penalty), inputs.T @ targets)
