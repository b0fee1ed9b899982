"""From a text model's raw logits to the chance that a box holds an animal.

The logits rank boxes but are no probabilities: the best box of a tile may score 0.001 or 0.2. A
logistic model over a few kinds of evidence, none of them particular to a species, makes one
threshold serve. benchmarks/calibrate.py fits its weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from skyfauna.detect.interface import Boxes
from skyfauna.detect.suppression import suppress, touching_pairs
from skyfauna.geometry import Array, areas, centres, iou
from skyfauna.imagery.pixels import Pixels, box_sums
from skyfauna.species import Species

Weights = Mapping[str, float]
Evidence = dict[str, Array]

MOST_BOXES = 250
BOX_OF_LENGTH = 0.88  # a box's longer side over the body length, averaged over headings
_SIZE_SPREAD = 0.35
_UNKNOWN_SIZE_SPREAD = 0.5
_SHARP_ZOOM = 1.6
_EDGE_PX = 3
_AGREEING_IOU, _VOTING_IOU, _VOTE_SHARPNESS = 0.6, 0.5, 0.5
_CONTRAST_STEP = 8.0  # grey levels
_SATURATED_SCORE = 0.2


@dataclass(frozen=True)
class Logits:
    """A text model's opinion of each of its boxes in one tile."""

    xyxy: Array
    name: Array
    """(box, species): the species' own name."""
    body: Array
    """(box, species): its name, or anything that it looks like from above."""
    background: Array
    """The things that are mistaken for animals, together."""
    features: Array
    """(box, 768) in half precision: what a probe learns from."""


def evidence(
    logits: Logits, tile: Pixels, species: Sequence[Species], animal_px: float
) -> tuple[Evidence, Array]:
    """The terms of the logistic model, and each box's likeliest species."""
    boxes = logits.xyxy
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    if tile.gsd_m:
        odd_size = odd_sizes(sides.max(1) * tile.gsd_m, species)
    else:
        expected = np.full(len(species), animal_px * 0.95)
        odd_size = _oddness(sides.max(1), expected, _UNKNOWN_SIZE_SPREAD)
    labels = (logits.name - 2 * odd_size).argmax(1)
    own = np.arange(len(boxes)), labels
    inner = np.subtract(tile.rgb.shape[1::-1], _EDGE_PX)
    a, b = touching_pairs(boxes)
    agreeing = np.bincount(a, iou(boxes[a], boxes[b]) > _AGREEING_IOU, len(boxes))
    terms = {
        "constant": np.ones(len(boxes)),
        "body": logits.body[own],
        "background": logits.background,
        "odd_size": odd_size[own],
        "elongation": np.abs(np.log(sides[:, 0] / sides[:, 1])).clip(max=1),
        "at_edge": ((boxes[:, :2] < _EDGE_PX) | (boxes[:, 2:] > inner)).any(1) * 1.0,
        "agreement": np.log1p(agreeing),
        "blur": np.full(len(boxes), np.log(np.clip(tile.zoom.mean() / _SHARP_ZOOM, 1, 2.5))),
    }
    if tile.thermal:
        terms["warmth"] = _warmth(tile.rgb[..., 0], boxes)
    return terms, labels


def odd_sizes(sides_m: Array, species: Sequence[Species]) -> Array:
    """How ill each box's longer side suits each species, as (box, species)."""
    expected = np.array([BOX_OF_LENGTH * one.length_m for one in species])
    ranges = np.log([one.longest_m / one.shortest_m for one in species]) / 2
    return _oddness(sides_m, expected, np.hypot(_SIZE_SPREAD, ranges))


def _oddness(sides: Array, expected: Array, spread: Array | float) -> Array:
    """Heavy-tailed, so that a wrong length weakens a detection and does not erase it."""
    return np.log1p((np.log(sides.clip(1e-6)[:, None] / expected) / spread) ** 2)


def log_odds(terms: Evidence, weights: Weights) -> Array:
    return np.sum([weight * terms[name] for name, weight in weights.items()], axis=0)


def as_log_odds(scores: Array) -> Array:
    return logit(scores.clip(1e-6, 1 - 1e-6))


def calibrated(boxes: Boxes, calibration: Sequence[float]) -> Boxes:
    slope, offset = calibration
    return replace(boxes, scores=expit(slope * as_log_odds(boxes.scores) + offset))


def fit_logistic(inputs: Array, right: Array, prior: Array, pull: Array, **options: Any) -> Array:
    """Logistic regression with a Gaussian prior on the weights, whose precisions are `pull`."""
    from scipy.optimize import minimize

    def loss(weights: Array) -> tuple[float, Array]:
        odds, off = (inputs @ weights.astype(inputs.dtype)).astype(float), weights - prior
        cost = (np.logaddexp(0, odds) - right * odds).sum() + pull @ off**2 / 2
        return cost, (expit(odds) - right).astype(inputs.dtype) @ inputs + pull * off

    return minimize(loss, prior, jac=True, method="L-BFGS-B", **options).x


def fit_calibration(
    scores: Array, right: Array, expected: tuple[float, float]
) -> tuple[float, float]:
    """Platt's slope and offset. With few boxes they stay near what is `expected`."""
    terms = np.column_stack([as_log_odds(scores), np.ones(len(scores))])
    limits = (0.2, None), (None, None)
    slope, offset = fit_logistic(terms, right, np.array(expected), np.full(2, 2), bounds=limits)
    return round(float(slope), 3), round(float(offset), 3)


def best_boxes(boxes: Array, odds: Array, labels: Array) -> tuple[Boxes, Array]:
    """One box an animal, averaged with those that agree with it, and the rows they came from."""
    rows = suppress(boxes, odds)
    kept = rows[:MOST_BOXES]
    lead = (odds - odds[kept, None]).clip(max=0)
    votes = (iou(boxes[kept, None], boxes) > _VOTING_IOU) * np.exp(_VOTE_SHARPNESS * lead)
    votes[np.arange(len(kept)), kept] = 1
    voted, scores = votes @ boxes / votes.sum(1, keepdims=True), expit(odds[kept])
    saturated = len(rows) > MOST_BOXES and scores[-1] > _SATURATED_SCORE
    return Boxes(voted, scores, labels[kept], saturated=bool(saturated)), kept


def _warmth(grey: Array, boxes: Array) -> Array:
    """How much brighter the middle of each box is than a ring around it."""
    middle, half, size = centres(boxes), (boxes[:, 2:] - boxes[:, :2]) / 2, grey.shape[::-1]

    def total(scale: float) -> Array:
        start = np.floor(middle - half * scale).clip(0, np.subtract(size, 1))
        whole = np.hstack([start, (np.floor(middle + half * scale) + 1).clip(1, size)]).astype(int)
        return np.array([box_sums(grey, whole), areas(whole)])

    core, ring = total(0.5), total(2) - total(1.1)
    return np.arcsinh((core[0] / core[1] - ring[0] / np.maximum(ring[1], 1)) / _CONTRAST_STEP)
