"""From what the user names (rasters, photos, folders, footprints, COCO) to images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.detect.layer import Unused, layer_crs
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Reporter
from skyfauna.files import Location, absolute, is_url
from skyfauna.footprints.layer import footprints_layer, views_of
from skyfauna.footprints.placing import place_photos
from skyfauna.imagery.finding import image_files, is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.labels.coco import Coco, read_coco
from skyfauna.layers import schema
from skyfauna.layers.reading import LAYER_SUFFIXES, Source, read_footprints
from skyfauna.layers.writing import layers_at
from skyfauna.settings import DetectSettings, FootprintSettings


@dataclass
class Imagery:
    images: list[Image] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    footprints: GeoDataFrame | None = None
    """A row a photo, placed or not."""
    coco: Coco | None = None

    @cached_property
    def crs(self) -> CRS:
        return layer_crs(self.images)

    def layers(self) -> dict[str, pd.DataFrame]:
        """The footprints, if there is one to show."""
        placed = self.footprints is not None and self.footprints.geometry.notna().any()
        return {"footprints": self.footprints} if placed else {}


def gather(
    inputs: Sequence[Location],
    detection: DetectSettings,
    placement: FootprintSettings,
    reporter: Reporter,
) -> Imagery:
    if not inputs:
        raise UserError("No imagery was given.")
    imagery, given = Imagery(), []
    files: list[str] = []
    for source in inputs:
        path = Source.of(source).path
        suffix = "" if is_url(source) else path.suffix.lower()
        if suffix == ".json":
            imagery.coco = read_coco(path)
            files += imagery.coco.image_ids
        elif suffix in LAYER_SUFFIXES and (suffix != ".gpkg" or layers_at(path)):
            given.append(_with_cameras(read_footprints(source), source))
        else:
            files += image_files(source)
    listed = {image for layer in given for image in layer["image"]}
    listed |= {absolute(placement.dem)} if placement.dem else set()  # it may lie among the photos
    kinds = {file: is_photo(file) for file in files if file not in listed}
    if photos := [file for file, photo in kinds.items() if photo]:
        given.append(footprints_layer(place_photos(photos, placement, reporter)))
    thermal = detection.thermal
    if given:
        imagery.footprints = _together(given)
        add_photos(imagery, imagery.footprints, thermal)
    for file in (file for file, photo in kinds.items() if not photo):
        try:
            imagery.images.append(Raster(file, detection.bands, thermal))
        except ImageError as error:
            imagery.unused.append(Unused(file, schema.FAILED, error.cause))
    if not imagery.images:
        raise nothing_usable([(one.location, one.problem) for one in imagery.unused])
    return imagery


def photo_files(inputs: Sequence[Location]) -> list[str]:
    """For stages that take photos only. A file that is named outright is taken to be one."""
    files: list[str] = []
    for source in inputs:
        if Path(source).suffix.lower() == ".json":
            files += read_coco(Path(source)).image_ids
        else:
            files += [f for f in image_files(source) if is_photo(f) or f == absolute(source)]
    return list(dict.fromkeys(files))


def nothing_usable(problems: Sequence[tuple[str, str]]) -> UserError:
    if not problems:
        return UserError("The input holds no images.")
    location, cause = problems[0]
    lead = f"None of the {len(problems):,} images can be used. " if len(problems) > 1 else ""
    return UserError(f"{lead}{location}: {cause}.")


def _with_cameras(footprints: GeoDataFrame, source: Location) -> GeoDataFrame:
    if (footprints["problem"].isna() & footprints["focal_px"].isna()).any():
        raise UserError(f"{source} records no camera poses. Make it with `skyfauna footprints`.")
    return footprints


def _together(layers: list[GeoDataFrame]) -> GeoDataFrame:
    """Layers made apart number their occasions, lines and blocks apart, and so they stay."""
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
