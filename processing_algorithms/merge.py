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
    instructions = (
        "Give each reviewer a copy of the GeoPackage, and merge the copies when they come back. "
        "Where reviewers disagree, the detection stays unreviewed and is listed in the conflicts "
        "layer. Decide those in Review. For any further work, hand out the merged file."
    )
    layers = ("detections",)
    figures: ClassVar = {"conflicts": "Conflicts to decide"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Detections"),
            "The detections layer of the survey that you handed out.",
        )
        copies = QgsProcessingParameterMultipleLayers(
            "COPIES", "Reviewers' copies", QgsProcessing.SourceType.TypeFile
        )
        self.add(copies, "The GeoPackages that the reviewers sent back. They can be in any folder.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        copies = self.parameterAsFileList(values, "COPIES", context)
        return [], [vector_source(self, values, "SURVEY", context), *copies]
