"""A camera's height above the ground, keeping take-off, sea level and ellipsoid apart."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skyfauna.errors import ImageError
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.terrain import Terrain
from skyfauna.settings import FootprintSettings

# These are guesses. Errors are standard deviations.
_ALTITUDES_M = (-500, 10_000)  # the lowest and highest that are possible
_LOWEST_M = 1.0  # above the ground. A lower photo was not taken in flight
_MEASURED_SHARE = 0.03  # the error of a stated or measured height, as a share of it
_TAKEOFF_SHARE = 0.1  # the same above take-off, which is seldom level with the surveyed ground
_PLAIN_ALTITUDE_M = 8.0  # the error of an altitude from a barometer, or from GPS without RTK
_LASER_NEIGHBOURS = 2  # photos on each side, for a median that ignores a beam that hit a tree
_LASER_SLANT_DEG = -30  # the flattest pitch at which a laser range is used
_LASER_DOWN_DEG = -80  # the same, with an elevation model
SOURCES = {
    "setting": "--height",
    "log": "the flight log",
    "laser": "the laser range in the tags",
    "take-off": "the height above take-off",
    "take-off elevation": "the height above take-off and the two elevations",
    "altitude": "the altitude and the ground's elevation",
    "images": "the overlap of the photos",
}
"""Each `height_from` in words."""


class Height(NamedTuple):
    metres: float
    error_m: float
    source: str


def height_of(shot: Shot, settings: FootprintSettings, terrain: Terrain | None) -> Height:
    """The height from the best source. Raises ImageError if there is none: it never guesses."""
    ground_m = settings.ground_elevation
    if terrain:
        ground_m = float(terrain.elevation_m(np.array([shot.lon, shot.lat])))
        if np.isnan(ground_m):
            raise ImageError(
                shot.image, "it lies outside the elevation model, or over a hole in it"
            )
    height = _best(shot, settings, ground_m)
    if not _LOWEST_M <= height.metres <= _ALTITUDES_M[1]:
        raise ImageError(
            shot.image,
            f"its height above the ground comes to {height.metres:,.1f} m (from {height.source}). "
            "If it was taken in flight, give --height, or --takeoff-elevation and the ground's",
        )
    return height


def tagged_height(
    shot: Shot, settings: FootprintSettings, terrain: Terrain | None
) -> Height | None:
    """The height by the photo's own tags, ignoring any log and --height."""
    tags = replace(
        shot.as_tagged or shot, lon=shot.lon, lat=shot.lat, laser_height_m=shot.laser_height_m
    )
    with suppress(ImageError):
        return height_of(tags, replace(settings, height=None), terrain)
    return None


def measure_by_laser(shots: Sequence[Shot], over_terrain: bool) -> None:
    """Fill `laser_height_m`, the height above the ground in the middle of the picture."""
    flights = defaultdict(list)
    for shot in shots:
        pitch = shot.gimbal_pitch or 0
        steep = pitch < (_LASER_DOWN_DEG if over_terrain else _LASER_SLANT_DEG)
        if steep and shot.laser_range_m and shot.laser_range_m > _LOWEST_M:
            drop_m = shot.laser_range_m * np.sin(np.radians(-pitch))
            flights[shot.occasion, shot.camera].append((shot, drop_m - (shot.above_takeoff_m or 0)))
    for flight in flights.values():
        for n, (shot, _) in enumerate(flight):
            around = flight[max(n - _LASER_NEIGHBOURS, 0) : n + _LASER_NEIGHBOURS + 1]
            below_takeoff_m = float(np.median([metres for _, metres in around]))
            shot.laser_height_m = (shot.above_takeoff_m or 0) + below_takeoff_m


def _best(shot: Shot, settings: FootprintSettings, ground_m: float | None) -> Height:
    for metres, source in ((settings.height, "setting"), (shot.above_ground_m, "log")):
        if metres is not None:
            return Height(metres, _MEASURED_SHARE * metres, source)
    climbed = shot.above_takeoff_m
    if climbed is not None and ground_m is not None and settings.takeoff_elevation is not None:
        metres = settings.takeoff_elevation + climbed - ground_m
        return Height(metres, _MEASURED_SHARE * metres, "take-off elevation")
    if shot.laser_height_m is not None:
        return Height(shot.laser_height_m, _MEASURED_SHARE * shot.laser_height_m, "laser")
    if climbed is not None and ground_m is None:
        return Height(climbed, _TAKEOFF_SHARE * climbed, "take-off")
    if shot.altitude_m is None or shot.altitude_m == climbed:
        advice = "--height or a flight log" if climbed is None else "--takeoff-elevation"
        known = "no height" if climbed is None else "only a height above take-off"
        raise ImageError(shot.image, f"it has {known}. Give {advice}")
    if not _ALTITUDES_M[0] <= shot.altitude_m <= _ALTITUDES_M[1]:
        advice = "--height" if climbed is None else "--takeoff-elevation"
        cause = f"its altitude of {shot.altitude_m:,.0f} m is impossible. Give {advice}"
        raise ImageError(shot.image, cause)
    if ground_m is None:
        raise ImageError(
            shot.image,
            "it has an altitude but no height above the ground. Give --height, --ground-elevation "
            "or --dem",
        )
    metres = shot.altitude_m + _datum_shift_m(shot, settings) - ground_m
    return Height(metres, min(4 * shot.gps_error_m + 0.5, _PLAIN_ALTITUDE_M), "altitude")


def _datum_shift_m(shot: Shot, settings: FootprintSettings) -> float:
    datum = shot.altitude_datum if settings.altitude_datum == "auto" else settings.altitude_datum
    if datum == settings.ground_datum:
        return 0.0
    if settings.geoid_height is None:
        raise ImageError(
            shot.image,
            f"its altitude is measured from {datum} and the ground's from {settings.ground_datum}, "
            "which differ by up to 100 m. Give --geoid-height, --ground-datum or "
            "--takeoff-elevation",
        )
    return -settings.geoid_height if datum == "ellipsoid" else settings.geoid_height
