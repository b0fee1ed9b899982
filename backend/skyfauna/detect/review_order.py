"""The order in which to review detections: uncertainty sampling, spread over the images."""

import numpy as np
import pandas as pd
import shapely

from skyfauna.detect.interface import Boxes
from skyfauna.geometry import Array, iou

_REPEAT_COST = 0.05  # score units added per earlier box of the same image. A guess
_SAME_BOX_IOU = 0.25  # IoU above which a new box is the one that was reviewed. A guess


def review_order(detections: pd.DataFrame) -> pd.Series:
    """Ranks from 1, with scores nearest 0.5 first, and few boxes in a row from one image."""
    doubt = np.abs(detections["score"] - 0.5)
    earlier_in_image = doubt.groupby(detections["image"]).rank(method="first")
    return (doubt + _REPEAT_COST * earlier_in_image).rank(method="first").astype("Int64")


def scores_at(boxes: Array, found: Boxes) -> Array:
    """For each box, the highest score among the `found` boxes that match it, or 0 if none does."""
    a, b = shapely.STRtree(shapely.box(*found.xyxy.T)).query(shapely.box(*boxes.T))
    scores = np.zeros(len(boxes))
    np.maximum.at(scores, a, found.scores[b] * (iou(boxes[a], found.xyxy[b]) > _SAME_BOX_IOU))
    return scores
