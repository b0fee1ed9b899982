"""A hand count drawn in QGIS, into a survey and then a trend."""

import sys

from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsRasterLayer, QgsVectorLayer
from session import report, run

folder, project = sys.argv[1], QgsProject.instance()
beach = project.addMapLayer(QgsRasterLayer(f"{folder}/beach.tif", "beach"))
count = project.addMapLayer(
    QgsVectorLayer("Point?crs=EPSG:32632&field=label:string", "n", "memory")
)
for east in (7, 12, 20):
    feature = QgsFeature(count.fields())
    feature["label"] = "pup"
    feature.setGeometry(QgsGeometry.fromWkt(f"POINT({500_000 + east} 5199995)"))
    count.dataProvider().addFeature(feature)
_, layers = run(
    "import_labels",
    LAYER=count,
    IMAGERY=beach,
    REVIEWER="Observer 1",
    DATE="2024-01-14",
    OUTPUT=f"{folder}/count.gpkg",
)
survey = project.addMapLayer(layers["detections"])
typed = f"file://{folder}/past.csv?delimiter=;&geomType=none"
past = project.addMapLayer(QgsVectorLayer(typed, "past", "delimitedtext"))
report(**run("trend", COUNTS=[past, survey.id()], OUTPUT=f"{folder}/trend.csv")[0])
