"""Saving a picture with the EXIF and XMP that a DJI drone would give it."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from xml.sax.saxutils import quoteattr  # nosec B406

import PIL.Image
from PIL.ExifTags import GPS, IFD, Base

from skyfauna.geometry import Array
from skyfauna.imagery.photo import as_jpeg

_JPEG_QUALITY = 92  # out of 100. A guess at what drones use
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/>'
    "</rdf:RDF></x:xmpmeta>"
)


def save_photo(
    path: Path,
    rgb: Array,
    time: datetime | None,
    lonlat: tuple[float, float] | None,
    focal_35mm: int | None,
    dji: Mapping[str, object],
    orientation: int = 1,
) -> None:
    exif, xmp = drone_tags(time, lonlat, focal_35mm, dji)
    exif[Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_jpeg(rgb, quality=_JPEG_QUALITY, exif=exif, xmp=xmp))


def drone_tags(
    time: datetime | None,
    lonlat: tuple[float, float] | None,
    focal_35mm: int | None,
    dji: Mapping[str, object],
) -> tuple[PIL.Image.Exif, bytes]:
    """The EXIF, and an XMP packet that holds the `dji` properties."""
    exif = PIL.Image.Exif()
    exif.update({Base.Make: "Skyfauna", Base.Model: "Simulated"})
    details = {
        Base.DateTimeOriginal: time and f"{time:%Y:%m:%d %H:%M:%S}",
        Base.FocalLengthIn35mmFilm: focal_35mm,
    }
    exif[IFD.Exif] = {tag: value for tag, value in details.items() if value}
    if lonlat:
        lon, lat = lonlat
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "N" if lat >= 0 else "S",
            GPS.GPSLatitude: _sexagesimal(lat),
            GPS.GPSLongitudeRef: "E" if lon >= 0 else "W",
            GPS.GPSLongitude: _sexagesimal(lon),
        }
    properties = " ".join(
        f"drone-dji:{name}={quoteattr(str(value))}" for name, value in dji.items()
    )
    return exif, _XMP.format(properties).encode()


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(abs(float(degrees)) * 3600, 60)
    return *divmod(minutes, 60), seconds
