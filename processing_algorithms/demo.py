from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFolderDestination

from .base import Algorithm, Values


class Demo(Algorithm):
    command = "demo"
    title = "Count a sample survey"
    section = "Set-up"
    advice = "The photos are simulated, so nothing is needed from you."
    layers = ("individuals", "detections")
    layers_in = "survey"
    shows_photos = True
    figures: ClassVar = {"found": "Individuals counted", "true": "Individuals in the photos"}

    def add_inputs(self) -> None:
        pass

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "Gets the photos, their true labels and survey.gpkg.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], []

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")
