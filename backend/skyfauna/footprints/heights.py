"""A camera's height above the ground, keeping take-off, sea level and ellipsoid apart."""

from typing import NamedTuple

import numpy as np

from skyfauna.errors import ImageError
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.terrain import Terrain
from skyfauna.settings import FootprintSettings

_ALTITUDES_M = (-500, 10_000)
_LOWEST_M = 1.0
# One standard deviation. Take-off is seldom level with the ground that is surveyed, and an
# altitude without RTK comes from a barometer or from plain GPS.
_MEASURED_SHARE, _TAKEOFF_SHARE, _PLAIN_ALTITUDE_M = 0.03, 0.1, 8.0


class Height(NamedTuple):
    metres: float
    error_m: float
    source: str


def height_of(shot: Shot, settings: FootprintSettings, terrain: Terrain | None) -> Height:
    """Raises ImageError rather than guess."""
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


def _best(shot: Shot, settings: FootprintSettings, ground_m: float | None) -> Height:
    for metres, source in ((settings.height, "setting"), (shot.above_ground_m, "log")):
        if metres is not None:
            return Height(metres, _MEASURED_SHARE * metres, source)
    climbed = shot.above_takeoff_m
    if climbed is not None and ground_m is None:
        return Height(climbed, _TAKEOFF_SHARE * climbed, "take-off")
    if climbed is not None and ground_m is not None and settings.takeoff_elevation is not None:
        metres = settings.takeoff_elevation + climbed - ground_m
        return Height(metres, _MEASURED_SHARE * metres, "take-off elevation")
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
