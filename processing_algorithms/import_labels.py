from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
)

from .base import Algorithm, Values
from .sources import footprints_option


class ImportLabels(Algorithm):
    command = "import-labels"
    title = "Import labels"
    advice = "Boxes with no score are taken to be a person's, and are marked accepted."
    layers = ("detections",)

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFile(
                "LABELS", "Labels", fileFilter="Labels (*.json *.csv *.yaml *.yml *.names)"
            ),
            "A COCO file, a CSV of points or boxes, or the class names of a YOLO data set.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("FOOTPRINTS", "Footprints", optional=True),
            "Without them, the photos are placed from their tags.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return footprints_option(self, values, context), [
            self.parameterAsFile(values, "LABELS", context)
        ]
