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

from ..plugin.handover import HANDOVER
from .base import Values
from .imagery import ImageryAlgorithm


class Survey(ImageryAlgorithm):
    command = "survey"
    title = "Count animals (whole survey)"
    section = ""
    advice = (
        "Start here. Choose a folder of photos or an orthomosaic, type the species, and "
        "press Run. The count appears above the map. Press Check it "
        "there before you rely on it.\n\n"
        "Your imagery stays on this computer. A run that is cancelled resumes where it stopped."
    )
    layers = ("individuals", "links", "detections", "coverage")
    advanced = ("BUDGET",)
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

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        HANDOVER.counted.emit(self.geopackage().resolve(), _headline(self.result))
        return super().postProcessAlgorithm(context, feedback)

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")


def _headline(result: Values) -> str:
    """Short enough for the message bar, and never without what qualifies the number."""
    partial = " Some images were not processed." if result["partial"] else ""
    return f"{result['seen']}.{partial} Standing: {result['standing']}."
