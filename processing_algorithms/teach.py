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
    instructions = (
        "First check a few dozen detections in Review, add any animals that were missed, and mark "
        "those images complete. The Learn button there does the same as this dialog.\n\n"
        "Then run Count animals again into the same output, and give the new model's folder under "
        "the advanced parameters. Your verdicts are kept."
    )
    figures: ClassVar = {"ap": "Average precision on held-out labels", "threshold": "Threshold"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("LABELS", "Reviewed detections, or other labels"),
            "Boxes or points, of one class or several. For a layer that you drew yourself, give "
            "its imagery too.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
            "The folder for the new model. It is a few MB, and you can copy it to a colleague.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [vector_source(self, values, "LABELS", context)]
