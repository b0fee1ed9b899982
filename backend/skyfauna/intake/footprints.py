"""Joining a separate footprints file to detections or labels, if it is of the same flight."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.files import match_images
from skyfauna.footprints.tags import read_shot
from skyfauna.layers.reader import read_footprints
from skyfauna.settings import FootprintSettings
from skyfauna.survey.reader import Surveyish
from skyfauna.survey.survey import Survey

_SAME_MOMENT = pd.Timedelta(1, "s")  # tags give whole seconds
_PHOTOS_CHECKED = 20  # a guess at enough to tell one flight from another
_NEARBY = 0.5  # as a share of a footprint's side. A guess: more than alignment moves a photo


def matched_footprints(
    images: Collection[str], source: Surveyish, owner: str
) -> tuple[GeoDataFrame, dict[str, str]]:
    """The footprints, and their name for each image. Cameras reuse names, so times must agree."""
    photos = source.footprints if isinstance(source, Survey) else read_footprints(source)
    known = match_images(images, photos["image"])
    if len(images) and not known:
        raise UserError(f"{source} has none of the images in {owner}.")
    some = sorted(known)[:: -(-len(known) // _PHOTOS_CHECKED) or 1]
    tagged = {known[image]: read_shot(image, FootprintSettings()).time for image in some}
    _check_times(tagged, photos, source, owner)
    return photos, known


def with_footprints(survey: Survey, source: Surveyish | None) -> Survey:
    """The survey with the footprints of `source`, or its own, renamed to match its detections."""
    rows, photos = survey.detections, survey.footprints
    images = {*rows["image"], *survey.coverage["image"]}
    if source:
        photos, known = matched_footprints(images, source, survey.name)
        own = survey.footprints.dropna(subset="focal_px")
        times = dict(zip(own["image"].map(known), own["time"], strict=True))
        _check_times(times, photos, source, survey.name)
    else:
        known = match_images(images, photos["image"])
    photos = photos.assign(
        image=photos["image"].replace({v: k for k, v in known.items() if k != v})
    )
    if source and photos.crs and photos.crs.geodetic_crs and rows.crs.geodetic_crs:
        shapes = (
            photos.set_index("image").geometry.to_crs(rows.crs).reindex(rows["image"]).to_numpy()
        )
        gaps = shapely.distance(shapes, rows.geometry.to_numpy())
        away = gaps > _NEARBY * np.sqrt(shapely.area(shapes))
        if 4 * away.sum() > np.isfinite(gaps).sum():
            image = rows["image"][away].iloc[0]
            _refuse(
                source, survey.name, f"the animals of {Path(image).name} lie outside its footprint"
            )
    return replace(survey, footprints=photos)


def _check_times(
    times: Mapping[str, object], photos: GeoDataFrame, source: Surveyish, owner: str
) -> None:
    """Raise if most times differ. Other tools' footprints may use another clock, so are skipped."""
    own = photos.dropna(subset="focal_px").set_index("image")["time"]
    known = pd.Series([*times.values()], [*times], "datetime64[ms]").dropna()
    gaps = (known - own.reindex(known.index)).dropna().abs()
    if 2 * (gaps > _SAME_MOMENT).sum() > len(gaps):
        _refuse(source, owner, f"its {Path(gaps.idxmax()).name} was taken at another time")


def _refuse(source: Surveyish, owner: str, cause: str) -> NoReturn:
    raise UserError(
        f"{source} seems to be of another flight than {owner}: {cause}. Give the footprints of "
        "these very photos."
    )
