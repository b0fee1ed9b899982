"""Detect in an XYZ layer, which QGIS reads and GDAL does not, within an area held in memory."""

import sys

from qgis.core import QgsFeature, QgsGeometry, QgsRasterLayer, QgsVectorLayer
from session import report, run

tiles, area_wkt, output = sys.argv[1:]
service = QgsRasterLayer(
    f"type=xyz&url={tiles}/{{z}}/{{x}}/{{y}}.png&zmin=22&zmax=22", "tiles", "wms"
)
area, polygon = QgsVectorLayer("Polygon?crs=EPSG:3857", "area", "memory"), QgsFeature()
polygon.setGeometry(QgsGeometry.fromWkt(area_wkt))
area.dataProvider().addFeature(polygon)
area.updateExtents()
_, layers = run("detect", INPUT=service, AREA=area, GSD=0.025, FIND="cattle", OUTPUT=output)
report(
    found=[list(row.geometry().centroid().asPoint()) for row in layers["detections"].getFeatures()]
)
