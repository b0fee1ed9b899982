"""A check's verdicts as rows of the review, with their geometry on the map."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from skyfauna.check.grid import Places
from skyfauna.check.marks import Row
from skyfauna.layers.schema import BOX
from skyfauna.survey import review
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text


def review_rows(rows: list[Row], survey: Survey, places: Places) -> pd.DataFrame:
    """The rows with the review's fields. A row on a detection also has its `id` and `status`."""
    table = pd.DataFrame(
        rows, columns=["verdict", "image", "box", "label", "id", "detail", "reviewer", "shape"]
    )
    boxes = np.array([row["box"] or [np.nan] * 4 for row in rows], float).reshape(-1, 4)
    shapes = np.full(len(rows), None)
    placed = table["verdict"].isin([*review.STATUS_OF, review.WINDOW]) & np.isfinite(boxes[:, 0])
    for image, own in table[placed].groupby("image").groups.items():
        shapes[own] = places.shapes(image, boxes[own])
    if set(survey.detections.geom_type[:1]) == {"Point"}:
        shapes = np.where(table["verdict"] == review.WINDOW, shapes, shapely.centroid(shapes))
    known = table["id"].astype(float) >= 0
    return table.drop(columns="box").assign(
        **dict(zip(BOX, boxes.T, strict=True)),
        image_hash=table["image"].map(survey.keys),
        shape=np.where(
            table["shape"].isna(),
            as_text(GeoSeries(shapes, crs=places.crs)),
            table["shape"],
        ),
        id=table["id"].where(known).astype("Int64"),
        status=table["verdict"].map(review.STATUS_OF).where(known),
    )
