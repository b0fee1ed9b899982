from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFile

from .base import Algorithm, Values


class Footprints(Algorithm):
    command = "footprints"
    title = "Place photos (footprints)"
    advice = (
        "Drone photos usually need nothing more. For a crewed aircraft, give a flight log and the "
        "camera under the advanced parameters. A photo that cannot be placed keeps its row, and "
        "its problem field says why."
    )
    layers = ("footprints", "gaps")
    figures: ClassVar = {"placed": "Photos placed", "covered_m2": "Area covered (m²)"}

    def add_inputs(self) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        parameter = QgsProcessingParameterFile("PHOTOS", "Folder of photos", folder)
        self.add(parameter, "Its subfolders are read too.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [self.parameterAsFile(values, "PHOTOS", context)]
