"""Score calibration: from a model's raw output to the probability that a box holds an animal.

A text model's logits rank boxes well but are not probabilities: a tile's best box may score 0.001
or 0.2. A logistic regression on a few terms that hold for any species lets one threshold work
everywhere. benchmarks/calibrate.py fits its weights, given the constants below. Other models need
only Platt scaling.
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

MOST_BOXES = 250  # boxes kept per tile. A guess
BOX_OF_LENGTH = 0.88  # a box's longer side over body length, averaged over headings. An estimate
_SIZE_SPREAD = 0.35  # standard deviation of log box size within a species. A guess
_UNKNOWN_SIZE_SPREAD = 0.5  # the same when the ground sample distance is unknown. A guess
_BOX_OF_BEST_SIZE = 0.95  # the box expected then, over the model's best body length. A guess
_SIZE_WEIGHT = 2  # logits per unit of size penalty, when choosing a species. A guess
_SHARP_ZOOM = 1.6  # the zoom above which a tile counts as blurred by enlargement. A guess
_MAX_BLUR = 2.5  # times that zoom, at which the blur term stops growing. A guess
_EDGE_PX = 3  # model pixels: a box this near the tile's edge is at the edge. A guess
_AGREEING_IOU = 0.6  # IoU above which another box counts as support for a box. A guess
_VOTING_IOU = 0.5  # IoU above which a box takes part in box voting. A guess
_VOTE_SHARPNESS = 0.5  # change in a vote's log weight per unit of log odds. A guess
_CORE_SCALE = 0.5  # times a box's size: the part whose warmth is measured. A guess
_RING_INNER_SCALE = 1.1  # times a box's size: where the ground around it begins. A guess
_RING_OUTER_SCALE = 2  # times a box's size: where that ring ends. A guess
_CONTRAST_STEP = 8.0  # grey levels per unit of thermal contrast. A guess
_SATURATED_SCORE = 0.2  # a full tile is saturated if even its last box scores over this. A guess
_MIN_SLOPE = 0.2  # of Platt scaling, so that it never reverses the boxes' order. A guess
_PLATT_PRECISION = 2  # of the Gaussian prior on its slope and offset. A guess


@dataclass(frozen=True)
class Logits:
    """A text model's raw output for each of its boxes in one tile."""

    xyxy: Array
    name: Array
    """(box, species): the logit for the species' name."""
    body: Array
    """(box, species): the logit for its name or for anything that it resembles from above."""
    background: Array
    """The combined logit for things that are mistaken for animals, such as rocks."""
    features: Array
    """(box, 768) in half precision: the embeddings that a linear probe is trained on."""


def evidence(
    logits: Logits, tile: Pixels, species: Sequence[Species], animal_px: float
) -> tuple[Evidence, Array]:
    """The terms of the logistic model, and each box's likeliest species."""
    boxes = logits.xyxy
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    if tile.gsd_m:
        odd_size = odd_sizes(sides.max(1) * tile.gsd_m, species)
    else:
        expected = np.full(len(species), animal_px * _BOX_OF_BEST_SIZE)
        odd_size = _size_penalty(sides.max(1), expected, _UNKNOWN_SIZE_SPREAD)
    labels = (logits.name - _SIZE_WEIGHT * odd_size).argmax(1)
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
        "blur": np.full(len(boxes), np.log(np.clip(tile.zoom.mean() / _SHARP_ZOOM, 1, _MAX_BLUR))),
    }
    if tile.thermal:
        terms["warmth"] = _thermal_contrast(tile.rgb[..., 0], boxes)
    return terms, labels


def odd_sizes(sides_m: Array, species: Sequence[Species]) -> Array:
    """A penalty for how far each box's size is from each species' size, as (box, species)."""
    expected = np.array([BOX_OF_LENGTH * one.length_m for one in species])
    ranges = np.log([one.longest_m / one.shortest_m for one in species]) / 2
    return _size_penalty(sides_m, expected, np.hypot(_SIZE_SPREAD, ranges))


def _size_penalty(sides: Array, expected: Array, spread: Array | float) -> Array:
    """A Cauchy loss on log size. Its heavy tail lets a box survive a wrong body length."""
    return np.log1p((np.log(sides.clip(1e-6)[:, None] / expected) / spread) ** 2)


def log_odds(terms: Evidence, weights: Weights) -> Array:
    return np.sum([weight * terms[name] for name, weight in weights.items()], axis=0)


def as_log_odds(scores: Array) -> Array:
    return logit(scores.clip(1e-6, 1 - 1e-6))


def calibrated(boxes: Boxes, calibration: Sequence[float]) -> Boxes:
    """Platt scaling: apply a slope and an offset to the log odds of the scores."""
    slope, offset = calibration
    return replace(boxes, scores=expit(slope * as_log_odds(boxes.scores) + offset))


def fit_logistic(
    inputs: Array, right: Array, prior: Array, precision: Array, **options: Any
) -> Array:
    """Logistic regression with a Gaussian prior on the weights, whose mean is `prior`."""
    from scipy.optimize import minimize

    def loss(weights: Array) -> tuple[float, Array]:
        odds, off = (inputs @ weights.astype(inputs.dtype)).astype(float), weights - prior
        cost = (np.logaddexp(0, odds) - right * odds).sum() + precision @ off**2 / 2
        return cost, (expit(odds) - right).astype(inputs.dtype) @ inputs + precision * off

    return minimize(loss, prior, jac=True, method="L-BFGS-B", **options).x


def fit_calibration(
    scores: Array, right: Array, expected: tuple[float, float]
) -> tuple[float, float]:
    """Fit Platt scaling's slope and offset. With few boxes they stay near `expected`."""
    terms = np.column_stack([as_log_odds(scores), np.ones(len(scores))])
    limits = (_MIN_SLOPE, None), (None, None)
    slope, offset = fit_logistic(
        terms, right, np.array(expected), np.full(2, _PLATT_PRECISION), bounds=limits
    )
    return round(float(slope), 3), round(float(offset), 3)


def best_boxes(boxes: Array, odds: Array, labels: Array) -> tuple[Boxes, Array]:
    """Non-maximum suppression with box voting. Returns the boxes and the rows they came from."""
    rows = suppress(boxes, odds)
    kept = rows[:MOST_BOXES]
    lead = (odds - odds[kept, None]).clip(max=0)
    votes = (iou(boxes[kept, None], boxes) > _VOTING_IOU) * np.exp(_VOTE_SHARPNESS * lead)
    votes[np.arange(len(kept)), kept] = 1
    voted, scores = votes @ boxes / votes.sum(1, keepdims=True), expit(odds[kept])
    saturated = len(rows) > MOST_BOXES and scores[-1] > _SATURATED_SCORE
    return Boxes(voted, scores, labels[kept], saturated=bool(saturated)), kept


def _thermal_contrast(grey: Array, boxes: Array) -> Array:
    """How much brighter the middle of each box is than a ring around it."""
    middle, half, size = centres(boxes), (boxes[:, 2:] - boxes[:, :2]) / 2, grey.shape[::-1]

    def total(scale: float) -> Array:
        start = np.floor(middle - half * scale).clip(0, np.subtract(size, 1))
        whole = np.hstack([start, (np.floor(middle + half * scale) + 1).clip(1, size)]).astype(int)
        return np.array([box_sums(grey, whole), areas(whole)])

    core, ring = total(_CORE_SCALE), total(_RING_OUTER_SCALE) - total(_RING_INNER_SCALE)
    return np.arcsinh((core[0] / core[1] - ring[0] / np.maximum(ring[1], 1)) / _CONTRAST_STEP)
