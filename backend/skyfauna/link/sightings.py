"""Detections and footprints in, individuals and links out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS
from scipy.spatial import KDTree

from skyfauna.events import Reporter, some
from skyfauna.geometry import Array, centres_lonlat, chains, flatten, middle, on_map
from skyfauna.layers import schema
from skyfauna.layers.schema import conform
from skyfauna.link.appearance import Appearance, FeaturesOf
from skyfauna.link.association import associate
from skyfauna.link.flight import Flight, passes_of
from skyfauna.link.layer import count_figures, individuals_layer, links_layer
from skyfauna.link.verdicts import obeying
from skyfauna.settings import LinkSettings
from skyfauna.species import look_up

_UNKNOWN_ERROR_M = 2.0  # of a photo's position; a guess for GPS without corrections
_SAME_ROCK_M = 3  # rejected boxes nearer than this are taken for one lasting thing; a guess


@dataclass(frozen=True)
class Told:
    """What the review and the detection run add to the layers."""

    same: Array = field(default_factory=lambda: np.empty((0, 2), int))
    different: Array = field(default_factory=lambda: np.empty((0, 2), int))
    """A person's verdicts, as pairs of rows of the detections."""
    threshold: float | None = None
    """The score at which a box alone counts. Default: every box given does."""


def link_sightings(
    detections: GeoDataFrame,
    footprints: GeoDataFrame | None,
    settings: LinkSettings,
    reporter: Reporter,
    looks: Callable[[pd.DataFrame], FeaturesOf] | None = None,
    told: Told = Told(),
) -> tuple[dict[str, GeoDataFrame], dict[str, dict[str, float]]]:
    """The detections with `individual`, the individuals and the links; and each occasion's count.

    `looks` is given an occasion's detections, and compares their pictures.
    """
    detections = detections.drop(columns="individual", errors="ignore").reset_index(drop=True)
    lonlat = centres_lonlat(detections.geometry)
    counted = (detections["status"] != schema.REJECTED).to_numpy()
    placed = counted & np.isfinite(lonlat).all(1)
    if (unplaced := int((counted & ~placed).sum())) and detections["image"].nunique() > 1:
        reporter.warning(
            f"{unplaced} sightings have no place on the ground, so each counts as an individual. "
            "If their photos overlap, the count is too high."
        )
    photos = _photos(detections, footprints)
    photo = photos.index.get_indexer(detections["image"])
    seen = photos[["occasion", "line", "seconds"]].iloc[photo].reset_index(drop=True)
    same, different = (
        np.take_along_axis(pairs, photo[pairs].argsort(1), 1)[counted[pairs].all(1)]
        for pairs in (told.same, told.different)
    )
    parts, variances = [pd.DataFrame({"a": [], "b": [], "probability": []})], {}
    false, done = np.zeros(len(detections)), 0
    # Boxes under the threshold are only candidates, which nobody is shown unless they count.
    above_threshold = ~(detections["score"] < (told.threshold or 0)).to_numpy()
    for occasion, own in seen[placed].groupby("occasion").groups.items():
        rows = own.to_numpy()[photo[own].argsort(kind="stable")]
        flown = photos[photos["occasion"] == occasion]
        rejected = ~counted & np.isfinite(lonlat).all(1) & (seen["occasion"] == occasion)
        mistakes = _lone_rejections(detections["score"][rejected], lonlat[rejected])
        flight = _flight(detections.iloc[rows], lonlat[rows], flown, mistakes, settings)
        local = [
            pd.Index(rows).get_indexer(one.ravel()).reshape(-1, 2) for one in (same, different)
        ]
        local = [one[(one >= 0).all(1)] for one in local]
        appearance = Appearance(looks(detections.iloc[rows]), flight.photo) if looks else None
        progress = partial(_report, reporter, done, len(rows), int(placed.sum()))
        found = associate(flight, above_threshold[rows], local[0], local[1], appearance, progress)
        parts.append(found.links.assign(a=rows[found.links["a"]], b=rows[found.links["b"]]))
        false[rows], variances[occasion], done = found.false, found.variance, done + len(rows)
    reporter.progress("Linking", done, done)

    links = obeying(pd.concat(parts).astype({"a": int, "b": int}), same, different, photo)
    if (broken := links["a"][~links["holds"] & (links["status"] == schema.ACCEPTED)]).size:
        reporter.warning(
            f"Verdicts of same in {some([Path(n).name for n in detections['image'][broken]])} are "
            "not obeyed: they would join two sightings of one photo, or two called different."
        )
    held = links[links["holds"]]
    groups = pd.Series(chains(held["a"].to_numpy(), held["b"].to_numpy(), len(detections)))
    detections["individual"] = groups.where(counted).rank(method="dense").astype("Int64")
    individuals = individuals_layer(detections, seen, false, told.threshold)
    if individuals["counted"].sum() < detections["individual"][above_threshold].nunique() / 3:
        reporter.warning(
            "Most detections are doubted, since the photos that overlap them have none there. Link "
            "needs each animal marked in every photo that shows it."
        )
    frames = {
        "detections": detections,
        "individuals": individuals,
        "links": links_layer(detections, seen, lonlat, links),
    }
    return frames, count_figures(
        individuals, detections.assign(false=false)[above_threshold], variances
    )


