"""Which detections to review first, so that each click teaches most."""

import numpy as np
import pandas as pd

_REPEAT_COST = 0.05


def review_order(detections: pd.DataFrame) -> pd.Series:
    """1, 2, ...: the boxes that the model is least sure of, spread over many images."""
    doubt = np.abs(detections["score"] - 0.5)
    earlier_in_image = doubt.groupby(detections["image"]).rank(method="first")
    return (doubt + _REPEAT_COST * earlier_in_image).rank(method="first").astype("Int64")
