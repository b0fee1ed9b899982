from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingParameterFolderDestination

from .imagery import ImageryAlgorithm


class Survey(ImageryAlgorithm):
    command = "survey"
    title = "Count animals (whole survey)"
    advice = (
        "Start here. Choose a folder of photos or an orthomosaic, and type the species. The count "
        "is the number of points in the individuals layer. Look at the detections before you rely "
        "on it, and at the coverage layer for images that failed.\n\n"
        "The first run downloads two models (1.4 GB). Your imagery stays on this computer. A run "
        "that is cancelled resumes where it stopped."
    )
    layers = ("individuals", "links", "detections", "coverage")
    figures: ClassVar = {
        "individuals": "Individuals counted",
        "sightings": "Sightings",
        "failed": "Images that failed",
    }

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "Gets survey.gpkg, with every layer. Verdicts already in it are kept.",
        )
