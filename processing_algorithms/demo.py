from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFolderDestination

from .base import Algorithm, Values


class Demo(Algorithm):
    command = "demo"
    title = "Count a sample survey"
    section = "Set-up"
    instructions = "The photos are simulated, so you need no data of your own."
    layers = ("individuals", "detections")
    layers_in = "survey"
    shows_photos = True
    figures: ClassVar = {"found": "Individuals counted", "true": "Individuals in the photos"}

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "The folder for the simulated photos, their true labels and survey.gpkg.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], []

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")
