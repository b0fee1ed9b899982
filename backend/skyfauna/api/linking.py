"""The link command."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.api.results import Result, by_label, counted, save
from skyfauna.errors import ImageError, UserError
from skyfauna.events import QUIET, Reporter, track
from skyfauna.files import Location, match_images
from skyfauna.geometry import Array
from skyfauna.imagery.finding import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.layers import schema
from skyfauna.layers.reading import (
    Layers,
    as_footprints,
    read_detections,
    read_footprints,
)
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.schema import BOX
from skyfauna.layers.writing import check_layers_output
from skyfauna.link.embedding import Embedder, level_crop
from skyfauna.link.linking import link_sightings
from skyfauna.settings import LinkSettings

_RASTER_ERROR_M = 0.2


def link(
    detections: Location,
    output: Location,
    footprints: Location | None = None,
    linking: LinkSettings = LinkSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Join the sightings of each animal, in overlapping photos and across lines."""
    output = Path(output)
    check_layers_output(output, [detections, footprints])
    layers = read_detections(detections)
    found = layers.frames["detections"]
    if found.crs is None:
        raise UserError(f"{detections} has no CRS, so its distances are unknown. Assign one.")
    if footprints:
        layers.frames["footprints"] = read_footprints(footprints)
    if "footprints" in layers.frames:
        photos = as_footprints(layers.frames["footprints"], footprints or detections)
        known = match_images(found["image"], photos["image"])
        if len(found) and not known and footprints:
            raise UserError(f"{footprints} has none of the images in {detections}.")
        renamed = {theirs: ours for ours, theirs in known.items()}
        layers.frames["footprints"] = photos.assign(image=photos["image"].replace(renamed))
    # Verdicts in the file to be replaced apply first, so that rejected boxes stay out.
    layers = linked(with_reviews(layers, reviews_at(output)), linking, "auto", reporter)
    return Result(*count_of(layers.frames), output, save(layers, output))


def linked(layers: Layers, settings: LinkSettings, device: str, reporter: Reporter) -> Layers:
    frames = layers.frames
    embed = (
        partial(_embedded, Embedder(device, reporter), reporter) if settings.appearance else None
    )
    made = link_sightings(frames["detections"], _extents(frames), settings, embed, reporter)
    return Layers(frames | made, layers.record | {"link": settings.record()})


def _extents(frames: Mapping[str, pd.DataFrame]) -> GeoDataFrame | None:
    """The footprints, and a row for each raster, so that animals across its border stay apart."""
    footprints, coverage = frames.get("footprints"), frames.get("coverage")
    if not isinstance(coverage, GeoDataFrame):
        return footprints
    rasters = coverage[(coverage["state"] == schema.PROCESSED) & coverage.geometry.notna()]
    rasters = rasters[~rasters["image"].isin([*filter(is_photo, set(rasters["image"]))])]
    if rasters["image"].nunique() + (footprints is not None) < 2:
        return footprints
    rows = rasters[["image", "geometry"]].dissolve("image", as_index=False)
    rows = as_footprints(rows.assign(error_m=_RASTER_ERROR_M), "coverage")
    return rows if footprints is None else pd.concat([footprints, rows.to_crs(footprints.crs)])


def count_of(frames: Mapping[str, pd.DataFrame]) -> tuple[list[str], dict[str, Any]]:
    individuals = frames["individuals"]
    sightings, across = int(individuals["sightings"].sum()), int((individuals["lines"] > 1).sum())
    summary = [
        f"{by_label(individuals, 'individual')} from {counted(sightings, 'sighting')}; "
        f"{across:,} seen on more than one line."
    ]
    occasions = individuals.groupby("occasion").size()
    if len(occasions) > 1:
        each = ", ".join(f"{count:,} on occasion {number}" for number, count in occasions.items())
        summary.append(f"That adds up separate occasions, which may hold the same animals: {each}.")
    figures = {
        "individuals": len(individuals),
        "sightings": sightings,
        "across_lines": across,
        "by_label": individuals["label"].value_counts().to_dict(),
        "by_occasion": {str(number): count for number, count in occasions.items()},
    }
    return summary, figures


def _embedded(embedder: Embedder, reporter: Reporter, rows: pd.DataFrame) -> Array:
    """NaN for a sighting whose photo or pixel box is not at hand."""
    rows = rows.reset_index(drop=True)
    photos = rows.dropna(subset=BOX).groupby("image")
    vectors: dict[int, Array] = {}
    for image, sightings in track(photos, photos.ngroups, "Comparing appearance", reporter):
        if not is_photo(image):
            continue
        try:
            with (photo := Photo(image)).opened() as read:
                crops = [level_crop(photo, read, box) for box in sightings[BOX].to_numpy()]
        except ImageError:
            continue
        vectors |= dict(zip(sightings.index, embedder(crops), strict=True))
    missing = np.full_like(next(iter(vectors.values()), np.zeros(1)), np.nan)
    return np.array([vectors.get(row, missing) for row in rows.index])
