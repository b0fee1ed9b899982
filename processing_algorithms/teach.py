from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFolderDestination,
)

from .base import Algorithm, Values
from .sources import vector_source


class Teach(Algorithm):
    command = "teach"
    title = "Teach a species"
    section = "Models"
    advice = (
        "First review a few dozen detections in the review workspace, whose Learn button runs "
        "this. Add any animals that were missed, and mark images complete.\n\n"
        "Then run Count animals or Detect animals again, into the same output, with the new folder "
        "as its model. Your verdicts carry over."
    )
    figures: ClassVar = {"ap": "Average precision on held-out labels", "threshold": "Threshold"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("LABELS", "Reviewed detections, or other labels"),
            "Boxes or points, of one class or several. A layer of your own needs its imagery too.",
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
