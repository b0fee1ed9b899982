"""Non-maximum suppression and its variants, which leave one box per animal."""

import numpy as np
import shapely

from skyfauna.geometry import Array, areas, iou, shared_areas

SAME_ANIMAL_IOU = 0.4  # IoU above which two boxes are the same animal. A guess
_NESTED = 0.8  # share of the smaller box that must lie in the larger to be nested. A guess


def touching_pairs(boxes: Array) -> tuple[Array, Array]:
    """Every ordered pair of different boxes that intersect, found with a spatial index."""
    shapes = shapely.box(*boxes.T)
    a, b = shapely.STRtree(shapes).query(shapes)
    return a[a != b], b[a != b]


def survivors(scores: Array, a: Array, b: Array) -> Array:
    """Greedy suppression: the rows kept, best first. If a[i] is kept, it suppresses b[i]."""
    order = a.argsort(kind="stable")
    rivals, starts = b[order], np.searchsorted(a[order], np.arange(len(scores) + 1))
    suppressed, kept = np.zeros(len(scores), bool), []
    for row in np.argsort(-scores, kind="stable"):
        if not suppressed[row]:
            kept.append(row)
            suppressed[rivals[starts[row] : starts[row + 1]]] = True
    return np.array(kept, int)


def suppress(boxes: Array, scores: Array, same_iou: float = SAME_ANIMAL_IOU) -> Array:
    """Class-agnostic non-maximum suppression. Returns the rows kept, best first."""
    a, b = touching_pairs(boxes)
    same = iou(boxes[a], boxes[b]) > same_iou
    return survivors(scores, a[same], b[same])


def overlaps(boxes: Array) -> tuple[Array, Array, Array]:
    """Pairs that intersect, and each intersection as a share of the smaller box."""
    a, b = touching_pairs(boxes)
    smaller = np.minimum(areas(boxes[a]), areas(boxes[b])).clip(1e-9)
    return a, b, shared_areas(boxes[a], boxes[b]) / smaller


def suppress_nested(boxes: Array, scores: Array) -> Array:
    """The rows kept when, of two nested boxes, the one with the lower score is suppressed."""
    a, b, shares = overlaps(boxes)
    return survivors(scores, a[shares > _NESTED], b[shares > _NESTED])


def covered_shares(boxes: Array, scores: Array) -> Array:
    """Each box's greatest overlap with a higher-scoring one, for soft non-maximum suppression."""
    (a, b, shares), covered = overlaps(boxes), np.zeros(len(boxes))
    np.maximum.at(covered, b, shares * (scores[a] > scores[b]))
    return covered
