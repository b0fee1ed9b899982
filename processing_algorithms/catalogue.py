from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFile

from .base import Algorithm, Values


class Catalogue(Algorithm):
    command = "catalogue"
    title = "Add to the catalogue"
    section = "Individuals"
    advice = "Pictures are copied, and none is ever removed. Running it twice adds nothing twice."
    figures: ClassVar = {"added": "Pictures added", "new": "New individuals"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFile("MATCHES", "Matches", fileFilter="CSV (*.csv)"),
            "From Identify individuals, with yes, new or a name under confirmed.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("GALLERY", "Catalogue", folder),
            "The folder with one subfolder an individual.",
        )

    def add_destination(self) -> None:
        pass

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        matches, gallery = (
            self.parameterAsFile(values, n, context) for n in ("MATCHES", "GALLERY")
        )
        return [f"--gallery={gallery}"], [matches]
