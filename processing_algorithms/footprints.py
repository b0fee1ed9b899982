from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext

from .base import Algorithm, Values
from .options import folder_parameter


class Footprints(Algorithm):
    command = "footprints"
    title = "Place photos (footprints)"
    instructions = (
        "For drone photos, the folder is usually enough. For a crewed aircraft, give a flight log "
        "and the camera's details under the advanced parameters. A photo that cannot be placed is "
        "still listed, with the reason in its problem field."
    )
    layers = ("footprints", "gaps")
    figures: ClassVar = {"placed": "Photos placed", "covered_m2": "Area covered (m²)"}

    def add_inputs(self) -> None:
        self.add(folder_parameter("PHOTOS", "Folder of photos"), "Subfolders are read too.")

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [self.parameterAsFile(values, "PHOTOS", context)]
