"""Move the labels of single tiles onto the mosaic that a survey made of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import some
from skyfauna.geometry import Array, centres
from skyfauna.imagery.mosaic import Mosaic
from skyfauna.labels.boxes import Labels
from skyfauna.layers.schema import BOX


def on_mosaic(labels: Labels, mosaic: Mosaic, source: str) -> Labels:
    """Convert tiles' labels to the mosaic's pixels. In overlaps, the first tile's are kept."""
    places = {tile.location: np.array(mosaic.place(tile)) for tile in mosaic.tiles}
    if len(missing := places.keys() - set(labels.complete)) == len(places):
        return labels
    if missing:
        raise UserError(
            f"{source} labels only some tiles of a mosaic, and the others are not taken to be "
            f"empty: {some(sorted(Path(tile).name for tile in missing))}. List them too, or count "
            "animals in the labelled tiles alone."
        )

    def moved(rows: pd.DataFrame) -> pd.DataFrame:
        xyxy, kept = rows[BOX].to_numpy(float, copy=True), np.ones(len(rows), bool)
        by_tile, before = rows.groupby("image").indices, np.empty((0, 4))
        for tile, place in places.items():
            if (own := by_tile.get(tile)) is not None:
                xyxy[own] += np.tile(place[:2], 2)
                middles = centres(xyxy[own])[:, None]
                held: Array = (middles >= before[:, :2]) & (middles < before[:, 2:])
                kept[own] = ~np.any(np.all(held, axis=2), axis=1)
            before = np.vstack([before, place])
        image = rows["image"].mask(rows["image"].isin(places), mosaic.location)
        return rows.assign(image=image, **dict(zip(BOX, xyxy.T, strict=True)))[kept]

    complete = [*(image for image in labels.complete if image not in places), mosaic.location]
    return replace(
        labels, boxes=moved(labels.boxes), crowds=moved(labels.crowds), complete=complete
    )
