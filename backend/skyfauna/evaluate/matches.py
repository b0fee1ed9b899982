"""Match one image's detections to its true boxes or points."""

from collections.abc import Callable

import numpy as np
import shapely

from skyfauna.geometry import Array, centres, iou, longer_sides
from skyfauna.settings import EvaluateSettings

Pairs = tuple[Array, Array, Array]
"""Rows of the found and of the true boxes that may match, and the cost of each match."""

_USUAL_DISTANCE_PX = 20  # the matching distance if no box gives a size. A guess
_MIN_IOU = 0.5  # the threshold of AP50
_SLIP_PX = 5  # how far a click may miss a very small animal. A guess


def hits(found: Array, scores: Array, true: Array, settings: EvaluateSettings) -> Array:
    """Whether each detection is a true positive.

    Matching is greedy, as in COCO: in order of score, each takes the best unmatched true box.
    """
    kinds: dict[str, list[Callable[..., Pairs]]]
    kinds = {"auto": [_overlapping, _at_points], "iou": [_overlapping], "centre": [_centred]}
    pairs = [paired(found, true, settings) for paired in kinds.get(settings.match, [_near])]
    a, b, cost = map(np.concatenate, zip(*pairs, strict=True))
    hit, taken = np.zeros(len(found), bool), np.zeros(len(true), bool)
    for pair in np.lexsort((cost, a, -scores[a])):
        if not (hit[a[pair]] or taken[b[pair]]):
            hit[a[pair]] = taken[b[pair]] = True
    return hit


def is_point(boxes: Array) -> Array:
    return longer_sides(boxes) == 0


def _overlapping(found: Array, true: Array, _: EvaluateSettings) -> Pairs:
    a, b = shapely.STRtree(shapely.box(*true.T)).query(shapely.box(*found.T))
    kept = (overlap := iou(found[a], true[b])) >= _MIN_IOU
    return a[kept], b[kept], -overlap[kept]


def _centred(found: Array, true: Array, _: EvaluateSettings) -> Pairs:
    a, b = shapely.STRtree(shapely.box(*true.T)).query(shapely.points(centres(found)))
    return a, b, np.linalg.norm(centres(found)[a] - centres(true)[b], axis=1)


def _near(found: Array, true: Array, settings: EvaluateSettings) -> Pairs:
    return _within(
        found, true, _USUAL_DISTANCE_PX if settings.distance is None else settings.distance
    )


def _within(found: Array, true: Array, reach: Array | float) -> Pairs:
    tree = shapely.STRtree(shapely.points(centres(true)))
    a, b = tree.query(shapely.points(centres(found)), "dwithin", reach)
    return a, b, np.linalg.norm(centres(found)[a] - centres(true)[b], axis=1)


def _at_points(found: Array, true: Array, settings: EvaluateSettings) -> Pairs:
    """Pairs in which one is a point. A click on an animal is within half its box's diagonal."""
    if not (is_point(found).any() or is_point(true).any()):
        return np.empty(0, int), np.empty(0, int), np.empty(0)
    if settings.distance is not None:
        a, b, cost = _near(found, true, settings)
        kept = is_point(found)[a] | is_point(true)[b]
        return a[kept], b[kept], cost[kept]
    ours, theirs = (np.linalg.norm(one[:, 2:] - one[:, :2], axis=1) / 2 for one in (found, true))
    a, b, cost = _within(found, true, ours.clip(theirs.max(initial=0)).clip(_USUAL_DISTANCE_PX))
    radius = np.maximum(ours[a], theirs[b])
    reach = np.where(radius > 0, radius.clip(_SLIP_PX), _USUAL_DISTANCE_PX)
    kept = (np.minimum(ours[a], theirs[b]) == 0) & (cost <= reach)
    return a[kept], b[kept], cost[kept]
