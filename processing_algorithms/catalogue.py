from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFile

from .base import Algorithm, Values
from .options import folder_parameter


class Catalogue(Algorithm):
    command = "catalogue"
    title = "Add to the catalogue"
    section = "Individuals"
    has_destination = False
    instructions = (
        "The confirmed pictures are copied into the catalogue. Nothing is removed, and a second "
        "run adds no duplicates."
    )
    figures: ClassVar = {"added": "Pictures added", "new": "New individuals"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFile("MATCHES", "Matches", fileFilter="CSV (*.csv)"),
            "The table from Identify individuals, with yes, new or a name in its confirmed column.",
        )
        self.add(
            folder_parameter("GALLERY", "Catalogue"),
            "A folder with one subfolder of pictures per known individual.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        matches, gallery = (
            self.parameterAsFile(values, n, context) for n in ("MATCHES", "GALLERY")
        )
        return [f"--gallery={gallery}"], [matches]
