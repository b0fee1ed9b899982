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
        "The review workspace begins a check by itself. Use this to share one among several "
        "people, to keep it to a study area, or to draw an audit of a fixed size. Afterwards "
        "write a report, or run Estimate the population."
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
