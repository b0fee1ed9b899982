from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
    QgsProcessingParameterString,
)

from ..plugin import installer, launcher
from ..plugin.handover import HANDOVER
from ..plugin.locations import MODELS_SETTING, PYTHON_SETTING, choose
from .base import Described, Values

_MODELS = "dinov2", "owlvit"


class SetUp(Described):
    command = "setup"
    title = "Set up Skyfauna"
    section = "Set-up"
    advice = (
        f"Press Run. It downloads up to {installer.DOWNLOAD_GB} GB of libraries and 0.7 GB of "
        f"models, needs {installer.DISK_GB} GB of disk, and takes some minutes. QGIS itself is not "
        "changed.\n\nYou can cancel, and run it again later. Run it after each upgrade too."
    )

    def shortDescription(self) -> str:
        return "Install, upgrade or repair the part of Skyfauna that runs the models."

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterBoolean("DOWNLOAD", "Download the models now", True),
            "Otherwise each is downloaded when it is first used.",
        )
        self.add(
            QgsProcessingParameterBoolean("REPAIR", "Repair: install everything afresh", False),
            "Your surveys, models and reviews are left alone.",
        )
        self.add_advanced(
            QgsProcessingParameterFile(
                "PYTHON", "Python of an existing environment", optional=True
            ),
            "One in which this version of Skyfauna is installed. Nothing is then installed.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add_advanced(
            QgsProcessingParameterFile("MODELS", "Folder of models", folder, optional=True),
            "For working offline: a folder that Manage models filled on another computer.",
        )
        self.add_advanced(
            QgsProcessingParameterString("SOURCE", "Another package source", optional=True),
            "An index for pip to use too, such as PyTorch's own, with its CPU and CUDA builds.",
        )

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        python, models, source = (
            self.parameterAsString(values, name, context).strip()
            for name in ("PYTHON", "MODELS", "SOURCE")
        )
        if models and not Path(models).is_dir():
            raise QgsProcessingException(f"{models} is not a folder.")
        if not python:
            with HANDOVER.backend_idle():
                installer.install(
                    self.parameterAsBoolean(values, "REPAIR", context), source, feedback
                )
        elif broken := launcher.run(["diagnose"], feedback, Path(python))["broken"]:
            raise QgsProcessingException(f"In {python}, these do not load: {', '.join(broken)}.")
        choose(PYTHON_SETTING, python)
        if models:
            choose(MODELS_SETTING, models)
        for model in _MODELS if self.parameterAsBoolean(values, "DOWNLOAD", context) else ():
            launcher.run(["models", "download", model], feedback)
        feedback.pushInfo("Skyfauna is ready. Close this, and press Count animals on the toolbar.")
        return {}
