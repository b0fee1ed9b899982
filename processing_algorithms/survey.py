from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import QgsProcessingParameterFolderDestination

from .imagery import ImageryAlgorithm


class Survey(ImageryAlgorithm):
    command = "survey"
    title = "Count animals (whole survey)"
    section = ""
    advice = (
        "Start here. Choose a folder of photos or an orthomosaic, type the species, and choose an "
        "output folder that you will keep. Then press Review on the toolbar, and check the "
        "detections before you rely on the count.\n\n"
        "Your imagery stays on this computer. A run that is cancelled resumes where it stopped."
    )
    layers = ("individuals", "links", "detections", "coverage")
    figures: ClassVar = {
        "individuals": "Individuals counted",
        "low": "Low end of the 95% interval",
        "high": "High end of the 95% interval",
        "sightings": "Sightings",
        "failed": "Images that failed",
    }

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "Gets survey.gpkg, with every layer. Verdicts already in it are kept.",
        )

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")
