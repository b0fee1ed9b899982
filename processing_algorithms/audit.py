from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterVectorLayer

from .base import Algorithm, Values
from .sources import vector_source


class Audit(Algorithm):
    command = "audit"
    title = "Draw an audit"
    section = "Results"
    instructions = (
        "Most surveys do not need this: Review starts a check by itself. Use it to share a check "
        "among several people, to limit it to a study area, or to audit a fixed number of "
        "images.\n\n"
        "Then open the output in Review."
    )
    layers = ("audit", "detections")
    figures: ClassVar = {"images": "Images drawn"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Detections"),
            "The detections layer from Count animals, Search for animals or Detect animals.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [vector_source(self, values, "SURVEY", context)]
