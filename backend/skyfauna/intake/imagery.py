"""Opening the user's inputs (rasters, photos, folders, footprints, COCO files) as images."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.detect.layer import Unused, layer_crs
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Reporter, some
from skyfauna.files import Location, absolute, is_url
from skyfauna.footprints.layer import footprints_layer, views_of
from skyfauna.footprints.stage import place_photos
from skyfauna.geometry import site_unit_m
from skyfauna.imagery.folders import image_files, images_among, is_photo
from skyfauna.imagery.mosaic import is_mosaic, joined
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.intake.dates import set_dates
from skyfauna.intake.overview import say_what_was_read
from skyfauna.labels.coco import Coco, read_coco
from skyfauna.layers import schema
from skyfauna.layers.reader import LAYER_SUFFIXES, Source, read_footprints
from skyfauna.layers.writer import layers_at
from skyfauna.settings import DetectSettings, FootprintSettings
from skyfauna.survey.reader import Surveyish, path_of
from skyfauna.survey.survey import Survey

# Photogrammetry programs save elevation models beside an orthomosaic under these names.
_ELEVATIONS = re.compile(r"(?<![a-z])(dsm|dtm|dem|chm)(?![a-z])", re.IGNORECASE)


@dataclass
class Imagery:
    """The images that were opened, and in `unused` those that failed or are duplicates."""

    images: list[Image] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    footprints: GeoDataFrame | None = None
    """One row per photo, whether or not it could be placed."""
    coco: Coco | None = None

    @cached_property
    def crs(self) -> CRS:
        return layer_crs(self.images)

    @property
    def placed(self) -> GeoDataFrame:
        """The footprints, or an empty layer if no photo could be placed."""
        rows = self.footprints
        return rows if rows is not None and rows.geometry.notna().any() else Survey().footprints

    def readable(self) -> list[Image]:
        """All the images. Raises if one failed, because its labels would be lost unnoticed."""
        for one in self.unused:
            if one.state == schema.FAILED:
                raise ImageError(one.location, one.problem)
        return self.images


def open_imagery(
    inputs: Sequence[Surveyish],
    detection: DetectSettings,
    placement: FootprintSettings,
    reporter: Reporter,
) -> Imagery:
    """Open every input as a `Photo` or a `Raster`, and place the photos on the map.

    An image that cannot be opened is listed in `unused`. It is an error only if none can be.
    """
    if not inputs:
        raise UserError("No imagery was given.")
    imagery, given = Imagery(), []
    files: list[str] = []
    for source in inputs:
        if isinstance(source, Survey):
            given.append(_with_cameras(source.footprints, source.name))
            continue
        path = Source.of(source).path
        suffix = "" if is_url(source) else path.suffix.lower()
        if suffix == ".json":
            imagery.coco = read_coco(path)
            files += imagery.coco.image_ids
        elif suffix in LAYER_SUFFIXES and (suffix != ".gpkg" or layers_at(path)):
            given.append(_with_cameras(read_footprints(source), source))
        elif is_mosaic(str(source)):
            files.append(absolute(source))
        elif path.is_dir():
            files += _with_mosaics(_without_elevations(image_files(path), reporter), reporter)
        else:
            files += image_files(source)
    listed = {image for layer in given for image in layer["image"]}
    # It may be in the photos' folder.
    listed |= {absolute(placement.dem)} if placement.dem else set()
    kinds = {file: is_photo(file) for file in files if file not in listed}
    if photos := [file for file, photo in kinds.items() if photo]:
        given.append(footprints_layer(place_photos(photos, placement, reporter)))
    thermal = detection.thermal
    if given:
        imagery.footprints = _concatenated(given)
        add_photos(imagery, imagery.footprints, thermal)
    for file in (file for file, photo in kinds.items() if not photo):
        try:
            imagery.images.append(Raster(file, detection.bands, thermal))
        except ImageError as error:
            imagery.unused.append(Unused(file, schema.FAILED, error.cause))
    if not imagery.images:
        raise nothing_usable([(one.location, one.problem) for one in imagery.unused])
    _keep_site_grids_apart(imagery.images)
    say_what_was_read(imagery.images, imagery.footprints, reporter)
    set_dates(imagery.images, imagery.footprints, detection.date, reporter)
    return imagery


def tiles_joined(inputs: Sequence[Surveyish], reporter: Reporter) -> list[Surveyish]:
    """The inputs, with separately named rasters (`tiles/*.tif`) joined into mosaics.

    `open_imagery` does this only for folders, because labels that were drawn on single tiles refer
    to those tiles by name.
    """
    paths = (Path(source) for source in inputs if not isinstance(source, Survey))
    files = [path for path in paths if path.is_file() and path.stat().st_size]
    named = dict.fromkeys(images_among(files))
    others = [source for source in inputs if path_of(source) not in named]
    return [*others, *_with_mosaics([absolute(file) for file in named], reporter)]


def _with_mosaics(files: list[str], reporter: Reporter) -> list[str]:
    photos = dict.fromkeys(filter(is_photo, files))
    rasters, loose = joined(file for file in files if file not in photos)
    for mosaic in loose:
        reporter.warning(
            f"{some([Path(tile.location).name for tile in mosaic.tiles])} are read one by one, so "
            "animals on their seams may be missed. Put them in a folder of their own, or a VRT."
        )
    return [*photos, *rasters]


def _without_elevations(files: list[str], reporter: Reporter) -> list[str]:
    """Leave out elevation models, which would be read as thermal imagery with bushes as animals."""
    models = {
        file
        for file in files
        if _ELEVATIONS.search(Path(file).stem) and _is_single_band_raster(file)
    }
    if not models or len(models) == len(files):
        return files
    names = some(sorted(Path(file).name for file in models))
    reporter.note(f"Passed over as elevation models: {names}.")
    return [file for file in files if file not in models]


def _is_single_band_raster(file: str) -> bool:
    with suppress(ImageError):
        return not is_photo(file) and len(Raster(file).bands) == 1
    return False


def _keep_site_grids_apart(images: list[Image]) -> None:
    """Drop a site grid's georeference if other images use another CRS. No layer can hold both."""
    placed = [(image, image.georeference.crs) for image in images if image.georeference]
    for image, crs in placed:
        if site_unit_m(crs) and any(other != crs for _, other in placed):
            image.georeference = None


