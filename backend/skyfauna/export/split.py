"""Split a data set into training and validation pictures that share no animal."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from skyfauna.geometry import Array
from skyfauna.labels.sets import Picture

TRAIN, VAL, BETWEEN = "train", "val", "between"
_HELD_OUT = 0.2  # share of the labels, for validation. The conventional 80:20 split


def split(pictures: Sequence[Picture]) -> Array:
    """Hold out whole flights if two or more have animals, or else the end of the only one.

    In that case, pictures that share ground or an animal with the held-out part are `BETWEEN`.
    """
    rows = pd.DataFrame(
        [(one.flight, len(one.boxes)) for one in pictures], columns=["flight", "labels"]
    )
    wanted = _HELD_OUT * rows["labels"].sum()
    sizes = rows.groupby("flight")["labels"].sum()
    if len(sizes := sizes[sizes > 0].sort_values(kind="stable")) > 1:
        held = (sizes.cumsum()[:-1] - wanted).abs().to_numpy().argmin() + 1
        return np.where(rows["flight"].isin(sizes.index[:held]), VAL, TRAIN)
    labelled = rows["labels"].to_numpy() > 0
    last = (rows["labels"][::-1].cumsum()[::-1] - rows["labels"] < wanted).to_numpy()
    seen = {
        animal for one, held in zip(pictures, last, strict=True) if held for animal in one.animals
    }
    near = np.array([not seen.isdisjoint(one.animals) for one in pictures], bool)
    ground = np.array([one.ground for one in pictures], object)
    a, b = shapely.STRtree(ground).query(ground[last], "intersects")
    near[b[~shapely.touches(ground[last][a], ground[b])]] = True
    parts = np.select([last, near], [VAL, BETWEEN], TRAIN)
    return parts if labelled[parts == TRAIN].any() else np.full(len(pictures), TRAIN)
