"""Content hashes, which match verdicts to a photo even after it is renamed or retagged."""

import hashlib
from pathlib import Path

import PIL.Image

from skyfauna.errors import ImageError

_PIXEL_KEY_PREFIX = "px-"  # a key without it is a raster's, or format 1's hash of a whole file
TWIN = "#"  # precedes a number that distinguishes images of one survey with identical pixels
_JPEG_SCAN = 0xDA  # JPEG's start-of-scan marker
_JPEG_END = b"\xff\xd9"  # JPEG's end-of-image marker


def pixel_key(location: str, picture: PIL.Image.Image, orientation: int) -> str:
    """A hash of the pixels. For a JPEG it hashes the compressed data, which saves decoding."""
    digest = hashlib.sha256(repr((picture.size, orientation)).encode())
    is_jpeg = picture.format in ("JPEG", "MPO")
    digest.update(_scans(Path(location).read_bytes()) if is_jpeg else picture.tobytes())
    return _PIXEL_KEY_PREFIX + digest.hexdigest()


def _scans(jpeg: bytes) -> bytes:
    """A JPEG's compressed image data, without the tags before it or any preview after it."""
    at = 2
    while 0 <= (at := jpeg.find(b"\xff", at)) < len(jpeg) - 1 and jpeg[at + 1] != _JPEG_SCAN:
        is_padding = jpeg[at + 1] in (0x00, 0xFF)
        at += 1 if is_padding else 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return jpeg[max(at, 0) :].partition(_JPEG_END)[0]


def file_key(location: str) -> str:
    """A hash of the whole file, which was a photo's key in GeoPackage format 1."""
    try:
        with Path(location).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ImageError(location, f"it cannot be read ({error.strerror})") from error


def is_of_pixels(key: str) -> bool:
    return key.startswith(_PIXEL_KEY_PREFIX)


def picture_of(key: str) -> str:
    """The key without its twin number, which is equal for images with identical pixels."""
    return key.partition(TWIN)[0]
