from __future__ import annotations

import os
import re
from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterFolderDestination,
    QgsProcessingUtils,
)

from .base import Values
from .imagery import ImageryAlgorithm


class Survey(ImageryAlgorithm):
    command = "survey"
    title = "Count animals (whole survey)"
    section = ""
    advice = (
        "Start here. Choose a folder of photos or an orthomosaic, type the species, and "
        "press Run. Then press Review on the toolbar, and check the "
        "detections before you rely on the count.\n\n"
        "Your imagery stays on this computer. A run that is cancelled resumes where it stopped."
    )
    layers = ("individuals", "links", "detections", "coverage")
    figures: ClassVar = {
        "individuals": "Individuals counted",
        "low": "Fewest individuals that the links allow",
        "high": "Most individuals that the links allow",
        "sightings": "Sightings",
        "failed": "Images that failed",
    }

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "Gets survey.gpkg, with every layer and your verdicts, which a rerun keeps. If it is "
            "left temporary, a folder is made beside the photos.",
        )

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Hours of review must not go into a folder that QGIS deletes."""
        super().prepareAlgorithm(values, context, feedback)
        source = Path(self._positional[0].partition("|")[0]).resolve() if self._positional else None
        fleeting = (
            Path(QgsProcessingUtils.tempFolder()).resolve() in Path(self._output).resolve().parents
        )
        if fleeting and source and source.exists() and os.access(source.parent, os.W_OK):
            species = "-".join(re.findall(r"\w+", self.parameterAsString(values, "FIND", context)))
            self._output = str(source.with_name(f"{source.stem}-{species[:40] or 'survey'}"))
        return True

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")
