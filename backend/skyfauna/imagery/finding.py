"""Which files in a folder are imagery, and whether each is a photo or a raster."""

from collections.abc import Iterable
from pathlib import Path

from PIL import ExifTags

from skyfauna.errors import ImageError, UserError
from skyfauna.files import Location, absolute, existing, is_url
from skyfauna.imagery.photo import open_picture
from skyfauna.imagery.raster import open_dataset

_PHOTOS = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
_TIFFS = {".tif", ".tiff"}
_RASTERS = {".jp2", ".vrt", ".img", ".ecw", ".sid"}
_RAW = {".dng", ".arw", ".cr2", ".cr3", ".nef", ".heic", ".iiq"}
_WORLD_FILES = (".jgw", ".jpgw", ".pgw", ".pngw", ".wld")
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information"}


def image_files(location: Location) -> list[str]:
    """The file itself, or every image in a folder and its subfolders, in name order."""
    if is_url(location):
        return [str(location)]
    path = existing(location)
    if path.is_file():
        return [absolute(path)]
    if not (images := images_among(sorted(path.rglob("*")), path)):
        raise UserError(f"{path} holds no photos or rasters.")
    return [absolute(file) for file in images]


def images_among(files: Iterable[Path], folder: Path) -> list[Path]:
    files = [file for file in files if not _hidden(file.relative_to(folder))]
    images = [file for file in files if file.suffix.lower() in _PHOTOS | _TIFFS | _RASTERS]
    # A raw file with no JPEG beside it cannot be read, but must be listed as such.
    developed = {file.stem for file in images}
    return images + [f for f in files if f.suffix.lower() in _RAW and f.stem not in developed]


def is_photo(location: str) -> bool:
    """Whether camera tags, rather than a map grid, would place this image."""
    path = Path(location)
    suffix = path.suffix.lower()
    if is_url(location) or suffix not in _PHOTOS | _TIFFS | _RAW:
        return False
    if suffix in _TIFFS:
        return not _has_grid(location) and _from_camera(location)
    beside = [*map(path.with_suffix, _WORLD_FILES), Path(f"{path}.aux.xml")]
    return not (any(file.exists() for file in beside) and _has_grid(location))


def _hidden(path: Path) -> bool:
    return any(part.startswith(".") or part.lower() in _SYSTEM_FOLDERS for part in path.parts)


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
