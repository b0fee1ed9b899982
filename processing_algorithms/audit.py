from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterVectorLayer

from .base import Algorithm, Values
from .sources import vector_source


class Audit(Algorithm):
    command = "audit"
    title = "Draw an audit"
    section = "Results"
    advice = (
        "Go through the images on the Audit page of the review dock, which can also draw the audit "
        "itself. Then write a report, or run Estimate the population. Teaching leaves these images "
        "out."
    )
    layers = ("audit", "detections")
    figures: ClassVar = {"images": "Images drawn"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Detections"),
            "From Count animals, Search for animals or Detect animals.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [vector_source(self, values, "SURVEY", context)]
