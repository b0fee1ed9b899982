"""Which detections of one image are right."""

import numpy as np
import shapely

from skyfauna.geometry import Array, centres, iou
from skyfauna.settings import EvaluateSettings


def hits(found: Array, scores: Array, true: Array, settings: EvaluateSettings) -> Array:
    """As in COCO: best score first, each detection takes the best true box that is still free."""
    middles = centres(found)
    if settings.match == "distance":
        tree = shapely.STRtree(shapely.points(centres(true)))
        a, b = tree.query(shapely.points(middles), "dwithin", settings.distance)
    else:
        shapes = shapely.points(middles) if settings.match == "centre" else shapely.box(*found.T)
        a, b = shapely.STRtree(shapely.box(*true.T)).query(shapes)
    if settings.match == "iou":
        overlap = iou(found[a], true[b])
        a, b, cost = a[overlap >= 0.5], b[overlap >= 0.5], -overlap[overlap >= 0.5]
    else:
        cost = np.linalg.norm(middles[a] - centres(true)[b], axis=1)
    hit, taken = np.zeros(len(found), bool), np.zeros(len(true), bool)
    for pair in np.lexsort((cost, a, -scores[a])):
        if not (hit[a[pair]] or taken[b[pair]]):
            hit[a[pair]] = taken[b[pair]] = True
    return hit
