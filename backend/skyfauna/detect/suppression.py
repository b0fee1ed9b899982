"""One box an animal, out of many that overlap."""

import numpy as np
import shapely

from skyfauna.geometry import Array, areas, iou, shared_areas

SAME_ANIMAL_IOU = 0.4
_NESTED = 0.8


def touching_pairs(boxes: Array) -> tuple[Array, Array]:
    """Every ordered pair of different boxes that meet, from a spatial index."""
    shapes = shapely.box(*boxes.T)
    a, b = shapely.STRtree(shapes).query(shapes)
    return a[a != b], b[a != b]


def survivors(scores: Array, a: Array, b: Array) -> Array:
    """Rows, best first, that no better survivor stands for. Row a[i] stands for row b[i]."""
    order = a.argsort(kind="stable")
    rivals, starts = b[order], np.searchsorted(a[order], np.arange(len(scores) + 1))
    beaten, kept = np.zeros(len(scores), bool), []
    for row in np.argsort(-scores, kind="stable"):
        if not beaten[row]:
            kept.append(row)
            beaten[rivals[starts[row] : starts[row + 1]]] = True
    return np.array(kept, int)


def suppress(boxes: Array, scores: Array, same_iou: float = SAME_ANIMAL_IOU) -> Array:
    """Non-maximum suppression, whatever the labels: an animal is of one species."""
    a, b = touching_pairs(boxes)
    same = iou(boxes[a], boxes[b]) > same_iou
    return survivors(scores, a[same], b[same])


def overlaps(boxes: Array) -> tuple[Array, Array, Array]:
    """Pairs that meet, and the share of the smaller box that each pair has in common."""
    a, b = touching_pairs(boxes)
    smaller = np.minimum(areas(boxes[a]), areas(boxes[b])).clip(1e-9)
    return a, b, shared_areas(boxes[a], boxes[b]) / smaller


def suppress_nested(boxes: Array, scores: Array) -> Array:
    """Of two boxes, one inside the other, keep the better."""
    a, b, shares = overlaps(boxes)
    return survivors(scores, a[shares > _NESTED], b[shares > _NESTED])


def covered_shares(boxes: Array, scores: Array) -> Array:
    """For each box, its greatest overlap with a better one, for soft non-maximum suppression."""
    (a, b, shares), covered = overlaps(boxes), np.zeros(len(boxes))
    np.maximum.at(covered, b, shares * (scores[a] > scores[b]))
    return covered