def _report(reporter: Reporter, before: int, these: int, total: int, share: float) -> None:
    reporter.progress("Linking", before + int(share * these), total)


def _photos(detections: GeoDataFrame, footprints: GeoDataFrame | None) -> GeoDataFrame:
    """One row per image, indexed by location and in order of time, with defaults for unknowns."""
    if footprints is None:
        footprints = conform(GeoDataFrame(geometry=[], crs=detections.crs), schema.FOOTPRINTS)
    unsound = footprints["problem"].notna()
    known = footprints.set_geometry(footprints.geometry.mask(unsound, None)).set_index("image")
    known = known[~unsound.to_numpy() | known.index.isin(detections["image"])]
    photos = known.reindex(known.index.union(detections["image"].unique()))
    photos = photos.assign(occasion=photos["occasion"].fillna(1)).sort_values("time", kind="stable")
    seconds = (photos["time"] - photos["time"].min()).dt.total_seconds()
    # Photos that were aligned share most of their error, and it cancels between them.
    error_m = photos["block_error_m"].fillna(photos["error_m"]).fillna(_UNKNOWN_ERROR_M)
    return photos.assign(seconds=seconds, own_error_m=error_m)


def _lone_rejections(scores: pd.Series, lonlat: Array) -> Array:
    """The scores of rejected boxes that stand alone, unlike a rock that many photos repeat."""
    if not len(scores):
        return np.empty(0)
    xy_m = flatten(lonlat)
    return scores[KDTree(xy_m).query(xy_m, 2)[0][:, 1] > _SAME_ROCK_M].dropna().to_numpy(float)


def _flight(
    detections: GeoDataFrame,
    lonlat: Array,
    photos: GeoDataFrame,
    rejected: Array,
    settings: LinkSettings,
) -> Flight:
    lon, lat = middle(lonlat)
    plane = CRS(proj="aeqd", lon_0=lon, lat_0=lat, datum="WGS84")
    shapes = photos.geometry.to_crs(plane).to_numpy()
    whole = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    covered = np.where(shapely.area(whole) > 0, whole, np.array(None))
    # Across the border of an aligned block, the photos' errors do not cancel.
    block, photo = photos["block"].fillna(-1), photos.index.get_indexer(detections["image"])
    inside = block == block.iloc[np.unique(photo)].mode().iloc[0]
    error_m = photos["own_error_m"].where(inside, photos["error_m"]).fillna(photos["own_error_m"])
    now, first = detections["label"], schema.detected_as(detections)
    names = pd.concat([now, first, now.where(schema.relabelled(detections))]).str.casefold()
    codes = names.mask(names == schema.UNNAMED).factorize()[0].reshape(3, -1).T
    kind, labels = now.astype(str).str.casefold().factorize()
    speeds = [
        look_up(one).speed_m_s if settings.speed is None else settings.speed for one in labels
    ]
    return Flight(
        seconds=photos["seconds"].ffill().fillna(0).to_numpy(),
        error_m=error_m.abs().to_numpy(),
        covered=covered,
        passes=passes_of(photos["line"].fillna(-1).to_numpy(int), covered),
        photo=photo,
        xy_m=on_map(lonlat, plane) @ (1, 1j),
        label=codes,
        speed_m_s=np.array(speeds, float)[kind],
        length_m=detections["length_m"].to_numpy(),
        score=detections["score"].to_numpy(float),
        sure=(detections["score"].isna() | (detections["status"] == schema.ACCEPTED)).to_numpy(),
        rejected=rejected,
    )
