"""Verdicts that two sightings are the same animal, or different ones."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.layers.verdicts import UNDO, as_text, now, shapes_of, verdict_on

SAME, DIFFERENT = "same", "different"
_OF_STATUS = {schema.ACCEPTED: SAME, schema.REJECTED: DIFFERENT, SAME: SAME, DIFFERENT: DIFFERENT}
_END = ["image", "image_hash", *BOX]


def pairs_judged(detections: GeoDataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """`a` and `b` are rows of the hashed detections. The last `verdict` on a pair holds."""
    rows = reviews[reviews["other_image_hash"].notna()].reset_index(drop=True)
    lines = shapes_of(rows, detections).to_numpy()
    ends = []
    for end, prefix in enumerate(("", "other_")):
        points = GeoSeries(shapely.get_point(lines, -end), crs=detections.crs)
        own = rows[[prefix + name for name in _END]].set_axis(_END, axis=1)
        own = own.assign(verdict="accept", shape=as_text(points))
        # Each end is found as a verdict on a single box would be. Repeats share the last one's box.
        keys = own[["image_hash", *BOX]].assign(shape=own["shape"].where(own["x0"].isna()))
        last = own.index.to_series().groupby([keys[n] for n in keys], dropna=False).transform("max")
        found = pd.Series(np.arange(len(detections)), verdict_on(detections, conform(own, REVIEWS)))
        ends.append(found[found.index >= 0].reindex(last, fill_value=-1).to_numpy())
    pairs = pd.DataFrame(np.sort(np.column_stack(ends), 1), columns=["a", "b"])
    pairs = pairs.assign(verdict=rows["verdict"]).drop_duplicates(["a", "b"], keep="last")
    return pairs[(pairs["a"] >= 0) & (pairs["a"] != pairs["b"]) & (pairs["verdict"] != UNDO)]


def of_verdict(pairs: pd.DataFrame, verdict: str) -> Array:
    return pairs[pairs["verdict"] == verdict][["a", "b"]].to_numpy(int)


def _ends(detections: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    ends = [pd.Index(detections["id"]).get_indexer(links[end]) for end in ("from_id", "to_id")]
    return pd.DataFrame(np.sort(np.column_stack(ends), 1), columns=["a", "b"])


def link_statuses(
    detections: GeoDataFrame, links: pd.DataFrame, reviews: pd.DataFrame
) -> pd.DataFrame:
    """The links, each with the last verdict that was given on it."""
    verdict = _ends(detections, links).merge(pairs_judged(detections, reviews), "left")["verdict"]
    status = verdict.map({SAME: schema.ACCEPTED, DIFFERENT: schema.REJECTED}).astype("str")
    return links.assign(status=status.fillna(schema.UNREVIEWED).to_numpy())


def link_edits(
    detections: GeoDataFrame, links: pd.DataFrame, reviews: pd.DataFrame
) -> pd.DataFrame:
    """A row of reviews for each status in the links layer that they do not yet record."""
    verdict = links["status"].astype("str").str.strip().str.lower().map(_OF_STATUS)
    edits = _ends(detections, links).assign(verdict=verdict.to_numpy(object)).dropna()
    known = pairs_judged(detections, reviews).astype({"verdict": object})
    edits = edits[edits["a"] >= 0].merge(known, "left_anti")
    a, b = (detections.iloc[edits[end]].reset_index(drop=True) for end in "ab")
    lines = shapely.shortest_line(*(shapely.centroid(one.geometry.to_numpy()) for one in (a, b)))
    rows = pd.DataFrame(a[_END]).join(pd.DataFrame(b[_END]).add_prefix("other_"))
    shapes = as_text(GeoSeries(lines, crs=detections.crs))
    return conform(
        rows.assign(time=now(), verdict=edits["verdict"].to_numpy(), shape=shapes), REVIEWS
    )
