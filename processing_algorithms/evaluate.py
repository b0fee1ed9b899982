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
    advice = "For a fair AP50, detect with a threshold of 0 and give the working threshold here."
    figures: ClassVar = {
        "ap50": "AP50, whatever the label",
        "map50": "mAP50 by label",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
        "count_rmse": "Count RMSE an image",
    }

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Detections"), "The layer to score."
        )
        super().add_inputs()

    def add_destination(self) -> None:
        parameter = QgsProcessingParameterFileDestination(
            "OUTPUT", "Figures", "JSON (*.json)", optional=True, createByDefault=False
        )
        self.add(parameter, "Every figure, as JSON.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        labels = self.labels(values, context)
        return [], [vector_source(self, values, "DETECTIONS", context), *labels]
