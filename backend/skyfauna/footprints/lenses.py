"""A photo's focal length and distortion, from the settings, its tags or the table of cameras."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skyfauna.footprints.camera import Lens
from skyfauna.footprints.makers import camera_of
from skyfauna.settings import FootprintSettings

Tags = Mapping[str, Any]
"""EXIF tags by their standard names, and XMP properties in lower case."""

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_FOCAL_PLANE_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit's code
_PLAUSIBLE_SENSOR_MM = (4.0, 100.0)  # the longer side, from a phone to an aerial camera. A guess
_SMALLEST_ZOOMED_SENSOR_MM = 4.4  # the longer side, a little under that of a 1/3-inch sensor
# As a log ratio of focal lengths. A guess: twice what rounding and cropping do to an equivalent.
_SAME_LENS = 0.2
_TINY = 1e-6  # a lens tag below this, or above its inverse, is ignored as corrupt


def number(value: object) -> float | None:
    """A tag's finite value. XMP may write a rational as 3/2."""
    try:
        top, _, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        result = float(top) / float(bottom or 1)  # type: ignore[arg-type]
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return result if math.isfinite(result) else None


def camera_name(tags: Tags) -> str:
    return " ".join(str(tags.get(name, "")) for name in ("Make", "Model")).strip()


def lens_of(
    tags: Tags, size: tuple[int, int], thermal: bool, settings: FootprintSettings
) -> Lens | None:
    (width, height), aspect = size, max(size) / min(size)
    zoom = max(_positive(tags, "DigitalZoomRatio") or 1, 1)
    equivalent = _equivalent_in_long_sides(tags, aspect)

    def fits(focal: float) -> bool:
        """One model name and calibration may go with two lenses, as on the Mavic 3E."""
        return not equivalent or any(
            abs(math.log(focal * factor / equivalent)) < _SAME_LENS for factor in (1, zoom)
        )

    lens = None if settings.focal_mm or settings.sensor_width_mm else _calibrated(tags, size)
    if lens and fits(lens.focal_px / max(size)):
        return replace(lens, focal_px=lens.focal_px * zoom)
    tagged_mm = _positive(tags, "FocalLength")
    focal_mm = settings.focal_mm or tagged_mm
    camera = camera_of(camera_name(tags))
    sensor = camera.thermal_sensor_mm if thermal else camera.sensor_mm
    listed_mm = min(sensor[0], sensor[1] * aspect) if sensor else None
    if listed_mm and tagged_mm and not fits(tagged_mm / listed_mm):
        listed_mm = None
    if settings.sensor_width_mm or (focal_mm and listed_mm) or not equivalent:
        sensor_mm = settings.sensor_width_mm or listed_mm or _focal_plane_mm(tags)
        focal = zoom * focal_mm / sensor_mm if focal_mm and sensor_mm else None
    else:
        # Some makers count digital zoom into the equivalent, which then implies too small a sensor.
        counted = camera.zoom_in_equivalent or (
            tagged_mm and tagged_mm / equivalent < _SMALLEST_ZOOMED_SENSOR_MM
        )
        change = focal_mm / tagged_mm if focal_mm and tagged_mm else 1
        focal = equivalent * change * (1 if counted else zoom)
    return Lens(width, height, focal * max(size), width / 2, height / 2) if focal else None


def _positive(tags: Tags, *names: str) -> float | None:
    values = (number(tags.get(name)) for name in names)
    return next((value for value in values if value and _TINY < value < 1 / _TINY), None)


def _calibrated(tags: Tags, size: tuple[int, int]) -> Lens | None:
    """DJI's or Skydio's factory calibration, which is in pixels of the photo before resizing."""
    centre_x = _positive(tags, "calibratedopticalcenterx")
    focal = _positive(tags, "calibratedfocallength", "calibratedfocallengthx")
    if not (centre_x and focal):
        return None
    width, height = size
    scale = max(size) / (2 * centre_x)
    dewarp = [number(part) for part in tags.get("dewarpdata", "").partition(";")[2].split(",")]
    values = [value for value in dewarp if value is not None]
    if len(values) != 9 or number(tags.get("dewarpflag")) or height > width:
        return Lens(width, height, focal * scale, width / 2, height / 2)
    fx, fy, dx, dy, k1, k2, p1, p2, k3 = values
    centre = width / 2 + dx * scale, height / 2 + dy * scale
    return Lens(width, height, (fx + fy) / 2 * scale, *centre, k1, k2, k3, p1, p2)


def _equivalent_in_long_sides(tags: Tags, aspect: float) -> float | None:
    """Focal length over the picture's longer side: a ratio that resizing does not change."""
    equivalent_mm = _positive(tags, "FocalLengthIn35mmFilm")
    whole = aspect if aspect < 1.55 else 4 / 3  # wider than 3:2 is a crop, most often of 4:3
    return equivalent_mm and equivalent_mm * math.hypot(whole, 1) / whole / _FULL_FRAME_DIAGONAL_MM


def _focal_plane_mm(tags: Tags) -> float | None:
    if not (density := _positive(tags, "FocalPlaneXResolution")):
        return None
    native_px = max(_positive(tags, name) or 0 for name in ("ExifImageWidth", "ExifImageHeight"))
    unit_mm = _FOCAL_PLANE_UNIT_MM.get(tags.get("FocalPlaneResolutionUnit", 2), 0)
    sensor_mm = native_px / density * unit_mm
    # Editors rewrite the width and leave the density, which shrinks the sensor.
    return sensor_mm if _PLAUSIBLE_SENSOR_MM[0] <= sensor_mm <= _PLAUSIBLE_SENSOR_MM[1] else None
