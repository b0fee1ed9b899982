"""A photo as a camera wrote it: its size, its tags and its upright pixels."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags

from skyfauna.errors import ImageError
from skyfauna.geometry import Array
from skyfauna.imagery.bands import band_kind
from skyfauna.imagery.bitmap import Decoded
from skyfauna.imagery.keys import pixel_key
from skyfauna.imagery.pixels import Georeference, Image, Pixels, Reader, Window, resized

MAX_MEGAPIXELS = 200  # above the largest survey cameras, which have 150
_THERMAL_NAME = re.compile(r"^(DJI_.*_[TR]|IRX_\d+)$", re.IGNORECASE)
_THERMAL_TAG = re.compile(rb"InfraredCamera|LWIR")
# The Mavic 3M's and the Sequoia's file names, and the property that most such cameras write.
_BAND_NAME = re.compile(r"(?:^DJI_.*_MS|^IMG_\d+_\d+_\d+)_(G|R|RE|NIR|GRE|RED|REG)$", re.IGNORECASE)
_BAND_TAG = re.compile(rb"BandName(?:=[\"']|>)(?:\s*<rdf:\w+>)*\s*([^<\"']+)")
_LARGEST_THERMAL_PX = 1280 * 1024  # of any thermal camera on a drone

PIL.Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 1_000_000


@contextmanager
def open_picture(path: str) -> Iterator[PIL.Image.Image]:
    """Pillow's image, with every way that a damaged file fails turned into an ImageError."""
    try:
        if not Path(path).stat().st_size:
            raise ImageError(path, "the file is empty")
        # Given a path, Pillow maps some TIFFs into memory, and then scrambles turned ones.
        with Path(path).open("rb") as file, PIL.Image.open(file) as picture:
            if picture.width * picture.height > MAX_MEGAPIXELS * 1_000_000:
                raise PIL.Image.DecompressionBombError
            yield picture
    except PIL.Image.DecompressionBombError as error:
        cause = f"it is over {MAX_MEGAPIXELS} megapixels. Save it as a GeoTIFF"
        raise ImageError(path, cause) from error
    except PIL.UnidentifiedImageError as error:
        raise ImageError(path, "it is not an image, or is damaged") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ImageError(path, f"it cannot be read ({cause})") from error


warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def as_jpeg(rgb: Array, **options: object) -> bytes:
    """In memory: writing to a file, Pillow does not notice a disk that takes only a part."""
    PIL.Image.fromarray(rgb).save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def orientation(picture: PIL.Image.Image) -> int:
    """The EXIF orientation, 1 to 8."""
    value = picture.getexif().get(ExifTags.Base.Orientation)
    return int(value) if value and value in range(1, 9) else 1


def upright_size(picture: PIL.Image.Image) -> tuple[int, int]:
    turned = orientation(picture) > 4 and picture.format != "TIFF"  # Pillow turns TIFFs itself
    return picture.size[::-1] if turned else picture.size


def xmp_packet(picture: PIL.Image.Image) -> bytes:
    """From its own segment or, where FLIR's cameras put it, from inside the EXIF."""
    details = picture.getexif().get_ifd(ExifTags.IFD.Exif)
    packet = picture.info.get("xmp") or details.get(ExifTags.Base.XMLPacket) or b""
    return packet.encode() if isinstance(packet, str) else bytes(packet)


def band_of(path: str, picture: PIL.Image.Image) -> str:
    """The light that one band of a multispectral camera shows, or "" for any other photo."""
    if len(picture.getbands()) > 1:
        return ""
    if tagged := _BAND_TAG.search(xmp_packet(picture)):
        name = tagged[1].decode(errors="replace")
        return band_kind(name) or name
    named = _BAND_NAME.search(Path(path).stem)
    return band_kind(named[1]) if named else ""


def is_thermal(path: str, picture: PIL.Image.Image) -> bool:
    if band := band_of(path, picture):
        return band == "thermal"
    deep = picture.mode in ("I;16", "I;16B", "I", "F")
    return bool(
        (deep and picture.width * picture.height <= _LARGEST_THERMAL_PX)
        or _THERMAL_NAME.match(Path(path).stem)
        or _THERMAL_TAG.search(xmp_packet(picture))
    )


class Photo(Image):
    def __init__(
        self, location: str, georeference: Georeference | None = None, thermal: bool | None = None
    ) -> None:
        self.location = location
        self.georeference = georeference
        with open_picture(location) as picture:
            self.width, self.height = upright_size(picture)
            self.orientation = orientation(picture)
            self.thermal = is_thermal(location, picture) if thermal is None else thermal
            self._black_hot = "BlackHot" in str(
                picture.getexif().get(ExifTags.Base.ImageDescription)
            )

    def decode(self, at_least_px: int | None = None) -> Array:
        """The upright picture as RGB. With `at_least_px`, a JPEG may come smaller, and sooner."""
        zoom = at_least_px / max(self.width, self.height) if at_least_px else 1
        return self._decoded(zoom).part(self.whole)

    @contextmanager
    def opened(self, zoom: float = 1) -> Iterator[Reader]:
        decoded = self._decoded(zoom)
        if decoded.is_black():
            raise ImageError(self.location, "the picture is black, as through a lens cap")

        def read(window: Window, size: tuple[int, int]) -> Pixels:
            part = resized(decoded.part(window), size)
            return Pixels(part, np.ones(size[::-1], bool), window, self.thermal)

        yield read

    def _decoded(self, zoom: float) -> Decoded:
        with open_picture(self.location) as picture:
            if upright_size(picture) != (self.width, self.height):
                raise ImageError(self.location, "it was changed while in use")
            turn = 1 if picture.format == "TIFF" else self.orientation
            return Decoded(picture, zoom, turn, self.thermal, self._black_hot)

    def content_hash(self) -> str:
        with open_picture(self.location) as picture:
            return pixel_key(self.location, picture, self.orientation)
