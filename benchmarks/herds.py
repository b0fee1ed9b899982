"""A simulated camera over moving animals: sightings and footprints, with no pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.geometry import Array

_CRS, _ORIGIN_M, _START = "EPSG:32632", 500_000 + 5_200_000j, pd.Timestamp(2026, 6, 1, 9)
_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2

Herd = Callable[[float], Array]
"""Each animal's place at a time, as metres east plus i times metres north of the site's middle."""


@dataclass(frozen=True)
class Plan:
    """Lines run north and south. Errors are one standard deviation, an axis."""

    lines: int = 5
    length_m: float = 300
    spacing_m: float = 30
    speed_m_s: float = 8
    turn_s: float = 10
    interval_s: float = 2
    across_m: float = 60
    along_m: float = 45
    photo_error_m: float = 1.5
    yaw_error_deg: float = 0
    box_error_m: float = 0.15
    missed: float = 0.1
    false_a_photo: float = 0


def fly(
    herd: Herd, plan: Plan, label: str, rng: np.random.Generator
) -> tuple[GeoDataFrame, GeoDataFrame]:
    """Sightings, whose field `animal` is the truth and -1 for a false one, and footprints."""
    photos: list[dict[str, object]] = []
    names, animals, places = [], [], []
    half = plan.across_m / 2, plan.along_m / 2
    frame = plan.across_m * _CORNERS.real + 1j * plan.along_m * _CORNERS.imag
    for line in range(plan.lines):
        for flown_m in np.arange(0, plan.length_m + 1e-6, plan.speed_m_s * plan.interval_s):
            seconds = (line * plan.length_m + flown_m) / plan.speed_m_s + line * plan.turn_s
            north = (flown_m - plan.length_m / 2) * (-1) ** line
            centre = (line - (plan.lines - 1) / 2) * plan.spacing_m + 1j * north
            offsets = herd(seconds) - centre
            seen = np.flatnonzero((abs(offsets.real) < half[0]) & (abs(offsets.imag) < half[1]))
            seen = seen[rng.random(len(seen)) >= plan.missed]
            false = rng.uniform(-1, 1, (rng.poisson(plan.false_a_photo), 2)) * half @ (1, 1j)
            offsets = np.concatenate(
                [offsets[seen] + _noise(rng, len(seen)) * plan.box_error_m, false]
            )
            told = _ORIGIN_M + centre + _noise(rng, 1) * plan.photo_error_m
            turn = np.exp(1j * np.radians(rng.normal(0, plan.yaw_error_deg)))
            outline = told + turn * frame
            photos.append({
                "image": f"{len(photos):06}.jpg",
                "time": _START + pd.Timedelta(milliseconds=round(1000 * seconds)),
                "line": line + 1,
                "error_m": plan.photo_error_m,
                "geometry": shapely.polygons(np.column_stack([outline.real, outline.imag])),
            })  # fmt: skip
            order = rng.permutation(len(offsets))
            names += [photos[-1]["image"]] * len(order)
            animals.append(np.concatenate([seen, np.full(len(false), -1)])[order])
            places.append((told + turn * offsets)[order])
    xy_m = np.concatenate(places)
    sightings = {"image": names, "label": label, "animal": np.concatenate(animals)}
    points = shapely.points(xy_m.real, xy_m.imag)
    return GeoDataFrame(sightings, geometry=points, crs=_CRS), GeoDataFrame(photos, crs=_CRS)


def _noise(rng: np.random.Generator, count: int) -> Array:
    return rng.normal(size=(count, 2)) @ (1, 1j)
