"""The key by which verdicts find a photo again, whatever its name and its tags."""

import hashlib
from pathlib import Path

import PIL.Image

from skyfauna.errors import ImageError

_OF_PIXELS = "px-"  # a key without it is a raster's, or format 1's hash of a photo's whole file
TWIN = "#"  # before a number that tells apart two images of one survey with the same pixels
_JPEG_SCAN, _JPEG_END = 0xDA, b"\xff\xd9"


def pixel_key(location: str, picture: PIL.Image.Image, orientation: int) -> str:
    """A JPEG's compressed picture stands in for its pixels, so that it need not be decoded."""
    digest = hashlib.sha256(repr((picture.size, orientation)).encode())
    is_jpeg = picture.format in ("JPEG", "MPO")
    digest.update(_scans(Path(location).read_bytes()) if is_jpeg else picture.tobytes())
    return _OF_PIXELS + digest.hexdigest()


def _scans(jpeg: bytes) -> bytes:
    """Without the segments before them, which hold the tags, or any preview that follows."""
    at = 2
    while 0 <= (at := jpeg.find(b"\xff", at)) < len(jpeg) - 1 and jpeg[at + 1] != _JPEG_SCAN:
        is_padding = jpeg[at + 1] in (0x00, 0xFF)
        at += 1 if is_padding else 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return jpeg[max(at, 0) :].partition(_JPEG_END)[0]


def file_key(location: str) -> str:
    """The key that format 1 gave a photo."""
    try:
        with Path(location).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ImageError(location, f"it cannot be read ({error.strerror})") from error


def is_of_pixels(key: str) -> bool:
    return key.startswith(_OF_PIXELS)


def picture_of(key: str) -> str:
    """The same for twins."""
    return key.partition(TWIN)[0]
