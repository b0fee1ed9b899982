from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFolderDestination,
)

from .base import Values
from .labels import LabelsAlgorithm


class Train(LabelsAlgorithm):
    command = "train"
    title = "Train on a data set"
    section = "Models"
    advice = "It can take hours. For a few dozen labels, use Teach a species."
    folder_help = "YOLO, VOC or LabelMe labels or, for unireid, a subfolder an individual."

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
            "Choose the same one to continue a stopped run.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], self.labels(values, context, several=True)
