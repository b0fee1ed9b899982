"""The base of the algorithms that take labels: a file, a folder, or a layer."""

from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
)

from .base import Algorithm, Values
from .options import folder_parameter
from .sources import is_blank, vector_source

_FILES = "Labels (*.json *.csv *.pnt *.xml *.yaml *.yml *.names *.gpkg *.geojson *.shp)"


class LabelsAlgorithm(Algorithm):
    folder_help = "A folder of YOLO, VOC or LabelMe labels."

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFile(
                "LABELS", "File of labels", optional=True, fileFilter=_FILES
            ),
            "COCO, CSV, DotDotGoose or CVAT labels, or a GeoPackage.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("LAYER", "Or a layer", optional=True),
            "A layer with a point or polygon on each animal, and its species or class in a field "
            "named label.",
        )
        self.add(
            folder_parameter("FOLDER", "Or a folder", optional=True),
            self.folder_help,
        )

    def labels(
        self, values: Values, context: QgsProcessingContext, several: bool = False
    ) -> list[str]:
        given = [self.parameterAsFile(values, name, context) for name in ("LABELS", "FOLDER")]
        given = [*filter(None, given)]
        if not is_blank(values.get("LAYER")):
            given.append(vector_source(self, values, "LAYER", context))
        if not given or (len(given) > 1 and not several):
            raise QgsProcessingException("Choose one file, layer or folder of labels.")
        return given
