"""Reading a Shot from a photo's EXIF and XMP."""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import PIL.Image
from PIL import ExifTags

from skyfauna.errors import ImageError
from skyfauna.footprints.lenses import Tags, camera_name, lens_of, number
from skyfauna.footprints.makers import LATITUDES, LONGITUDES, MAKERS, camera_of
from skyfauna.footprints.shot import PLAIN_GPS_ERROR_M, Shot
from skyfauna.footprints.xmp import properties
from skyfauna.imagery.photo import (
    band_of,
    is_thermal,
    open_picture,
    orientation,
    upright_size,
    xmp_packet,
)
from skyfauna.settings import FootprintSettings

_TURN_DEG = {3: 180.0, 6: -90.0, 8: 90.0}  # by EXIF orientation. See Shot.turn_deg


def read_shot(image: str, settings: FootprintSettings) -> Shot:
    """Never raises: an unreadable photo comes back with its `problem`."""
    try:
        with open_picture(image) as picture:
            tags = _exif(picture) | properties(image, xmp_packet(picture))
            size, thermal = upright_size(picture), is_thermal(image, picture)
            shot = Shot(image, thermal=thermal, turn_deg=_TURN_DEG.get(orientation(picture), 0.0))
            shot.band = band_of(image, picture)
    except ImageError as error:
        return Shot(image, problem=error.cause)
    shot.camera = camera_name(tags)
    shot.lens = lens_of(tags, size, thermal, settings)
    if not shot.lens and (settings.focal_mm or number(tags.get("FocalLength"))):
        shot.no_lens = "the size of its sensor is not known. Give --sensor-width-mm"
    shot.time, shot.utc_offset = _time(tags)
    _position(shot, tags)
    if maker := next((row for row in MAKERS if set(row.marks) & set(tags)), None):
        shot.altitude_datum = maker.altitude_datum
        for field, name in maker.fields.items():
            if (value := number(tags.get(name))) is not None:
                setattr(shot, field, -value if field in maker.negated else value)
    if shot.gps_error_m <= 0:
        shot.gps_error_m = PLAIN_GPS_ERROR_M
    rtk = number(tags.get("rtkflag")) or tags.get("altitudetype") == "RtkAlt"
    stated = "ellipsoid" in tags.get("vertcs", "").lower()
    if rtk or stated or camera_of(shot.camera).ellipsoid_altitude:
        shot.altitude_datum = "ellipsoid"
    if tags.get("lrfstatus", "Normal") != "Normal":  # too near, too far or no echo
        shot.laser_range_m = None
    return shot


def forget_blank_angles(shots: Sequence[Shot]) -> None:
    """Some DJI cameras write 0 for a gimbal angle that they do not record.

    A 0 is believed if the camera gives that angle another value in any photo.
    """
    tilted = {shot.camera for shot in shots if shot.gimbal_pitch}
    turned = {shot.camera for shot in shots if shot.gimbal_yaw}
    for shot in shots:
        all_zero = shot.gimbal_yaw == shot.gimbal_pitch == shot.gimbal_roll == 0
        if all_zero or camera_of(shot.camera).blank_gimbal_angles:
            if shot.camera not in tilted:
                shot.gimbal_pitch = shot.gimbal_roll = None
            if shot.camera not in turned and shot.heading is not None:
                shot.gimbal_yaw = None


def _exif(picture: PIL.Image.Image) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of each corrupt tag it skips
        exif = picture.getexif()
        plain = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    tags = {ExifTags.TAGS.get(key, ""): value for key, value in plain.items()}
    tags |= {ExifTags.GPSTAGS.get(key, ""): value for key, value in gps.items()}
    return {k: v.strip("\0 ") if isinstance(v, str) else v for k, v in tags.items()}


def _time(tags: Tags) -> tuple[datetime | None, timedelta | None]:
    digits = re.findall(r"\d+", str(tags.get("DateTimeOriginal") or tags.get("DateTimeDigitized")))
    fraction = number(f"0.{tags.get('SubsecTimeOriginal', 0)}") or 0
    try:
        time = datetime.strptime(" ".join(digits[:6]), "%Y %m %d %H %M %S")
    except ValueError:
        return None, None
    zone = re.fullmatch(r"([-+])(\d\d):(\d\d)", str(tags.get("OffsetTimeOriginal")))
    offset = zone and timedelta(hours=int(zone[1] + zone[2]), minutes=int(zone[1] + zone[3]))
    return time + timedelta(seconds=min(fraction, 1)), offset


def _position(shot: Shot, tags: Tags) -> None:
    shot.lat = _coordinate(tags, "GPSLatitude", LATITUDES)
    shot.lon = _coordinate(tags, "GPSLongitude", LONGITUDES)
    if (altitude := number(tags.get("GPSAltitude"))) is not None:
        shot.altitude_m = -altitude if tags.get("GPSAltitudeRef") in (1, b"\x01") else altitude
    if tags.get("GPSImgDirectionRef") != "M":
        shot.heading = number(tags.get("GPSImgDirection"))
    if shot.heading is None:
        shot.course = number(tags.get("GPSTrack"))


def _coordinate(tags: Tags, name: str, in_xmp: tuple[str, ...]) -> float | None:
    parts = tags.get(name)
    values = [number(part) for part in parts] if isinstance(parts, tuple) else [None]
    if None in values or not any(values):
        from_xmp = (number(tags.get(other)) for other in in_xmp)
        return next((value for value in from_xmp if value is not None), values[0])
    size = sum((value or 0) / 60**place for place, value in enumerate(values))
    return -size if str(tags.get(f"{name}Ref")).upper()[:1] in ("S", "W") else size
