"""A simulated flight of overlapping photos over 2,000 animals, as a survey and its true boxes.

The photos are blank. Herds lie still, or move as the real goats did at some time. An animal that
leaves the surveyed field comes back on its other side, so it always holds them all.
"""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from common import data

from skyfauna import api
from skyfauna.events import SILENT
from skyfauna.geometry import flatten, travel
from skyfauna.settings import FootprintSettings
from skyfauna.simulate.tags import save_photo
from skyfauna.survey.survey import Survey

LINES, PHOTOS, LINE_M, STEP_M, INTERVAL_S, TURN_S = 14, 26, 40, 20, 2.5, 10
SIZE_PX, GSD_M, ANIMAL_PX, GPS_ERROR_M, HERDS = np.array([1200, 800]), 0.05, 22, 0.5, 125
ANIMALS = 16 * HERDS


def shots() -> pd.DataFrame:
    line, step = np.divmod(np.arange(LINES * PHOTOS), PHOTOS)
    north = STEP_M * np.where(line % 2, PHOTOS - 1 - step, step)
    seconds = INTERVAL_S * (line * PHOTOS + step) + TURN_S * line
    return pd.DataFrame({"place": LINE_M * line + 1j * north, "seconds": seconds})


def flown(folder: Path) -> Survey:
    """With no detections. A 3:2 photo at 36 mm is as wide as the camera is high."""
    rng, images = np.random.default_rng(0), []
    tags = {"RelativeAltitude": SIZE_PX[0] * GSD_M, "GimbalYawDegree": 0, "GimbalPitchDegree": -90}
    for n, place, seconds in [] if folder.exists() else shots().itertuples():
        rgb = np.zeros((*SIZE_PX[::-1], 3), np.uint8)
        rgb[:64, :64] = rng.integers(255, size=(64, 64, 3))
        lonlat = travel(9, 47, rng.normal((place.real, place.imag), GPS_ERROR_M))
        time = datetime(2026, 6, 1, 9) + timedelta(seconds=seconds)
        save_photo(folder / f"{n:04}.jpg", rgb, time, tuple(lonlat), 36, tags)
        images.append({"id": n, "file_name": f"{n:04}.jpg"})
    if images:
        box = {"image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}
        content = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "a"}]}
        (folder / "none.json").write_text(json.dumps(content))
        placement = FootprintSettings(align=False)
        api.import_labels(
            folder / "none.json", folder / "s.gpkg", placement=placement, reporter=SILENT
        )
    return api.open_survey(folder / "s.gpkg")


def flight_over(survey: Survey, walking: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Each sighting's image, pixel box and `animal`."""
    rows, plan = pd.read_csv(data("tracks", "goats.csv")), shots()
    rows[["x", "y"]] = flatten(rows[["lon", "lat"]].to_numpy())
    wide = rows.pivot(index="second", columns="animal").interpolate(limit_direction="both")
    tracks, lasts = wide["x"].to_numpy() + 1j * wide["y"].to_numpy(), int(plan["seconds"].max()) + 1
    field = np.array([LINE_M * (LINES - 1), STEP_M * (PHOTOS - 1)]) + GSD_M * SIZE_PX
    corner, herds, parts = -GSD_M * SIZE_PX / 2, [], []
    for _ in range(HERDS):
        herd = tracks[rng.integers(len(tracks) - lasts) :][:lasts]
        herd = (herd if walking else herd[[0] * lasts]) - herd[0].mean()
        herds.append(rng.random(2) * field @ (1, 1j) + herd * np.exp(2j * np.pi * rng.random()))
    places = np.hstack(herds)
    places = places.real % field[0] + 1j * (places.imag % field[1]) + corner @ (1, 1j)
    for image, (_, place, seconds) in zip(
        sorted(survey.coverage["image"]), plan.itertuples(), strict=True
    ):
        at = (places[int(seconds)] - place) / GSD_M
        xy = np.column_stack([at.real, -at.imag]) + SIZE_PX / 2
        (seen,) = ((xy >= 0) & (xy < SIZE_PX)).all(1).nonzero()
        boxes = np.hstack([xy[seen] - ANIMAL_PX / 2, xy[seen] + ANIMAL_PX / 2]).round(2)
        parts.append(
            pd.DataFrame(boxes, columns=["x0", "y0", "x1", "y1"]).assign(image=image, animal=seen)
        )
    return pd.concat(parts, ignore_index=True)
