"""A search over photos, or over the windows of rasters."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.detect.layer import Unused, boxes_on_map
from skyfauna.errors import UserError
from skyfauna.estimate.stage import sample_of
from skyfauna.footprints.view import View
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.intake.run import Run
from skyfauna.layers import schema
from skyfauna.layers.counts import centres_apart
from skyfauna.layers.schema import BOX
from skyfauna.search import order
from skyfauna.search.layer import search_layers, with_visits
from skyfauna.search.prior import prior_of
from skyfauna.settings import EstimateSettings, SearchSettings
from skyfauna.survey.survey import Survey


def searched(run: Run, settings: SearchSettings, always: bool = False) -> Survey:
    """Search the georeferenced photos if there are any, or else the windows of the rasters.

    With no such photo, no budget and no target, everything is processed in order, unless `always`.
    """
    images = run.imagery.images
    if any(isinstance(image.georeference, View) for image in images):
        survey = _photos_searched(run, settings)
    elif not (always or settings.budget < 1 or settings.target):
        return run.detect_all()
    elif unplaced := [image for image in images if isinstance(image, Photo)]:
        raise UserError(
            f"{unplaced[0].location}: a search needs photos that can be placed on the ground."
        )
    else:
        survey = _windows_searched(run, settings)
    return survey.noting(search=settings.record())


def _photos_searched(run: Run, settings: SearchSettings) -> Survey:
    images, footprints = (
        run.imagery.images,
        run.imagery.placed.reset_index(drop=True),
    )
    photos = [image for image in images if isinstance(image.georeference, View)]
    rasters = [image for image in images if not isinstance(image, Photo)]
    rows = pd.Index(footprints["image"]).get_indexer([photo.location for photo in photos])
    run.expect(photos, order.budget_of(len(photos), settings) / len(photos))
    run.expect(rasters)
    if settings.budget >= 1 and not settings.target:
        run.scan_ahead(photos)
    shapes = footprints.geometry[rows]
    places = order.Places(
        centres_apart(shapes, footprints["occasion"][rows]), prior_of(shapes, settings)
    )
    done = order.search(
        places, lambda some: run.detect_and_count([photos[n] for n in some]), settings
    )
    run.detect_and_count(rasters)
    footprints = with_visits(footprints, rows, done)
    by_image = footprints.set_index("image")
    survey = run.survey(
        [_left_out(image, by_image) for image in images if _unseen(image, by_image)]
    )
    _record_selection(survey.coverage, by_image.reindex(survey.coverage["image"]))
    return replace(survey, footprints=footprints, **search_layers(footprints, rows, done))


def _unseen(image: Image, footprints: pd.DataFrame) -> bool:
    return isinstance(image, Photo) and pd.isna(footprints["visit"][image.location])


def _left_out(image: Image, footprints: pd.DataFrame) -> Unused:
    if image.georeference:
        return Unused(image.location, schema.SKIPPED, schema.NOT_VISITED, image)
    # Without a position, its animals could not be told from those of overlapping photos.
    return Unused(image.location, schema.FAILED, footprints["problem"][image.location])


def _windows_searched(run: Run, settings: SearchSettings) -> Survey:
    rasters, crs = [run.windows(image) for image in run.imagery.images], run.imagery.crs
    if not (places := [(raster, n) for raster in rasters for n in range(len(raster.tiles))]):
        raise UserError(f"{rasters[0].image.location} lies outside the area of interest.")
    outlines = (
        boxes_on_map(
            one.image, np.array([t.core for t in one.tiles], float).reshape(-1, 4), crs
        ).assign(image=one.image.location)
        for one in rasters
    )
    units = GeoDataFrame(
        pd.concat(outlines, ignore_index=True)[["image", *schema.BOX, "geometry"]], crs=crs
    )
    if (unplaced := units["image"][units.geometry.isna()]).size:
        raise UserError(
            f"{unplaced.iloc[0]} has no georeference, and cannot be searched with the others."
        )
    run.expect(run.imagery.images, settings.budget)

    def detect_and_count(some: list[int]) -> list[int | None]:
        runs = groupby(some, lambda unit: places[unit][0])
        return [
            n for raster, own in runs for n in raster.at([places[u][1] for u in own], run.tile_done)
        ]

    centres = centres_apart(units.geometry, pd.Series(0, units.index))
    done = order.search(
        order.Places(centres, prior_of(units.geometry, settings)), detect_and_count, settings
    )
    survey, rows = run.survey(scans=[raster.scan() for raster in rasters]), units.index.to_numpy()
    units, keys, coverage = (
        with_visits(units, rows, done),
        ["image", *schema.BOX],
        survey.coverage,
    )
    _record_selection(coverage, coverage[keys].merge(units, "left", on=keys))
    # Boxes on tile seams are merged only after the last visit, which can change the counts.
    merged = units[keys].merge(coverage, "left", on=keys)["found"]
    units["found"] = merged.fillna(units["found"])
    return replace(survey, units=units, **search_layers(units, rows, done))


def shared_out(survey: Survey) -> Survey:
    """Add each unit's share of the animals and ground that overlapping units have in common.

    The searched rows alone, saved as a CSV, then still give a total that counts each animal once.
    """
    if survey.discovery is None:
        return survey
    name, keys = ("footprints", ["image"]) if survey.units is None else ("units", ["image", *BOX])
    rows, sample = survey.layers[name], sample_of(survey, EstimateSettings(occasion="all"))
    shares = {
        "counted": sample.by_unit(sample.animals, "count"),
        "own_animals": sample.by_unit(sample.animals, "seen"),
        "own_area_m2": sample.by_unit(sample.ground, "area_m2"),
    }
    own = rows[keys].merge(sample.units[keys].assign(**shares).drop_duplicates(keys), "left")
    rows = rows.assign(**{column: own[column].fillna(0).to_numpy() for column in shares})
    return replace(
        survey, **{name: rows.assign(counted=rows["counted"].where(rows["found"].notna()))}
    )


def _record_selection(coverage: pd.DataFrame, visits: pd.DataFrame) -> None:
    """Copy each unit's inclusion probability and phase from `visits`, row for row."""
    visits = visits.set_axis(coverage.index)
    coverage["inclusion"] = visits["inclusion"]
    coverage["selected"] = visits["phase"].where(visits["inclusion"].notna(), coverage["selected"])
