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

from ..plugin.signals import SIGNALS
from .base import Values
from .imagery import ImageryAlgorithm
from .link import Link


class Survey(ImageryAlgorithm):
    command = "survey"
    title = "Count animals (whole survey)"
    section = ""
    instructions = (
        "Start here. Choose a folder of photos or an orthomosaic, type the species, and press "
        "Run. A draft count appears above the map. Press Check it beside the count before you "
        "rely on it.\n\n"
        "Your imagery stays on this computer. If you cancel, the next run resumes where it "
        "stopped."
    )
    layers = ("individuals", "links", "detections", "coverage")
    advanced = ("BUDGET",)
    figures: ClassVar = {**Link.figures, "failed": "Images that failed"}

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            "The folder for survey.gpkg, which holds every layer and your verdicts. Running again "
            "into the same folder keeps the verdicts. If you choose none, a folder is made beside "
            "the imagery.",
        )

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Replace a temporary output folder, which QGIS would delete with every verdict in it."""
        super().prepareAlgorithm(values, context, feedback)
        source = Path(self._positional[0].partition("|")[0]).resolve() if self._positional else None
        temporary = (
            Path(QgsProcessingUtils.tempFolder()).resolve() in Path(self._output).resolve().parents
        )
        if temporary and source and source.exists() and os.access(source.parent, os.W_OK):
            species = "-".join(re.findall(r"\w+", self.parameterAsString(values, "FIND", context)))
            self._output = str(source.with_name(f"{source.stem}-{species[:40] or 'survey'}"))
        return True

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        SIGNALS.counted.emit(self.geopackage().resolve(), _headline(self.result))
        return super().postProcessAlgorithm(context, feedback)

    def geopackage(self) -> Path:
        return Path(self._output, "survey.gpkg")


def _headline(result: Values) -> str:
    """The count for the message bar, with its standing and whether it is partial."""
    partial = " Some images were not processed." if result["partial"] else ""
    return f"{result['seen']}.{partial} Standing: {result['standing']}."
