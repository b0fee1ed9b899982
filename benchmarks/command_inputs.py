"""Write the simulated inputs that commands.py times: `command_inputs.py FOLDER small|large`.

The flight's photos have 20 MP and a drone's tags, but are plain grey, so that 2,000 of them take
little time and disk. The boxes are the sightings of simulated herds, with a detector's errors.
"""

import json
import shutil
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import PIL.Image

from skyfauna import api
from skyfauna.geometry import Array, travel
from skyfauna.imagery.photo import as_jpeg
from skyfauna.settings import DetectSettings, FootprintSettings, LinkSettings
from skyfauna.simulate.pictures import animal, paint, pasture
from skyfauna.simulate.tags import drone_tags

# Flight lines, photos per line, boxes, rows of the table of plots, and years of past counts.
SIZES = {"small": (2, 2, 100, 3, 5), "large": (40, 50, 100_000, 10_000, 100)}
PHOTO_PX = np.array([5472, 3648])
HEIGHT_M = 100  # with a lens of 36 mm, a photo is as wide as the drone is high
GSD_M = HEIGHT_M / PHOTO_PX[0]
SPACING_M = np.array([70, 27])  # between lines and between photos: 30% and 60% overlap
ANIMAL_PX, HERD, HERD_SD_M = 100, 20, 15
ERROR_SD_M = 0.3  # of a sighting's place
START, ORIGIN = datetime(2025, 10, 2, 9), (9.0, 48.0)


def write_photos(folder: Path, lines: int, per_line: int) -> Array:
    """Returns each photo's centre, in metres east and north."""
    line, step = np.divmod(np.arange(lines * per_line), per_line)
    centres = np.column_stack([line, np.where(line % 2, per_line - 1 - step, step)]) * SPACING_M
    grey = as_jpeg(np.full(PHOTO_PX[::-1], 128, np.uint8))
    pose = {"RelativeAltitude": HEIGHT_M, "GimbalYawDegree": 0, "GimbalPitchDegree": -90}
    folder.mkdir(parents=True)
    for n, lonlat in enumerate(travel(*ORIGIN, centres)):
        exif, xmp = drone_tags(START + timedelta(seconds=3 * n), tuple(lonlat), 36, pose)
        tags = exif.tobytes(), b"http://ns.adobe.com/xap/1.0/\0" + xmp
        segments = b"".join(b"\xff\xe1" + (len(one) + 2).to_bytes(2) + one for one in tags)
        # Decoders ignore the number after the last pixel. It gives each photo its own hash.
        (folder / f"{n:04}.jpg").write_bytes(
            grey[:2] + segments + grey[2:-2] + b"%d" % n + grey[-2:]
        )
    return centres


def sightings(centres: Array, boxes: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """COCO annotations. Herds are added until there are enough."""
    found: list[dict[str, Any]] = []
    while len(found) < boxes:
        herd = rng.normal(rng.uniform(0, centres.max(0)), HERD_SD_M, (HERD, 2))
        near = np.flatnonzero(np.abs(centres - herd[0]).max(1) < 2 * HEIGHT_M)
        offsets = rng.normal(herd[:, None] - centres[near], ERROR_SD_M)
        corners = offsets * (1, -1) / GSD_M + (PHOTO_PX - ANIMAL_PX) / 2
        seen = ((corners >= 0) & (corners <= PHOTO_PX - ANIMAL_PX)).all(2)
        for photo, (x, y) in zip(near[seen.nonzero()[1]], corners[seen].round(1), strict=True):
            box = [x, y, ANIMAL_PX, ANIMAL_PX]
            found.append({"image_id": int(photo), "category_id": 1, "bbox": box})
    return found[:boxes]


def write_flight(folder: Path, lines: int, per_line: int, boxes: int) -> None:
    rng = np.random.default_rng(0)
    centres = write_photos(folder / "photos", lines, per_line)
    true = sightings(centres, boxes, rng)
    scored = [one | {"score": round(rng.uniform(0.5, 1), 3)} for one in true]
    coco = {
        "images": [{"id": n, "file_name": f"photos/{n:04}.jpg"} for n in range(len(centres))],
        "categories": [{"id": 1, "name": "cattle"}],
    }
    (folder / "labels.json").write_text(json.dumps(coco | {"annotations": true}))
    (folder / "scored.json").write_text(json.dumps(coco | {"annotations": scored}))
    (folder / "results.json").write_text(json.dumps(scored))
    placed = folder / "footprints.gpkg"
    api.footprints([folder / "photos"], placed, FootprintSettings(align=False))
    found = api.import_labels(folder / "scored.json", folder / "detections.gpkg", placed)
    api.link(found.survey, folder / "survey.gpkg", linking=LinkSettings(appearance=False))
    shutil.copyfile(folder / "survey.gpkg", folder / "copy.gpkg")


def write_tables(folder: Path, plots: int, years: int) -> None:
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(plots), round(plots**0.5))
    counts = {"plot": [f"P{n}" for n in range(plots)], "count": rng.poisson(5, plots) + 1}
    table = pd.DataFrame(counts | {"x": 100 * x, "y": 100 * y, "area_ha": 1})
    table.to_csv(folder / "plots.csv", index=False)
    past = {"date": [f"{2025 - n}-10-02" for n in range(years)], "total": rng.poisson(900, years)}
    pd.DataFrame(past).to_csv(folder / "past.csv", index=False)


def write_pictures(folder: Path) -> None:
    """For the commands that run a network: four small photos of cattle, and a small catalogue."""
    api.simulate(folder / "simulated")
    (folder / "four").mkdir()
    for photo in sorted((folder / "simulated" / "photos").iterdir())[:4]:
        shutil.copy(photo, folder / "four")
    api.detect(
        [folder / "four"], folder / "four.gpkg", DetectSettings(find=("cattle",), model="spotter")
    )
    rng = np.random.default_rng(0)
    for who in range(3):
        coat = animal(rng)
        for name in (f"gallery/{who}/a.jpg", f"gallery/{who}/b.jpg", f"queries/{who}.jpg"):
            rgb = pasture(rng, (128, 128), 0.02)
            paint(rgb, coat, (64, 64), 115, rng.uniform(0, 2 * np.pi))
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(rgb).save(folder / name)
    rows = [f"{who}.jpg,queries/{who}.jpg,{who},yes" for who in range(3)]
    (folder / "matches.csv").write_text("\n".join(["query,picture,individual,confirmed", *rows]))


if __name__ == "__main__":
    folder, size = Path(sys.argv[1]), sys.argv[2]
    write_flight(folder, *SIZES[size][:3])
    write_tables(folder, *SIZES[size][3:])
    if size == "small":
        write_pictures(folder)
