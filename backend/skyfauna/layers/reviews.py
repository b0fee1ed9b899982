"""Verdicts outlive the detections that they were given on: each rerun takes them over."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.layers import schema
from skyfauna.layers.audits import audit_layer
from skyfauna.layers.pairs import link_edits, link_statuses
from skyfauna.layers.reading import Layers, read_detections, read_layers
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.layers.side_files import is_ours, side_file
from skyfauna.layers.verdicts import (
    STATUS_OF,
    fitting,
    hashed,
    is_complete,
    reviews_of,
    shapes_of,
    standing,
    verdict_on,
)
from skyfauna.layers.writing import layers_at


def reviews_at(output: Path) -> pd.DataFrame:
    """The verdicts in a file that is about to be replaced."""
    names = layers_at(output)
    ours = any(is_ours(side_file(output, name), name) for name in ("individuals", "coverage"))
    if output.suffix.lower() == ".geojson" and ours:
        with suppress(UserError):
            return _recorded(read_detections(output))
    if "detections" in names:
        return _recorded(read_detections(output))
    return reviews_of(read_layers(output, "reviews") if "reviews" in names else Layers({}))


def _recorded(layers: Layers) -> pd.DataFrame:
    reviews = reviews_of(layers)
    links = layers.frames.get("links")
    if links is None or (links["status"] == schema.UNREVIEWED).all():
        return reviews
    return pd.concat([reviews, link_edits(hashed(layers), links, reviews)], ignore_index=True)


def with_reviews(
    layers: Layers, earlier: pd.DataFrame | None = None, put_back: bool = False
) -> Layers:
    """The layers with `earlier` verdicts kept, and applied to the boxes that they fit.

    With `put_back`, an animal that was accepted and that this run missed gets its row again.
    """
    own = conform(layers.frames.get("reviews", pd.DataFrame()), REVIEWS)
    earlier = own[:0] if earlier is None else earlier
    said = [name for name in REVIEWS if name not in ("time", "image")]
    # An edit that the input never recorded has no time. If the output knows it, it is not news.
    edits = _recorded(layers)[len(own) :] if len(earlier) else own[:0]
    edits = edits[~pd.concat([earlier, edits]).duplicated(said).to_numpy()[len(earlier) :]]
    reviews = pd.concat([earlier, own, edits]).sort_values("time", kind="stable")
    reviews = reviews.drop_duplicates(said, keep="last", ignore_index=True)
    frames = layers.frames | {"reviews": reviews}
    coverage = conform(frames.get("coverage", pd.DataFrame()), schema.COVERAGE)
    if len(earlier) and "coverage" in frames:
        ticked = coverage["complete"].fillna(False) | is_complete(coverage, reviews)
        frames["coverage"] = coverage.assign(complete=ticked)
    if len(earlier) and "detections" in frames:
        detections = hashed(layers)
        rows = verdict_on(detections, reviews)
        detections = _judged(detections, reviews.reindex(rows).set_axis(detections.index))
        if put_back:
            detections = _with_missed(
                detections,
                standing(reviews).drop(index=fitting(detections, reviews)["verdict"]),
                coverage,
            )
        if "links" in frames:
            frames["links"] = link_statuses(detections, frames["links"], reviews)
        frames["detections"] = detections.drop(columns="image_hash")
    frames["reviews"] = reviews = _recorded(Layers(frames))
    if "coverage" in frames and (audit := audit_layer(reviews, frames["coverage"])) is not None:
        frames["audit"] = audit
    return Layers(frames, layers.record)


def _judged(detections: GeoDataFrame, verdicts: pd.DataFrame) -> GeoDataFrame:
    applies = verdicts["verdict"].notna()
    status = detections["status"].mask(applies, verdicts["verdict"].map(STATUS_OF))
    label = detections["label"].mask(applies & (status == schema.ACCEPTED), verdicts["label"])
    return detections.assign(status=status, label=label)


def _with_missed(
    detections: GeoDataFrame, unmatched: pd.DataFrame, coverage: pd.DataFrame
) -> GeoDataFrame:
    images = coverage[coverage["state"] == schema.PROCESSED].groupby("image_hash")["image"].first()
    missed = unmatched[
        (unmatched["verdict"] != "reject") & unmatched["image_hash"].isin(images.index)
    ]
    if missed.empty:
        return detections
    shapes = shapes_of(missed, detections)
    rows = GeoDataFrame(missed[["image_hash", "label", *BOX]], geometry=shapes).assign(
        image=missed["image_hash"].map(images),
        status=schema.ACCEPTED,
        id=len(detections) + 1 + np.arange(len(missed)),
    )
    return conform(pd.concat([detections, rows], ignore_index=True), schema.DETECTIONS)
