from __future__ import annotations

import platform
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
)
from qgis.PyQt.QtCore import qVersion

from ..plugin import launcher
from ..plugin.locations import SCHEMA, backend_python, is_outdated
from .base import BaseAlgorithm, Values


class Diagnose(BaseAlgorithm):
    command = "diagnose"
    title = "Diagnose"
    section = "Set-up"
    instructions = "Press Run, and copy the log into your bug report. Nothing is sent anywhere."

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.addOutput(QgsProcessingOutputString("DIAGNOSIS", "Diagnosis"))

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        lines = [
            f"Plugin {SCHEMA['version']} in QGIS {Qgis.version()}, Qt {qVersion()}, Python "
            f"{platform.python_version()}, {platform.platform()}",
            f"Backend: {backend_python()}{', which needs an upgrade' * is_outdated()}",
        ]
        try:
            lines += launcher.run(["diagnose"], feedback)["summary"]
        except QgsProcessingException as error:
            lines.append(str(error))
        text = "\n".join(lines).replace(str(Path.home()), "~")
        feedback.pushInfo(text)
        return {"DIAGNOSIS": text}
