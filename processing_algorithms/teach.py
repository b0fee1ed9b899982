from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterVectorLayer,
)

from .base import Algorithm, Values
from .sources import vector_source


class Teach(Algorithm):
    command = "teach"
    title = "Teach a species"
    advice = (
        "First review some detections: sort the table by review_order, and set a few dozen to "
        "accepted or rejected. Draw any animals that were missed. Tick complete in the coverage "
        "layer for images in which every animal is marked.\n\n"
        "Then run Count animals or Detect animals again, into the same output, with the new folder "
        "as its model. Your verdicts carry over."
    )
    figures: ClassVar = {"ap": "Average precision on held-out labels", "threshold": "Threshold"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("LABELS", "Reviewed detections, or a COCO file"),
            "Boxes or points, of one class or several.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
            "A few MB, which a colleague can use as it is.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [vector_source(self, values, "LABELS", context)]
