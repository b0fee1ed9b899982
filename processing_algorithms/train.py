from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
)

from .base import Algorithm, Values


class Train(Algorithm):
    command = "train"
    title = "Train on a data set"
    section = "Models"
    advice = "It can take hours. For a few dozen labels, use Teach a species."

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFile("LABELS", "File of labels", optional=True),
            "A COCO file, a CSV of points, or a reviewed GeoPackage.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("FOLDER", "Or a folder", folder, optional=True),
            "YOLO or VOC labels or, for unireid, a subfolder an individual.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Model folder"),
            "Choose the same one to continue a stopped run.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        given = [self.parameterAsFile(values, name, context) for name in ("LABELS", "FOLDER")]
        if not any(given):
            raise QgsProcessingException("Choose a file of labels, or a folder.")
        return [], [*filter(None, given)]
