"""The search command."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.api.looking import Looking, looked_at, looking
from skyfauna.api.results import Result, counted, save
from skyfauna.detect.layer import Unused, boxes_on_map
from skyfauna.errors import UserError
from skyfauna.estimate.sample import Surveyed
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.footprints.view import View
from skyfauna.geometry import Array
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.layers import schema
from skyfauna.layers.counts import centres_apart, read_counts
from skyfauna.layers.overlap import own_shares
from skyfauna.layers.reading import Layers
from skyfauna.layers.writing import check_layers_output
from skyfauna.search import order
from skyfauna.search.layer import search_layers, with_visits
from skyfauna.search.prior import prior_at
from skyfauna.settings import DetectSettings, FootprintSettings, SearchSettings
from skyfauna.tables import is_table


def search(
    inputs: Sequence[Location],
    output: Location,
    detection: DetectSettings = DetectSettings(),
    searching: SearchSettings = SearchSettings(),
    placement: FootprintSettings = FootprintSettings(),
    replay: str | None = None,
    reporter: Reporter = QUIET,
) -> Result:
    """Find animals in the images that a search chooses, or `replay` a column of counts."""
    from skyfauna.report.curve import save_discovery

    output = Path(output)
    check_layers_output(output, [*inputs, placement.log, detection.area, searching.prior])
    if replay:
        if len(inputs) != 1 or detection.find:
            raise UserError("--replay takes one table or layer of counts, and no --find.")
        layers = _replayed(inputs[0], replay, searching)
        summary, figures = _replay_figures(layers.frames["units"])
    else:
        if table := next(filter(is_table, inputs), None):
            raise UserError(f"{table} is a table. Name its column of counts with --replay.")
        with looking(inputs, detection, placement, reporter, output) as run:
            kinds = {isinstance(image, Photo) for image in run.imagery.images}
            if len(kinds) > 1 and output.suffix.lower() != ".gpkg":
                raise UserError(f"{output}: a search of photos and rasters together needs a .gpkg.")
            layers = searched(run, searching, always=True)
        summary, figures = looked_at(layers)
    main = "units" if "units" in layers.frames else "footprints"
    layers.frames = {main: layers.frames[main]} | layers.frames
    shown = save(layers, output, put_back=True)
    save_discovery(curve := output.with_suffix(".discovery.png"), layers.frames["discovery"])
    if figures["partial"]:
        summary.append("Do not scale this count up by area. `estimate` gives a valid total.")
    return Result(summary, figures | {"curve": str(curve.absolute())}, output, shown)


def _replayed(source: Location, column: str, settings: SearchSettings) -> Layers:
    counts = read_counts(source, column)
    counts.check_distinct()
    animals = counts.animals("count", whole=True)
    known = pd.array(animals, "Int64").to_numpy(object, na_value=None)
    places = order.Places(counts.centres_m(), _prior(counts.rows.geometry, settings))
    done = order.search(places, lambda units: known[units].tolist(), settings)
    rows = counts.rows.index.to_numpy()
    units = with_visits(counts.rows, rows, done)
    usable = (units["found"].notna() | units["visit"].isna()).to_numpy()
    if (own := own_shares(units.geometry, counts.occasions(), usable)) is not None:
        units = units.assign(counted=units["found"] * own, own_area_m2=counts.areas_m2() * own)
    record = {"search": settings.record() | {"replay": column}}
    return Layers({"units": units} | search_layers(units, rows, done), record)


def _replay_figures(units: pd.DataFrame) -> tuple[list[str], dict[str, Any]]:
    visited, processed, found = units["visit"].count(), units["found"].count(), units["found"].sum()
    figures = {
        "detections": int(found),
        "images": len(units),
        "processed": int(processed),
        "failed": int(visited - processed),
        "unvisited": len(units) - int(visited),
        "partial": bool(processed < len(units)),
        "replay": True,
    }
    return [
        f"{counted(found, 'animal')} in {processed:,} of {counted(len(units), 'row')}."
    ], figures


def _prior(shapes: GeoSeries, settings: SearchSettings) -> Array | None:
    return prior_at(shapes, settings.prior, settings.prior_field) if settings.prior else None


def searched(run: Looking, settings: SearchSettings, always: bool = False) -> Layers:
    """Search the placed photos if there are any, or else the rasters' windows.

    Unless `always`, imagery with no placed photo that is all to be seen is simply read through.
    """
    images = run.imagery.images
    if any(isinstance(image.georeference, View) for image in images):
        layers = _photos_searched(run, settings)
    elif not (always or settings.budget < 1 or settings.target):
        run.expect(images)
        run.at(images)
        return run.layers()
    elif loose := [image for image in images if isinstance(image, Photo)]:
        raise UserError(
            f"{loose[0].location}: a search needs photos that can be placed on the ground."
        )
    else:
        layers = _windows_searched(run, settings)
    layers.record |= {"search": settings.record()}
    return layers


def _photos_searched(run: Looking, settings: SearchSettings) -> Layers:
    images, footprints = (
        run.imagery.images,
        run.imagery.layers()["footprints"].reset_index(drop=True),
    )
    photos = [image for image in images if isinstance(image.georeference, View)]
    rasters = [image for image in images if not isinstance(image, Photo)]
    rows = pd.Index(footprints["image"]).get_indexer([photo.location for photo in photos])
    run.expect(photos, order.budget_of(len(photos), settings) / len(photos))
    run.expect(rasters)
    shapes = footprints.geometry[rows]
    places = order.Places(
        centres_apart(shapes, footprints["occasion"][rows]), _prior(shapes, settings)
    )
    done = order.search(places, lambda some: run.at([photos[n] for n in some]), settings)
    run.at(rasters)
    footprints = with_visits(footprints, rows, done)
    by_image = footprints.set_index("image")
    layers = run.layers(
        [_left_out(image, by_image) for image in images if _unseen(image, by_image)]
    )
    coverage = layers.frames["coverage"]
    _record_choice(coverage, by_image.reindex(coverage["image"]))
    layers.frames |= {"footprints": footprints} | search_layers(footprints, rows, done)
    _share_out(layers, footprints, ["image"])
    return layers


def _unseen(image: Image, footprints: pd.DataFrame) -> bool:
    return isinstance(image, Photo) and pd.isna(footprints["visit"][image.location])


def _left_out(image: Image, footprints: pd.DataFrame) -> Unused:
    if image.georeference:
        return Unused(image.location, schema.SKIPPED, schema.NOT_VISITED, image)
    # Animals in a photo with no place could not be told from those in its neighbours.
    return Unused(image.location, schema.FAILED, footprints["problem"][image.location])


def _windows_searched(run: Looking, settings: SearchSettings) -> Layers:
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
    if (loose := units["image"][units.geometry.isna()]).size:
        raise UserError(
            f"{loose.iloc[0]} has no georeference, and cannot be searched with the others."
        )
    run.expect(run.imagery.images, settings.budget)

    def look(some: list[int]) -> list[int | None]:
        runs = groupby(some, lambda unit: places[unit][0])
        return [
            n for raster, own in runs for n in raster.at([places[u][1] for u in own], run.tile_done)
        ]

    centres = centres_apart(units.geometry, pd.Series(0, units.index))
    done = order.search(order.Places(centres, _prior(units.geometry, settings)), look, settings)
    layers, rows = run.layers(scans=[raster.scan() for raster in rasters]), units.index.to_numpy()
    units, keys, coverage = (
        with_visits(units, rows, done),
        ["image", *schema.BOX],
        layers.frames["coverage"],
    )
    _record_choice(coverage, coverage[keys].merge(units, "left", on=keys))
    # Seams are mended only once every visit is made.
    mended = units[keys].merge(coverage, "left", on=keys)["found"]
    units["found"] = mended.fillna(units["found"])
    layers.frames |= {"units": units} | search_layers(units, rows, done)
    _share_out(layers, units, keys)
    return layers


def _share_out(layers: Layers, units: pd.DataFrame, keys: list[str]) -> None:
    """So that `units` alone, as a CSV, still gives a total in which overlaps count once."""
    surveyed = Surveyed(layers, "the search")
    sample = surveyed.sample(surveyed.sightings, linked=False)
    shared = sample.units[keys].assign(
        counted=sample.by_unit(sample.animals, "count"),
        own_area_m2=sample.by_unit(sample.ground, "area_m2"),
    )
    own = units[keys].merge(shared.drop_duplicates(keys), "left", on=keys).set_axis(units.index)
    units["counted"] = own["counted"].fillna(0).where(units["found"].notna())
    units["own_area_m2"] = own["own_area_m2"].fillna(0)


def _record_choice(coverage: pd.DataFrame, visits: pd.DataFrame) -> None:
    """`visits` has a row for each row of the coverage."""
    visits = visits.set_axis(coverage.index)
    coverage["inclusion"] = visits["inclusion"]
    coverage["selected"] = visits["phase"].where(visits["inclusion"].notna(), coverage["selected"])
