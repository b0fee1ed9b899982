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


def suppress_nested(boxes: Array, scores: Array) -> Array:
    """Of two boxes, one inside the other, keep the better."""
    a, b = touching_pairs(boxes)
    smaller = np.minimum(areas(boxes[a]), areas(boxes[b]))
    nested = shared_areas(boxes[a], boxes[b]) > _NESTED * smaller
    return survivors(scores, a[nested], b[nested])
