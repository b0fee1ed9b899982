"""Which files in a folder are imagery, and whether each is a photo or a raster."""

from collections.abc import Sequence
from pathlib import Path

from PIL import ExifTags

from skyfauna.errors import ImageError, UserError
from skyfauna.files import Location, absolute, existing, files_under, is_url
from skyfauna.imagery.datasets import open_dataset
from skyfauna.imagery.photo import open_picture

_PHOTOS = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".bmp"}
_TIFFS = {".tif", ".tiff"}
_RASTERS = {".jp2", ".j2k", ".vrt", ".img", ".ecw", ".sid"}
_RAW = {".dng", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2", ".heic", ".heif", ".iiq"}


def image_files(location: Location) -> list[str]:
    """The file itself, or every image in a folder and its subfolders, in name order."""
    if is_url(location):
        return [str(location)]
    path = existing(location)
    if path.is_file():
        return [absolute(path)]
    if not (images := images_among(files_under(path))):
        raise UserError(f"{path} holds no photos or rasters.")
    return [absolute(file) for file in images]


def images_among(files: Sequence[Path]) -> list[Path]:
    images = [file for file in files if file.suffix.lower() in _PHOTOS | _TIFFS | _RASTERS]
    # Raw files cannot be read. One with no JPEG beside it is kept, to be reported as failed.
    developed = {file.stem for file in images}
    return images + [f for f in files if f.suffix.lower() in _RAW and f.stem not in developed]


def is_photo(location: str) -> bool:
    """Whether the image is placed from its camera's tags, rather than by a geotransform."""
    path = Path(location)
    suffix = path.suffix.lower()
    if is_url(location) or suffix not in _PHOTOS | _TIFFS | _RAW:
        return False
    if suffix in _TIFFS:
        return not _has_grid(location) and _from_camera(location)
    sidecar_suffixes = f".{suffix[1]}{suffix[-1]}w", f"{suffix}w", ".wld", f"{path.suffix}.aux.xml"
    sidecars = [path.with_suffix(spelt) for end in sidecar_suffixes for spelt in (end, end.upper())]
    return not (any(file.exists() for file in sidecars) and _has_grid(location))


def _has_grid(location: str) -> bool:
    try:
        with open_dataset(location) as dataset:
            return not dataset.transform.is_identity or bool(dataset.gcps[0])
    except ImageError:
        return False


def _from_camera(location: str) -> bool:
    try:
        with open_picture(location) as picture:
            return bool({ExifTags.IFD.GPSInfo, ExifTags.IFD.Exif} & set(picture.getexif()))
    except ImageError:
        return False
