"""The link stage: detections and footprints in, individuals and links out."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skyfauna.events import Reporter, track
from skyfauna.geometry import Array, centres_lonlat, middle, offsets_m, on_map
from skyfauna.layers import schema
from skyfauna.layers.schema import conform
from skyfauna.link.appearance import likeness_of_tracks
from skyfauna.link.chaining import Sightings, chain
from skyfauna.settings import LinkSettings
from skyfauna.species import look_up

_UNKNOWN_ERROR_M = 2.0


def link_sightings(
    detections: GeoDataFrame,
    footprints: GeoDataFrame | None,
    settings: LinkSettings,
    embed: Callable[[pd.DataFrame], Array] | None,
    reporter: Reporter,
) -> dict[str, GeoDataFrame]:
    """The detections with `individual`, and the individuals and links layers.

    `embed` gives a unit vector for each row of detections, or NaN where it has no picture.
    """
    detections = detections.drop(columns="individual", errors="ignore").reset_index(drop=True)
    lonlat = centres_lonlat(detections.geometry)
    counted = (detections["status"] != schema.REJECTED).to_numpy()
    placed = counted & np.isfinite(lonlat).all(1)
    if unplaced := int((counted & ~placed).sum()):
        reporter.warning(
            f"{unplaced} sightings have no place on the ground, so each counts as an individual. "
            "If their photos overlap, the count is too high."
        )
    photos = _photos(detections, footprints)
    seen = photos.loc[detections["image"], ["occasion", "line", "seconds"]].reset_index(drop=True)
    links = []
    occasions = seen[placed].groupby("occasion").groups
    for occasion, rows in track(occasions.items(), len(occasions), "Linking", reporter):
        own = photos[photos["occasion"] == occasion]
        links += _links(detections.loc[rows], lonlat[rows], own, settings, embed)
    pairs = pd.DataFrame(links, columns=["a", "b", "probability"]).astype({"a": int, "b": int})

    ends = pairs["a"], pairs["b"]
    graph = sparse.coo_array((np.ones(len(pairs)), ends), shape=(len(detections),) * 2)
    groups = pd.Series(connected_components(graph, directed=False)[1]).where(counted)
    detections["individual"] = groups.rank(method="dense").astype("Int64")
    points = shapely.centroid(detections.geometry.to_numpy())
    return {
        "detections": detections,
        "individuals": _individuals(detections, seen, points),
        "links": _links_layer(detections, seen, points, lonlat, pairs),
    }


def _photos(detections: GeoDataFrame, footprints: GeoDataFrame | None) -> GeoDataFrame:
    """A row an image, by its location and in order of time, with defaults for what is unknown."""
    if footprints is None:
        footprints = conform(GeoDataFrame(geometry=[], crs=detections.crs), schema.FOOTPRINTS)
    known = footprints[footprints["problem"].isna()].set_index("image")
    photos = known.reindex(known.index.union(detections["image"].unique()))
    photos = photos.assign(occasion=photos["occasion"].fillna(1)).sort_values("time", kind="stable")
    seconds = (photos["time"] - photos["time"].min()).dt.total_seconds()
    # Photos that were aligned share most of their error, and it cancels between them.
    error_m = photos["block_error_m"].fillna(photos["error_m"]).fillna(_UNKNOWN_ERROR_M)
    return photos.assign(seconds=seconds, own_error_m=error_m)


def _links(
    detections: GeoDataFrame,
    lonlat: Array,
    photos: GeoDataFrame,
    settings: LinkSettings,
    embed: Callable[[pd.DataFrame], Array] | None,
) -> list[tuple[int, int, float]]:
    lon, lat = middle(lonlat)
    plane = CRS(proj="aeqd", lon_0=lon, lat_0=lat, datum="WGS84")
    shapes = photos.geometry.to_crs(plane).to_numpy()
    covered = np.where(shapely.get_dimensions(shapes) == 2, shapely.make_valid(shapes), None)
    # Across the border of an aligned block, nothing cancels.
    block = photos["block"].fillna(-1)
    inside = block == block[photos.index.isin(detections["image"])].mode().iloc[0]
    error_m = photos["own_error_m"].where(inside, photos["error_m"]).fillna(photos["own_error_m"])
    table = pd.DataFrame({
        "seconds": photos["seconds"].ffill().fillna(0).to_numpy(),
        "line": photos["line"].array,
        "error_m": error_m.to_numpy(),
        "covered": covered,
    })  # fmt: skip
    photo = photos.index.get_indexer(detections["image"])
    order = photo.argsort(kind="stable")
    detections = detections.iloc[order]
    codes, labels = detections["label"].astype(str).str.casefold().factorize()
    speed = (
        max(look_up(label).speed_m_s for label in labels)
        if settings.speed is None
        else settings.speed
    )
    appearance = partial(
        likeness_of_tracks,
        quality=detections["score"].fillna(1).to_numpy(),
        embed=lambda rows: (
            embed(detections.iloc[rows]) if embed else np.full((len(rows), 1), np.nan)
        ),
    )
    sightings = Sightings(on_map(lonlat[order], plane), photo[order], codes)
    rows = detections.index
    return [
        (rows[a], rows[b], chance) for a, b, chance in chain(sightings, table, speed, appearance)
    ]


def _individuals(detections: GeoDataFrame, seen: pd.DataFrame, points: Array) -> GeoDataFrame:
    """Each stands where it was seen best. An accepted sighting outranks any score."""
    sureness = detections["score"].where(detections["status"] != schema.ACCEPTED, 1)
    table = seen.assign(
        individual=detections["individual"],
        label=detections["label"],
        confidence=sureness,
        geometry=points,
    ).dropna(subset="individual")
    best = table.sort_values("confidence", ascending=False, kind="stable").drop_duplicates(
        "individual"
    )
    groups = table.groupby("individual")
    counts = pd.DataFrame({"sightings": groups.size(), "lines": groups["line"].nunique().clip(1)})
    rows = (
        best.drop(columns=["line", "seconds"]).join(counts, "individual").sort_values("individual")
    )
    return conform(GeoDataFrame(rows, geometry="geometry", crs=detections.crs), schema.INDIVIDUALS)


def _links_layer(
    detections: GeoDataFrame, seen: pd.DataFrame, points: Array, lonlat: Array, pairs: pd.DataFrame
) -> GeoDataFrame:
    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    ids, seconds = detections["id"].array, seen["seconds"].to_numpy()
    layer = GeoDataFrame(
        {
            "from_id": ids[a],
            "to_id": ids[b],
            "individual": detections["individual"].array[a],
            "seconds": seconds[b] - seconds[a],
            "metres": np.linalg.norm(offsets_m(lonlat[a], lonlat[b]), axis=-1).round(2),
            "probability": pairs["probability"],
            "status": schema.UNREVIEWED,
        },
        geometry=shapely.shortest_line(points[a], points[b]),
        crs=detections.crs,
    )
    return conform(layer, schema.LINKS | dict.fromkeys(("from_id", "to_id"), str(ids.dtype)))
