"""Rasters as the linker sees them: their ground, and which of them show it on different days."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.geometry import site_unit_m
from skyfauna.imagery.folders import is_photo
from skyfauna.layers import schema
from skyfauna.survey.survey import Survey

_MARGIN = 0.25  # share of the smaller raster that tiles of one mosaic may overlap by; a guess
_SAME_GROUND = 0.9  # share from which two rasters show the same ground; a guess
_LEAST_SIGHTINGS = 5  # in an overlap, to tell whether the animals have moved; a guess


def raster_outlines(survey: Survey) -> GeoDataFrame:
    """`image` and `occasion` of each raster that has a place, in order of name.

    Rasters of different dates are different occasions, wherever they lie. An `occasion` that the
    coverage already gives, as a person may have typed it, is kept.
    """
    rows = survey.coverage[survey.coverage.geometry.notna()]
    rows = rows[(rows["state"] == schema.PROCESSED) | (rows["problem"] == schema.NOT_VISITED)]
    others = set(rows["image"]) - set(survey.footprints["image"])
    rows = rows[rows["image"].isin([image for image in others if not is_photo(image)])]
    rows = schema.conform(rows, {"occasion": "Int64", "date": "str"})
    rows = rows[["image", "occasion", "geometry"]].assign(date=rows["date"].str[:10])
    if rows["image"].nunique() < 2:
        return rows.drop_duplicates("image").fillna({"occasion": 1}).drop(columns="date")
    rasters = rows.dissolve("image", as_index=False)
    on_ground = rows.crs and (rows.crs.geodetic_crs or site_unit_m(rows.crs))
    shapes, dates = rasters.geometry.to_numpy(), rasters["date"]
    tree = shapely.STRtree(shapes if on_ground else [])
    waiting = rasters[rasters["occasion"].isna()]
    for number in waiting.sort_values("date", kind="stable").index:
        near = rasters.iloc[tree.query(shapes[number], "intersects")].dropna(subset="occasion")
        own = rasters.iloc[number]
        taken = {one.occasion for _, one in near.iterrows() if _differ(own, one, survey.detections)}
        if pd.notna(own["date"]):
            taken |= set(rasters["occasion"][dates.notna() & (dates != own["date"])].dropna())
        rasters.loc[number, "occasion"] = min(set(range(1, len(taken) + 2)) - taken)
    return rasters.drop(columns="date")


def _differ(a: pd.Series, b: pd.Series, detections: GeoDataFrame) -> bool:
    """Tiles of one mosaic share little ground, or else have the same animals on it."""
    shared = a.geometry.intersection(b.geometry)
    share = shared.area / min(a.geometry.area, b.geometry.area)
    if not _MARGIN < share < _SAME_GROUND:
        return bool(share >= _SAME_GROUND)
    there = detections.dropna(subset="score")
    there = there[there.intersects(shared)]
    ours, theirs = (there.geometry[there["image"] == one["image"]].to_numpy() for one in (a, b))
    if len(there := [*ours, *theirs]) < _LEAST_SIGHTINGS:
        return False
    # A point has no extent, so the reach is a small share of the usual distance between animals.
    reach = 0.05 * np.sqrt(shared.area / len(there))
    again = shapely.STRtree(theirs).query(shapely.centroid(ours), "dwithin", reach)[0]
    return 2 * len(set(again)) < 0.5 * len(there)
