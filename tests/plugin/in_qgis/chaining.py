"""The algorithms that no Processing model holds, each on another's output."""

import csv
import sys
from pathlib import Path

from qgis.core import QgsProcessingFeatureSourceDefinition, QgsProject
from session import report, run

demo, folder = sys.argv[1:]
survey, truth = f"{demo}/survey.gpkg|layername=", f"{demo}/truth.json"
estimated, _ = run(
    "estimate",
    COUNTS=survey + "individuals",
    AVAILABILITY=0.5,
    AVAILABILITY_SE=0.05,
    OUTPUT=f"{folder}/e.json",
    DENSITY=f"{folder}/d.gpkg",
)
audited, _ = run("audit", SURVEY=survey + "detections", SIZE=6, OUTPUT=f"{folder}/a.gpkg")
scored, _ = run("evaluate", DETECTIONS=survey + "detections", LABELS=truth)
exported, _ = run(
    "export", DETECTIONS=survey + "detections", FORMAT="geojson", OUTPUT=f"{folder}/x.csv"
)
_, layers = run(
    "import_labels", LABELS=truth, FOOTPRINTS=survey + "footprints", OUTPUT=f"{folder}/i.gpkg"
)
rows = QgsProject.instance().addMapLayer(layers["detections"])
rows.selectByIds([1, 2])
Path(folder, "known").mkdir()
chosen = QgsProcessingFeatureSourceDefinition(rows.id(), True)
matched, _ = run("identify", GALLERY=f"{folder}/known", DETECTIONS=chosen, OUTPUT=f"{folder}/m.csv")
table = list(csv.DictReader(Path(matched["OUTPUT"]).read_text("utf-8-sig").splitlines()))
with Path(matched["OUTPUT"]).open("w", newline="") as file:
    csv.writer(file).writerows([table[0], *({**row, "confirmed": "new"}.values() for row in table)])
report(
    estimated=estimated,
    audited=audited["IMAGES"],
    precision=scored["PRECISION"],
    exported=exported["ROWS"],
    new=matched["NEW"],
    sheet=matched["SHEET"],
    added=run("catalogue", MATCHES=matched["OUTPUT"], GALLERY=f"{folder}/known")[0]["ADDED"],
    diagnosis=run("diagnose")[0]["DIAGNOSIS"],
)
