"""Teach from a COCO file, and detect with the result."""

import sys

from qgis.core import QgsApplication
from session import report, run

demo, folder = sys.argv[1:]
taught, _ = run(
    "teach", LABELS=f"{demo}/truth.json", METHOD="probe", SECONDS=10, OUTPUT=f"{folder}/model"
)
found, _ = run(
    "detect", INPUT=f"{demo}/orthomosaic.tif", MODEL=taught["OUTPUT"], OUTPUT=f"{folder}/a.gpkg"
)
# The dialog gives every default.
algorithm = QgsApplication.processingRegistry().algorithmById("skyfauna:train")
defaults = {one.name(): one.defaultValue() for one in algorithm.parameterDefinitions()}
asked = {"LABELS": f"{demo}/truth.json", "STEPS": 2, "BATCH": 2, "OUTPUT": f"{folder}/trained"}
run("train", **{**defaults, **asked})
report(found=found["DETECTIONS_COUNT"])
