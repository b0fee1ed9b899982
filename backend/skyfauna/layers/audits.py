"""A random audit as rows of the reviews table, so that it outlives a rerun, and as a layer."""

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.layers.verdicts import as_text, is_complete, now, shapes_of


def with_audit(layers: Layers, drawn: GeoDataFrame) -> Layers:
    """A new draw takes the place of any earlier one. The same draw again changes nothing."""
    reviews = layers.frames["reviews"]
    rows = pd.DataFrame(drawn[["image", "image_hash", *BOX, "inclusion"]]).assign(
        time=now(),
        verdict="audit",
        out_of=layers.frames["coverage"]["image"].nunique(),
        shape=as_text(drawn.geometry),
        draw=1 + max(reviews["draw"].dropna(), default=0),
    )
    rows, chosen = conform(rows, REVIEWS), ["image_hash", *BOX, "inclusion", "out_of"]
    if _latest(reviews)[chosen].to_numpy().tolist() == rows[chosen].to_numpy().tolist():
        return layers
    reviews = pd.concat([reviews, rows], ignore_index=True)
    return Layers(layers.frames | {"reviews": reviews}, layers.record)


def _latest(reviews: pd.DataFrame) -> pd.DataFrame:
    return reviews[(reviews["draw"] == reviews["draw"].max()).fillna(False)]


def audit_layer(reviews: pd.DataFrame, coverage: GeoDataFrame) -> GeoDataFrame | None:
    """The latest draw, in the order in which it was drawn."""
    rows = _latest(reviews)
    if rows.empty:
        return None
    images = coverage.groupby("image_hash")["image"].first()
    moved = rows["image_hash"].map(images).fillna(rows["image"])
    rows = rows.assign(
        order=range(1, len(rows) + 1),
        image=rows["image"].where(rows["image"].isin(coverage["image"]), moved),
        complete=is_complete(rows, reviews),
    )
    layer = GeoDataFrame(rows[list(schema.AUDIT)], geometry=shapes_of(rows, coverage))
    return conform(layer.reset_index(drop=True), schema.AUDIT)
