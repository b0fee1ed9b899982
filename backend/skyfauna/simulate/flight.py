"""A small simulated drone survey of a walking herd: four lines of photos, and an orthomosaic."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from pyproj import Transformer

from skyfauna.events import Reporter, track
from skyfauna.files import gdal_path
from skyfauna.geometry import Array
from skyfauna.settings import SimulateSettings
from skyfauna.simulate.pictures import Sprite, animal, paint, pasture
from skyfauna.simulate.tags import save_photo

SPECIES = "cattle"
PHOTOS, ORTHOMOSAIC, TRUTH = "photos", "orthomosaic.tif", "truth.json"

# The field lies on the zone's central meridian, where grid north is true north.
_CRS, _TOP_LEFT = "EPSG:32631", np.array([500_000, 5_200_000])
# The rest are made up, to give a survey that is quick to run and looks like a small drone's.
_FIELD_M = np.array([52, 52])
_GSD_M = 0.025  # metres per pixel
_PHOTO_PX = np.array([640, 480])
_FOCAL_35MM = 50  # the 35 mm equivalent focal length, in mm
_LINES = 4
_LINE_SPACING_M = 11
_PHOTOS_PER_LINE = 8
_PHOTO_SPACING_M = 5
_INTERVAL_S = 2  # between photos
_TURN_S = 6  # between lines
_START = datetime(2026, 6, 1, 9, 30)
_GPS_ERROR_M = 0.7  # a standard deviation
_YAW_ERROR_DEG = 2.0  # a standard deviation
_WALK_M_S = 0.1  # the herd's speed
_LEAST_APART_M = 3.4  # between two animals' centres, at the start
_SHADOW_M = 0.2 + 0.15j  # east, plus i times south, from an animal to its shadow


@dataclass(frozen=True)
class _Animal:
    """Places are complex: metres east, plus i times metres south, of the field's corner."""

    sprite: Sprite
    length_m: float
    start: complex
    velocity: complex


def simulate(folder: Path, settings: SimulateSettings, reporter: Reporter) -> int:
    """Write the photos, the mosaic and truth.json (COCO). Returns how many animals were seen."""
    rng = np.random.default_rng(settings.seed)
    ground = pasture(rng, tuple((_FIELD_M[::-1] / _GSD_M).astype(int)), _GSD_M)
    herd = _herd(rng, settings.animals)
    to_lonlat = Transformer.from_crs(_CRS, "EPSG:4326", always_xy=True)
    height_m = _GSD_M * _FOCAL_35MM * np.hypot(*_PHOTO_PX) / np.hypot(36, 24)
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    count = _LINES * _PHOTOS_PER_LINE
    for number in track(range(count), count, "Simulating photos", reporter):
        line, step = divmod(number, _PHOTOS_PER_LINE)
        along = step if line % 2 else _PHOTOS_PER_LINE - 1 - step
        place = complex(9.5 + line * _LINE_SPACING_M, 8.5 + along * _PHOTO_SPACING_M)
        yaw, seconds = 180 * (line % 2) + rng.normal(0, 1), number * _INTERVAL_S + line * _TURN_S
        picture, shown = _photograph(ground, herd, place, yaw, seconds, _PHOTO_PX)
        gps = np.add(_TOP_LEFT, (place.real, -place.imag)) + rng.normal(0, _GPS_ERROR_M, 2)
        tags = {
            "RelativeAltitude": f"{height_m:+.2f}",
            "GimbalYawDegree": f"{(yaw + rng.normal(0, _YAW_ERROR_DEG) + 180) % 360 - 180:+.1f}",
            "GimbalPitchDegree": "-90.0",
            "GimbalRollDegree": "+0.0",
        }
        name, time = f"{PHOTOS}/SIM_{number + 1:04}.JPG", _START + timedelta(seconds=seconds)
        save_photo(folder / name, picture, time, to_lonlat.transform(*gps), _FOCAL_35MM, tags)
        width, height = _PHOTO_PX.tolist()
        images.append({"id": number + 1, "file_name": name, "width": width, "height": height})
        boxes += [
            {"image_id": number + 1, "individual": who, "bbox": box} for who, box in shown.items()
        ]
    truth = {
        "info": {"description": "Simulated by Skyfauna"},
        "images": images,
        "categories": [{"id": 1, "name": SPECIES}],
        "annotations": [{"id": n, "category_id": 1, **box} for n, box in enumerate(boxes, 1)],
    }
    (folder / TRUTH).write_text(json.dumps(truth), encoding="utf-8")
    _save_mosaic(folder / ORTHOMOSAIC, ground, herd, seconds / 2)
    return len({box["individual"] for box in boxes})


def _herd(rng: np.random.Generator, size: int) -> list[_Animal]:
    drift = _WALK_M_S * np.exp(2j * np.pi * rng.random())
    centre = complex(*_FIELD_M / 2) - 40 * drift
    herd: list[_Animal] = []
    while len(herd) < size:
        start = centre + complex(*rng.uniform(-1, 1, 2)) * (5 + 1.7 * size**0.5)
        if all(abs(start - other.start) > _LEAST_APART_M for other in herd):
            velocity = drift * (1 + 0.15 * complex(*rng.normal(size=2)))
            herd.append(_Animal(animal(rng), rng.uniform(1.9, 2.4), start, velocity))
    return herd


def _photograph(
    ground: Array, herd: list[_Animal], place: complex, yaw_deg: float, seconds: float, size: Array
) -> tuple[Array, dict[int, list[int]]]:
    """The view straight down, and the COCO box of each animal that is at least half in it."""
    turn, middle = np.exp(1j * np.radians(yaw_deg)), complex(*size / 2)
    half = 0.5 + 0.5j  # OpenCV counts from a pixel's centre
    origin = place / _GSD_M + turn * (half - middle) - half
    matrix = np.array([[turn.real, -turn.imag, origin.real], [turn.imag, turn.real, origin.imag]])
    picture = cv2.warpAffine(
        ground, matrix, size.tolist(), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    )
    shadow, shown = _SHADOW_M / _GSD_M / turn, {}
    for number, one in enumerate(herd, 1):
        at = (one.start + seconds * one.velocity - place) / _GSD_M / turn + middle
        facing = float(np.angle(one.velocity / turn)) + 0.5 * np.sin(number + seconds / 20)
        box = paint(
            picture,
            one.sprite,
            (at.real, at.imag),
            one.length_m / _GSD_M,
            facing,
            (shadow.real, shadow.imag),
        )
        if box and 0 <= at.real <= size[0] and 0 <= at.imag <= size[1]:
            shown[number] = [int(v) for v in (box[0], box[1], box[2] - box[0], box[3] - box[1])]
    return picture, shown


def _save_mosaic(path: Path, ground: Array, herd: list[_Animal], seconds: float) -> None:
    size = np.array(ground.shape[1::-1])
    picture, _ = _photograph(ground, herd, complex(*_FIELD_M / 2), 0, seconds, size)
    transform = rasterio.Affine(_GSD_M, 0, _TOP_LEFT[0], 0, -_GSD_M, _TOP_LEFT[1])
    profile = {
        "crs": _CRS,
        "transform": transform,
        "dtype": "uint8",
        "compress": "jpeg",
        "quality": 92,
    }
    with (
        gdal_path(path) as name,
        rasterio.open(name, "w", "COG", *size.tolist(), 3, **profile) as mosaic,
    ):
        mosaic.write(np.moveaxis(picture, -1, 0))
        mosaic.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by Skyfauna")
