from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterVectorLayer,
)

from .base import Algorithm, Values
from .sources import vector_source


class Merge(Algorithm):
    command = "merge"
    title = "Merge reviewers' copies"
    section = "Results"
    advice = (
        "Give each reviewer a copy of the GeoPackage, and merge the copies when they come back. "
        "Where people differ, the detection stays unreviewed and is listed in the layer conflicts. "
        "Decide those in Review, and hand out the merged file for any further work."
    )
    layers = ("detections",)
    figures: ClassVar = {"conflicts": "Conflicts to decide"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Detections"),
            "Of the survey that was handed out.",
        )
        copies = QgsProcessingParameterMultipleLayers(
            "COPIES", "Reviewers' copies", QgsProcessing.SourceType.TypeFile
        )
        self.add(copies, "The GeoPackages that came back. They need not lie beside the imagery.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        copies = self.parameterAsFileList(values, "COPIES", context)
        return [], [vector_source(self, values, "SURVEY", context), *copies]
