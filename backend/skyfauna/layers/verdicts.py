"""A person's edits to the layers, as rows of the reviews table.

A verdict is keyed by the image's content hash and a pixel box. The last one on a box holds. No
verdict is removed, but one that was given twice keeps only its later row.
"""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.geometry import WGS84, Array, centres, iou
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX, REVIEWS, conform

STATUS_OF = {
    "accept": schema.ACCEPTED,
    "relabel": schema.ACCEPTED,
    "add": schema.ACCEPTED,
    "reject": schema.REJECTED,
}
UNDO = "undo"
_SAME_BOX_IOU, _SAME_POINT = 0.5, 1e-9  # the second as a share of the coordinates


def reviews_of(layers: Layers) -> pd.DataFrame:
    """The reviews table, and a new row for each edit that it does not yet record."""
    reviews = conform(layers.frames.get("reviews", pd.DataFrame()), REVIEWS)
    if "detections" not in layers.frames:
        return reviews
    detections = hashed(layers)
    coverage = conform(layers.frames.get("coverage", pd.DataFrame()), schema.COVERAGE)
    known = standing(reviews).reindex(verdict_on(detections, reviews)).set_axis(detections.index)
    recorded = (known["verdict"].map(STATUS_OF) == detections["status"]) & (
        # A rejected box keeps whatever label the latest model gave it.
        (known["label"] == detections["label"]) | (detections["status"] == schema.REJECTED)
    )
    edits = detections[detections["status"].isin(STATUS_OF.values()) & ~recorded]
    verdicts = np.select(
        [edits["status"] == schema.REJECTED, edits["score"].isna()], ["reject", "add"], "accept"
    )
    edits = pd.DataFrame(edits).assign(verdict=verdicts, shape=as_text(edits.geometry))
    parts = [coverage, layers.frames.get("audit")]
    ticked = conform(pd.DataFrame(pd.concat(parts)), schema.COVERAGE)
    ticked = ticked[ticked["complete"].fillna(False)][
        ["image", "image_hash", *BOX]
    ].drop_duplicates()
    ticked = ticked[~is_complete(ticked, reviews)]
    new = pd.concat([edits, ticked.assign(verdict="complete")]).reindex(columns=list(REVIEWS))
    new["time"] = now()
    return pd.concat(
        [reviews, conform(new.dropna(subset="image_hash"), REVIEWS)], ignore_index=True
    )


def now() -> datetime:
    return pd.Timestamp.now(UTC).tz_localize(None).ceil("ms").to_pydatetime()


def is_complete(windows: pd.DataFrame, reviews: pd.DataFrame) -> Array:
    """A verdict with a box is on that window of a raster, and one without on the whole image."""
    ticked, keys = (
        reviews[reviews["verdict"].isin(["complete", "incomplete"])],
        ["image_hash", *BOX],
    )
    ticked = ticked.drop_duplicates(keys, keep="last").query("verdict == 'complete'")
    same = pd.MultiIndex.from_frame(windows[keys]).isin(pd.MultiIndex.from_frame(ticked[keys]))
    return same | windows["image_hash"].isin(ticked["image_hash"][ticked["x0"].isna()]).to_numpy()


def standing(reviews: pd.DataFrame) -> pd.DataFrame:
    """The last verdict on each box, or on each shape that was drawn."""
    on_boxes = reviews[
        reviews["verdict"].isin([*STATUS_OF, UNDO]) & reviews["other_image_hash"].isna()
    ]
    drawn = on_boxes["shape"].where(on_boxes["x0"].isna())
    last = on_boxes[~on_boxes[["image_hash", *BOX]].assign(drawn=drawn).duplicated(keep="last")]
    return last[last["verdict"] != UNDO]


