"""The report's flight details, from the site's description or else from the imagery."""

from dataclasses import dataclass

import pandas as pd
import shapely
from geopandas import GeoSeries

from skyfauna.geometry import true_areas_m2
from skyfauna.layers import schema
from skyfauna.report.results import Occasion
from skyfauna.report.words import area, figure, listed
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey

_ALIKE = 1.1  # a range is given if the largest value is this many times the smallest. A guess


@dataclass(frozen=True)
class Flight:
    """The flight's details in words. Each is empty if it is not known."""

    dates: str
    camera: str
    height: str
    resolution: str
    photos: int
    rasters: int
    unplaced: int
    """Images with no georeference."""


def flight_of(survey: Survey, occasions: list[Occasion]) -> Flight:
    site, images = site_of(survey), set().union(*(one.images for one in occasions))
    seen = survey.coverage[survey.coverage["state"] == schema.PROCESSED]
    seen = seen[seen["image"].isin(images)]
    photos = survey.footprints[survey.footprints["problem"].isna()]
    photos = photos[photos["image"].isin(seen["image"] if len(seen) else images)]
    windows = seen[~seen["image"].isin(survey.footprints["image"])]
    pixels = (windows["x1"] - windows["x0"]) * (windows["y1"] - windows["y0"])
    # A window at the edge of the data has less area, so use each raster's fullest window.
    rasters = (windows["area_m2"] / pixels).groupby(windows["image"]).max() ** 0.5
    days = {*seen["date"].dropna().str[:10], *filter(None, (one.day for one in occasions))}
    days = days or {*photos["time"].dropna().dt.strftime("%Y-%m-%d")}
    return Flight(
        listed(sorted(days)),
        site.camera or listed(photos["camera"].dropna().unique()),
        f"{site.height_m:,g} m" if site.height_m else _typical(photos["height_m"], "m"),
        _typical(100 * pd.Series([*photos["gsd_m"], *rasters], dtype=float), "cm per pixel"),
        len(photos),
        int((rasters > 0).sum()),
        int((~(rasters > 0)).sum()),
    )


def times_of(survey: Survey, occasion: Occasion) -> str:
    photos = survey.footprints[survey.footprints["image"].isin(occasion.images)]
    times = photos["time"].dropna()
    if times.empty or occasion.day != f"{times.min():%Y-%m-%d}":
        return occasion.day or ""
    first, last = times.min(), times.max()
    end = f"{last:%H:%M}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M}"
    return f"{first:%Y-%m-%d %H:%M} to {end} by the camera's clock"


def ground_of(survey: Survey, occasion: Occasion) -> str:
    """The area that was processed, in words, with overlaps counted once."""
    rows = survey.coverage[survey.coverage["image"].isin(occasion.images)]
    seen = rows.geometry[rows["state"] == schema.PROCESSED].dropna().to_numpy()
    if not len(seen):
        return ""
    m2 = true_areas_m2(GeoSeries([shapely.union_all(shapely.make_valid(seen))], crs=rows.crs))[0]
    return area(m2 / 1e6) if m2 > 0 else ""


def _typical(values: pd.Series, unit: str) -> str:
    if (values := values[values > 0]).empty:
        return ""
    middle, low, high = values.median(), values.min(), values.max()
    ends = f" (median; {figure(low, 2)} to {figure(high, 2)})" if high > _ALIKE * low else ""
    return f"{figure(middle, 2)} {unit}{ends}"
