"""Teach from a COCO file, and detect with the result."""

import sys

from session import report, run

demo, folder = sys.argv[1:]
taught, _ = run(
    "teach", LABELS=f"{demo}/truth.json", METHOD="probe", SECONDS=10, OUTPUT=f"{folder}/model"
)
found, _ = run(
    "detect", INPUT=f"{demo}/orthomosaic.tif", MODEL=taught["OUTPUT"], OUTPUT=f"{folder}/a.gpkg"
)
report(found=found["DETECTIONS_COUNT"])
