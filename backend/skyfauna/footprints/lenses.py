"""A photo's lens, from the best of what its tags and the user say."""

import math
from collections.abc import Mapping
from typing import Any

from skyfauna.footprints.camera import Lens
from skyfauna.footprints.makers import SENSOR_MM, THERMAL_SENSOR_MM
from skyfauna.settings import FootprintSettings

Tags = Mapping[str, Any]
"""EXIF tags by their standard names, and XMP properties in lower case."""

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_FOCAL_PLANE_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_PLAUSIBLE_SENSOR_MM = (4.0, 100.0)


def number(value: object) -> float | None:
    """A tag's finite value. XMP may write a rational as 3/2."""
    try:
        top, _, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        result = float(top) / float(bottom or 1)  # type: ignore[arg-type]
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return result if math.isfinite(result) else None


def lens_of(
    tags: Tags, size: tuple[int, int], thermal: bool, settings: FootprintSettings
) -> Lens | None:
    width, height = size
    if not (settings.focal_mm or settings.sensor_width_mm) and (lens := _calibrated(tags, size)):
        return lens
    focal = _focal_in_long_sides(tags, max(size) / min(size), thermal, settings)
    return Lens(width, height, focal * max(size), width / 2, height / 2) if focal else None


def _positive(tags: Tags, name: str) -> float | None:
    value = number(tags.get(name))
    return value if value and value > 0 else None


def _calibrated(tags: Tags, size: tuple[int, int]) -> Lens | None:
    """DJI's factory calibration. It is in pixels of the full-size photo, which may be resized."""
    centre_x = _positive(tags, "calibratedopticalcenterx")
    focal = _positive(tags, "calibratedfocallength")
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


def _focal_in_long_sides(
    tags: Tags, aspect: float, thermal: bool, settings: FootprintSettings
) -> float | None:
    """Focal length over the picture's longer side, which resizing leaves alone."""
    focal_mm = settings.focal_mm or _positive(tags, "FocalLength")
    if settings.sensor_width_mm:
        return focal_mm / settings.sensor_width_mm if focal_mm else None
    zoom = max(_positive(tags, "DigitalZoomRatio") or 1, 1)
    sensor = (THERMAL_SENSOR_MM if thermal else SENSOR_MM).get(tags.get("Model", ""))
    if focal_mm and sensor:
        return zoom * focal_mm / min(sensor[0], sensor[1] * aspect)
    if equivalent := _positive(tags, "FocalLengthIn35mmFilm"):
        # Wider than 3:2 is a crop, most often of a 4:3 sensor.
        whole = aspect if aspect < 1.55 else 4 / 3
        long_side = _FULL_FRAME_DIAGONAL_MM * whole / math.hypot(whole, 1)
        tagged_mm = _positive(tags, "FocalLength")
        change = focal_mm / tagged_mm if focal_mm and tagged_mm else 1
        return zoom * change * equivalent / long_side
    density = _positive(tags, "FocalPlaneXResolution")
    native_px = max(_positive(tags, name) or 0 for name in ("ExifImageWidth", "ExifImageHeight"))
    if focal_mm and density:
        unit_mm = _FOCAL_PLANE_UNIT_MM.get(tags.get("FocalPlaneResolutionUnit", 2), 0)
        sensor_mm = native_px / density * unit_mm
        # Editors rewrite the width and leave the density, which shrinks the sensor.
        if _PLAUSIBLE_SENSOR_MM[0] <= sensor_mm <= _PLAUSIBLE_SENSOR_MM[1]:
            return zoom * focal_mm / sensor_mm
    return None