def photo_files(inputs: Sequence[Location]) -> list[str]:
    """The photos among the inputs. A file that is named directly is assumed to be a photo."""
    files: list[str] = []
    for source in inputs:
        if Path(source).suffix.lower() == ".json":
            files += read_coco(Path(source)).image_ids
        else:
            files += [f for f in image_files(source) if is_photo(f) or f == absolute(source)]
    return list(dict.fromkeys(files))


def nothing_usable(problems: Sequence[tuple[str, str]]) -> UserError:
    """The error for when no image can be used. `problems` are pairs of location and cause."""
    if not problems:
        return UserError("The input holds no images.")
    location, cause = problems[0]
    lead = f"None of the {len(problems):,} images can be used. " if len(problems) > 1 else ""
    return UserError(f"{lead}{location}: {cause}.")


def _with_cameras(footprints: GeoDataFrame, source: Location) -> GeoDataFrame:
    if (footprints["problem"].isna() & footprints["focal_px"].isna()).any():
        raise UserError(f"{source} records no camera poses. Make it with `skyfauna footprints`.")
    return footprints


def _concatenated(layers: list[GeoDataFrame]) -> GeoDataFrame:
    """Join footprint layers, renumbering occasions, lines and blocks so that they stay distinct."""
    joined = layers[0]
    for layer in layers[1:]:
        names = ("occasion", "line", "block")
        layer = layer.assign(**{name: layer[name] + joined[name].fillna(0).max() for name in names})
        joined = pd.concat([joined, layer.to_crs(joined.crs)], ignore_index=True)
    return joined.drop_duplicates("image")


def add_photos(imagery: Imagery, footprints: GeoDataFrame, thermal: bool | None) -> None:
    views = views_of(footprints)
    for row in footprints.itertuples():
        if pd.notna(row.same_as) and not imagery.coco:
            imagery.unused.append(Unused(row.image, schema.SKIPPED, row.problem))
            continue
        try:
            photo = Photo(row.image, view := views.get(row.image), thermal)
            if view and (view.lens.width, view.lens.height) != (photo.width, photo.height):
                raise ImageError(row.image, "its size has changed since its footprint was made")
            imagery.images.append(photo)
        except ImageError as error:
            imagery.unused.append(Unused(row.image, schema.FAILED, error.cause))
