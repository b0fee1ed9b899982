"""The workspace on 100,000 simulated detections, and cancelling. It starts QGIS itself."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import machine

from skyfauna import api

ROOT = Path(__file__).parents[1]
PHOTOS, EACH, SIZE_PX, ANIMAL_PX = 40, 2500, (5472, 3648), 40  # photos of 20 megapixels


def large_survey(folder: Path) -> Path:
    """Its photos are one picture, tiled from a simulated photo, and its boxes lie at random."""
    tile, rng = cv2.imread(str(min((folder / "photos").iterdir()))), np.random.default_rng(0)
    spare = np.subtract(SIZE_PX[::-1], tile.shape[:2])
    whole = cv2.copyMakeBorder(tile, 0, spare[0], 0, spare[1], cv2.BORDER_WRAP)
    cv2.imwrite(str(folder / "large.jpg"), whole)
    images, boxes = [], []
    for n in range(PHOTOS):
        (folder / f"{n}.jpg").hardlink_to(folder / "large.jpg")
        images.append({"id": n, "file_name": f"{n}.jpg"})
        for x, y in rng.uniform(0, np.subtract(SIZE_PX, ANIMAL_PX), (EACH, 2)).round():
            box = {"bbox": [x, y, ANIMAL_PX, ANIMAL_PX], "score": rng.uniform(0.5, 1)}
            boxes.append(box | {"image_id": n, "category_id": 1})
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cattle"}]}
    (folder / "boxes.json").write_text(json.dumps(labels))
    return api.import_labels(folder / "boxes.json", folder / "survey.gpkg").output


if __name__ == "__main__":
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as name:
        api.simulate(folder := Path(name))
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
        for script, *arguments in (
            ("timing.py", large_survey(folder)),
            ("cancelling.py", folder / "orthomosaic.tif", folder / "cancelled.gpkg"),
        ):
            qgis = [ROOT / "run", "qgis-python", ROOT / "tests/plugin/in_qgis" / script, *arguments]
            subprocess.run([*screen, *qgis], env=os.environ | {"QT_QPA_PLATFORM": "xcb"})
        sys.exit(subprocess.run(["/usr/bin/pgrep", "-f", name]).returncode != 1)
