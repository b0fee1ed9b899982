"""A low-resolution mosaic of a survey's photos, to use as a base map."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import rasterio
from geopandas import GeoDataFrame
from rasterio.enums import Resampling
from rasterio.errors import RasterioIOError
from rasterio.features import rasterize
from rasterio.transform import Affine, from_origin

from skyfauna.errors import ImageError, UserError
from skyfauna.events import Reporter, track
from skyfauna.files import gdal_path
from skyfauna.footprints.layer import views_of
from skyfauna.footprints.view import View
from skyfauna.geometry import Array, on_map
from skyfauna.imagery.photo import Photo
from skyfauna.outputs import replacing
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey

SUFFIX = ".gtiff"
"""It is a GeoTIFF. The unusual extension stops a later run from taking it for imagery to count."""

_PHOTO_PX = 640  # a photo's side in the mosaic. A 20 MP JPEG decodes quickly to about this size
_RASTER_PX = 40_000_000  # the most pixels in the mosaic, which take 160 MB of memory
_SIDE_PX = 30_000  # its longest side. A guess
_NEW_GROUND = 0.6, 0.01
"""In each of two passes, a photo is read only if this share of it is still undrawn. A guess."""
_TAG = "SKYFAUNA_PHOTOS"


def write_thumbnails(survey: Survey, output: Path, reporter: Reporter) -> int | None:
    """Write the mosaic. Returns the number of photos drawn, or None if it is up to date."""
    views = views_of(survey.footprints)
    photos = survey.footprints[survey.footprints["image"].isin(views)]
    photos = photos[photos.geometry.area > 0].sort_values(["occasion", "gsd_m"], kind="stable")
    if photos.empty:
        raise UserError(f"{survey} has no photos that are placed on the ground.")
    facts = photos.bounds.assign(key=photos["image"].map(survey.keys))
    digest = hashlib.sha256(facts.to_csv(index=False).encode(errors="replace")).hexdigest()
    if _digest_at(output) == digest:
        return None
    transform, shape = _grid(photos)
    rgb, painted, drawn = np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool), 0
    sources, unread = Sources(survey), []
    turns = [(least, row) for least in _NEW_GROUND for row in photos.itertuples()]
    for least, row in track(turns, len(turns), "Drawing the photos", reporter):
        west, south, east, north = row.geometry.bounds
        corners = np.array([~transform @ (west, north), ~transform @ (east, south)])
        (x0, y0), (x1, y1) = corners.astype(int).clip(0)
        part, own = np.s_[y0 : y1 + 1, x0 : x1 + 1], transform @ Affine.translation(x0, y0)
        within = rasterize([row.geometry], painted[part].shape, transform=own, dtype="uint8") > 0
        bare = within & ~painted[part]
        if bare.sum() <= least * within.sum() or row.image in unread:
            continue
        try:
            photo = Photo(row.image, views[row.image], survey.record.as_surveyed.thermal)
            sources.unchanged(photo)
            picture = _warped(photo, views[row.image], photos, own, bare.shape)
        except ImageError:
            unread.append(row.image)
            continue
        np.copyto(rgb[part], picture, where=bare[..., None])
        painted[part] |= bare
        drawn += 1
    if not drawn:
        raise UserError(f"None of the photos of {survey} can be drawn. Have they moved?")
    # With no digest, the next run draws it again, when the missing photos may be back.
    _write(output, rgb, painted, transform, photos, "some were not read" if unread else digest)
    return drawn


def _grid(photos: GeoDataFrame) -> tuple[Affine, tuple[int, int]]:
    west, south, east, north = photos.total_bounds
    width, height = east - west, north - south
    step = max(
        float((photos.geometry.length / 4).median()) / _PHOTO_PX,
        (width * height / _RASTER_PX) ** 0.5,
        max(width, height) / _SIDE_PX,
    )
    return from_origin(west, north, step, step), (int(height / step) + 1, int(width / step) + 1)


def _warped(
    photo: Photo, view: View, photos: GeoDataFrame, transform: Affine, shape: tuple[int, ...]
) -> Array:
    """Warp the photo onto the grid with one homography, ignoring lens distortion and terrain."""
    pixels = np.argwhere(np.ones((7, 7))) / 6 * (photo.width, photo.height)
    pixels = pixels[view.in_range(pixels)]
    places = np.column_stack(~transform @ tuple(on_map(view.lonlat(pixels), photos.crs).T))
    zoom = min(max(shape), _PHOTO_PX) / max(photo.width, photo.height)
    size = max(round(photo.width * zoom), 1), max(round(photo.height * zoom), 1)
    matrix = cv2.findHomography(pixels * zoom - 0.5, places - 0.5)[0] if len(pixels) > 7 else None
    if matrix is None:
        raise ImageError(photo.location, "it shows too little ground")
    small = cv2.resize(photo.decode(max(size)), size, interpolation=cv2.INTER_AREA)
    return np.asarray(
        cv2.warpPerspective(small, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    )


def _digest_at(output: Path) -> str | None:
    if not output.exists():
        return None
    try:
        with gdal_path(output) as name, rasterio.open(name, driver="GTiff") as dataset:
            return str(dataset.tags()[_TAG])
    except (RasterioIOError, KeyError) as error:
        raise UserError(f"{output} holds something else, which would be lost.") from error


def _write(
    output: Path, rgb: Array, painted: Array, transform: Affine, photos: GeoDataFrame, digest: str
) -> None:
    height, width = painted.shape
    profile = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    with rasterio.MemoryFile() as memory, rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with memory.open(
            "GTiff", width, height, 3, photos.crs, transform, "uint8", **profile
        ) as out:
            for top in range(0, height, 512):
                window = ((top, min(top + 512, height)), (0, width))
                out.write(np.moveaxis(rgb[top : top + 512], -1, 0), window=window)
                out.write_mask(painted[top : top + 512], window=window)
            out.build_overviews([2, 4, 8, 16], Resampling.average)
            out.update_tags(**{_TAG: digest})
        with replacing(output) as scratch:
            scratch.write_bytes(memory.read())