def hashed(layers: Layers) -> GeoDataFrame:
    """An image whose content is unknown, as in another tool's layer, goes by its path's end."""
    coverage = conform(layers.frames.get("coverage", pd.DataFrame()), schema.COVERAGE)
    detections = layers.frames["detections"].reset_index(drop=True)
    known = {image: "/".join(Path(image).parts[-2:]) for image in detections["image"].unique()}
    known |= coverage.dropna(subset="image_hash").groupby("image")["image_hash"].first().to_dict()
    return detections.assign(image_hash=detections["image"].map(known).astype("str"))


def verdict_on(detections: GeoDataFrame, reviews: pd.DataFrame) -> Array:
    """The row of `reviews` that speaks of each detection, or -1. A verdict fits one box at most."""
    last = fitting(detections, reviews).groupby("row")["verdict"].max()
    return last.reindex(range(len(detections)), fill_value=-1).to_numpy(int)


def fitting(detections: GeoDataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """Each standing `verdict` that fits a detection, with that detection's `row`."""
    verdicts, found = standing(reviews), [np.empty((0, 2), int)]
    given = verdicts.groupby("image_hash").indices
    for image_hash, rows in detections.groupby("image_hash").indices.items():
        if image_hash not in given:
            continue
        own, new = verdicts.iloc[given[image_hash]], detections.iloc[rows]
        drawn = own["x0"].isna().to_numpy()
        by_box = _fits(new[BOX].to_numpy(), own[BOX].to_numpy(), by_overlap=True)
        bounds = np.where(drawn[:, None], shapes_of(own, detections).bounds, np.nan)
        places = new.bounds.to_numpy()
        places = places + _SAME_POINT * np.abs(places).max(1, keepdims=True).clip(1) * (
            -1,
            -1,
            1,
            1,
        )
        pairs = pd.concat([by_box, _fits(places, bounds, by_overlap=False)])
        best = pairs.sort_values("fit").drop_duplicates("verdict", keep="last")
        found.append(np.column_stack([rows[best["row"]], own.index[best["verdict"]]]))
    return pd.DataFrame(np.vstack(found), columns=["row", "verdict"])


def _fits(new: Array, old: Array, by_overlap: bool) -> pd.DataFrame:
    """A drawn shape may be a point, so it fits any box that holds its centre."""
    targets = shapely.box(*old.T) if by_overlap else shapely.points(centres(old))
    row, verdict = shapely.STRtree(np.where(np.isnan(old[:, 0]), None, targets)).query(
        shapely.box(*new.T)
    )
    same = (new[row] == old[verdict]).all(1)
    off = np.linalg.norm(centres(new[row]) - centres(old[verdict]), axis=1)
    fit = iou(new[row], old[verdict]) + same - (0 if by_overlap else 1e-3 * off)
    pairs = pd.DataFrame({"row": row, "verdict": verdict, "fit": fit})
    return pairs[fit >= _SAME_BOX_IOU] if by_overlap else pairs


def as_text(shapes: GeoSeries) -> Array:
    on_earth = shapes.crs and shapes.crs.geodetic_crs
    return shapely.to_wkt(
        (shapes.to_crs(WGS84) if on_earth else shapes).to_numpy(), rounding_precision=9
    )


def shapes_of(reviews: pd.DataFrame, like: GeoDataFrame) -> GeoSeries:
    """The verdicts' shapes in a layer's CRS."""
    shapes = GeoSeries.from_wkt(reviews["shape"].to_numpy(object, na_value=None), reviews.index)
    on_earth = like.crs and like.crs.geodetic_crs
    return shapes.set_crs(WGS84).to_crs(like.crs) if on_earth else shapes.set_crs(like.crs)


def complete_images(layers: Layers) -> list[str]:
    """A raster is complete once each of its windows that holds data is."""
    coverage = conform(layers.frames.get("coverage", pd.DataFrame()), schema.COVERAGE)
    ticked = coverage["complete"].fillna(False) | is_complete(coverage, reviews_of(layers))
    waiting = ~ticked & (
        (coverage["state"] != schema.SKIPPED) | (coverage["problem"] == schema.NOT_VISITED)
    )
    return sorted(set(coverage["image"][ticked]) - set(coverage["image"][waiting]))
