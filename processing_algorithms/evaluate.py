from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from .base import Values
from .labels import LabelsAlgorithm
from .sources import vector_source


class Evaluate(LabelsAlgorithm):
    command = "evaluate"
    title = "Evaluate detections"
    section = "Models"
    instructions = (
        "For a fair AP50, run Detect animals with a score threshold of 0, and give your usual "
        "threshold here."
    )
    figures: ClassVar = {
        "ap50": "AP50, ignoring classes",
        "map50": "mAP50, the mean over classes",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
        "count_rmse": "Count RMSE per image",
    }

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Detections"),
            "The detections to compare with the true labels below.",
        )
        super().add_inputs()

    def add_destination(self) -> None:
        parameter = QgsProcessingParameterFileDestination(
            "OUTPUT", "Figures", "JSON (*.json)", optional=True, createByDefault=False
        )
        self.add(parameter, "A JSON file for all the accuracy figures.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        labels = self.labels(values, context)
        return [], [vector_source(self, values, "DETECTIONS", context), *labels]
