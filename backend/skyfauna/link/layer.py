"""Linked sightings as the individuals and links layers, and as a count with its interval."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.special import expit, logit

from skyfauna.geometry import Array, offsets_m
from skyfauna.layers import schema
from skyfauna.layers.schema import conform

# A rock is boxed in every photo too, so repeats are worth far less than independent looks.
_LOG_ODDS_OF_REPEATS = 0.5  # times the log of the number of sightings; a guess
_MOST_REPEATS = 4  # sightings that add to the confidence; a guess
_LEEWAY = 0.9  # share of the threshold, so that only a clearly false lone box is doubted; a guess
_SURE = 0.025  # chance of being false below which a box is certain: one tail of the interval
_Z95 = 1.96  # standard errors either side of a 95% interval


def individuals_layer(
    detections: GeoDataFrame, seen: pd.DataFrame, false: Array, threshold: float | None
) -> GeoDataFrame:
    """One point per individual, at its best sighting. An accepted sighting outranks any score.

    A label that a person corrected in any of its sightings is the animal's.
    """
    score = detections["score"].where(detections["status"] != schema.ACCEPTED, 1).clip(0, 1)
    table = seen.assign(
        individual=detections["individual"],
        label=detections["label"],
        score=score.fillna(1),
        accepted=detections["status"] == schema.ACCEPTED,
        named=detections["label"] != schema.UNNAMED,
        relabelled=schema.relabelled(detections),
        log_odds=logit(score.clip(0.01, 0.99)),
        real=1 - false,
        geometry=shapely.centroid(detections.geometry.to_numpy()),
    ).dropna(subset="individual")
    groups = table.groupby("individual")
    rows = table.sort_values(["accepted", "score"], ascending=False, kind="stable").drop_duplicates(
        "individual"
    )
    rows = rows.set_index("individual").sort_index()
    naming = ["named", "relabelled", "accepted", "score"]
    by_label = table.sort_values(naming, ascending=False, kind="stable").groupby("individual")
    rows = rows.assign(label=by_label["label"].first())
    rows = rows.assign(sightings=groups.size(), lines=groups["line"].nunique().clip(1))
    repeats = _LOG_ODDS_OF_REPEATS * np.log(rows["sightings"].clip(upper=_MOST_REPEATS))
    confirmed = np.fmax(rows["score"], expit(groups["log_odds"].mean() + repeats))
    lone = rows["sightings"] == 1
    confidence = confirmed.where(~lone, np.minimum(rows["score"], rows["real"]))
    bar = table["score"].min() if threshold is None else threshold
    supported = (rows["score"] >= bar) & (confidence >= _LEEWAY * min(bar, 0.5))
    counted = supported.where(lone, confidence >= bar)
    rows = rows.assign(confidence=confidence.round(4), counted=counted).reset_index()
    layer = GeoDataFrame(rows[[*schema.INDIVIDUALS, "geometry"]], crs=detections.crs)
    return conform(layer, schema.INDIVIDUALS)


def links_layer(
    detections: GeoDataFrame, seen: pd.DataFrame, lonlat: Array, links: pd.DataFrame
) -> GeoDataFrame:
    a, b = links["a"].to_numpy(), links["b"].to_numpy()
    ids, seconds = detections["id"].array, seen["seconds"].to_numpy()
    points = shapely.centroid(detections.geometry.to_numpy())
    layer = GeoDataFrame(
        {
            "from_id": ids[a],
            "to_id": ids[b],
            "individual": pd.Series(detections["individual"].array[a]).where(links["holds"]),
            "seconds": seconds[b] - seconds[a],
            "metres": np.linalg.norm(offsets_m(lonlat[a], lonlat[b]), axis=-1).round(2),
            "probability": links["probability"].round(4),
            "status": links["status"],
        },
        geometry=shapely.shortest_line(points[a], points[b]),
        crs=detections.crs,
    )
    return conform(layer, schema.LINKS | dict.fromkeys(("from_id", "to_id"), str(ids.dtype)))


def count_figures(
    individuals: pd.DataFrame, sightings: pd.DataFrame, variances: Mapping[int, float]
) -> dict[str, dict[str, float]]:
    """For each occasion, the count and its 95% interval.

    `sightings` are those that score enough to count, with their chance of being `false` if alone.
    """
    figures, false = {}, sightings.groupby("individual")["false"].max()
    for occasion, own in individuals.groupby("occasion"):
        counted, lone = own["individual"][own["counted"]], own[own["sightings"] == 1]
        # A lone box is counted or not, but the interval is centred on their expected number.
        more = (1 - lone["individual"].map(false) - lone["counted"]).sum()
        error, count = float(np.sqrt(variances.get(occasion, 0.0))), len(counted)
        # No fewer animals are there than one photo shows.
        sure = sightings["individual"].isin(counted) & (sightings["false"] < _SURE)
        fewest = max(sightings["image"][sure].value_counts(), default=0)
        figures[str(occasion)] = {
            "count": count,
            "low": max(count - round(max(_Z95 * error - more, 0)), int(fewest)),
            "high": count + round(max(_Z95 * error + more, 0)),
            "se": round(error, 3),
        }
    return figures
