"""A person's verdicts, which outlive the detections that they were given on.

A verdict is keyed by the image's content hash and a pixel box. Rows are only ever appended, and the
last one on a box holds.
"""

from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import shapely

from skyfauna.geometry import iou
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers, as_detections, read_layers
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.layers.writing import layers_at

_SAME_BOX_IOU = 0.5
_VERDICT_OF = {schema.ACCEPTED: "accept", schema.REJECTED: "reject"}
_STATUS_OF = {
    "accept": schema.ACCEPTED,
    "relabel": schema.ACCEPTED,
    "add": schema.ACCEPTED,
    "reject": schema.REJECTED,
}


def no_reviews() -> pd.DataFrame:
    return conform(pd.DataFrame(), REVIEWS)


def reviews_of(layers: Layers) -> pd.DataFrame:
    """The reviews table, and a new row for each `status` that was edited in the layer itself."""
    reviews = conform(layers.frames.get("reviews", pd.DataFrame()), REVIEWS)
    if not {"detections", "coverage"} <= set(layers.frames):
        return reviews
    detections = _hashed(layers)
    detections = detections.assign(verdict=detections["status"].map(_VERDICT_OF))
    key = ["image_hash", *BOX]
    latest = reviews.drop_duplicates(key, keep="last")
    said = [*key, "verdict", "label"]
    edits = detections.dropna(subset=["verdict", *key])[["image", *said]]
    edits = edits.astype({"verdict": "str"}).merge(latest[said], how="left_anti", on=said)
    edits["time"] = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    return conform(pd.concat([reviews, edits], ignore_index=True), REVIEWS)


def reviews_at(output: Path) -> pd.DataFrame:
    """The verdicts in a file that is about to be replaced."""
    names = layers_at(output)
    main = next((name for name in ("detections", "reviews") if name in names), None)
    if not main:
        return no_reviews()
    layers = read_layers(output, main)
    if main == "detections":
        layers.frames[main] = as_detections(layers.frames[main], output)
    return reviews_of(layers)


def with_reviews(layers: Layers, earlier: pd.DataFrame) -> Layers:
    """The layers with `earlier` verdicts kept, and applied to unreviewed boxes that they fit."""
    reviews = pd.concat([earlier, reviews_of(layers)], ignore_index=True)
    reviews = reviews.drop_duplicates([name for name in REVIEWS if name != "time"], keep="last")
    frames = layers.frames | {"reviews": reviews}
    if len(earlier) and {"detections", "coverage"} <= set(frames):
        frames["detections"] = _judged(_hashed(layers), reviews).drop(columns="image_hash")
    return Layers(frames, layers.record)


def _hashed(layers: Layers) -> pd.DataFrame:
    hashes = layers.frames["coverage"].groupby("image")["image_hash"].first()
    detections = layers.frames["detections"].reset_index(drop=True)
    return detections.assign(image_hash=detections["image"].map(hashes).astype("str"))


def _judged(detections: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    verdicts = reviews[reviews["verdict"].isin(_STATUS_OF)].dropna(subset=BOX)
    by_image = dict(list(verdicts.groupby("image_hash")))
    waiting = detections[detections["status"] == schema.UNREVIEWED].dropna(subset=BOX)
    for image_hash, found in waiting.groupby("image_hash"):
        if (given := by_image.get(image_hash)) is None:
            continue
        new, old = found[BOX].to_numpy(), given[BOX].to_numpy()
        box, verdict = shapely.STRtree(shapely.box(*old.T)).query(shapely.box(*new.T))
        fits = iou(new[box], old[verdict]) >= _SAME_BOX_IOU
        pairs = pd.DataFrame({"box": box[fits], "verdict": verdict[fits]})
        last = pairs.groupby("box")["verdict"].max()
        rows, said = found.index[last.index], given.iloc[last.to_numpy()]
        detections.loc[rows, "status"] = said["verdict"].map(_STATUS_OF).to_numpy()
        named = (said["label"].notna() & (said["verdict"] != "reject")).to_numpy()
        detections.loc[rows[named], "label"] = said["label"].to_numpy()[named]
    return detections
