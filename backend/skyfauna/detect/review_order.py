"""Which detections to review first, so that each click teaches most."""

import numpy as np
import pandas as pd
import shapely

from skyfauna.detect.interface import Boxes
from skyfauna.geometry import Array, iou

_REPEAT_COST, _SAME_BOX_IOU = 0.05, 0.25


def review_order(detections: pd.DataFrame) -> pd.Series:
    """1, 2, ...: the boxes that the model is least sure of, spread over many images."""
    doubt = np.abs(detections["score"] - 0.5)
    earlier_in_image = doubt.groupby(detections["image"]).rank(method="first")
    return (doubt + _REPEAT_COST * earlier_in_image).rank(method="first").astype("Int64")


def scores_at(boxes: Array, found: Boxes) -> Array:
    """For each box, the best score of those found that are mostly the same box, or else 0."""
    a, b = shapely.STRtree(shapely.box(*found.xyxy.T)).query(shapely.box(*boxes.T))
    scores = np.zeros(len(boxes))
    np.maximum.at(scores, a, found.scores[b] * (iou(boxes[a], found.xyxy[b]) > _SAME_BOX_IOU))
    return scores
