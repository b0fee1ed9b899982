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
    instructions = "Training can take hours. With only a few dozen labels, use Teach a species."
    folder_help = (
        "A folder of YOLO, VOC or LabelMe labels. For unireid, a folder with one subfolder per "
        "individual."
    )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
            "The folder for the new model. To resume a stopped run, choose the same folder.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], self.labels(values, context, several=True)
