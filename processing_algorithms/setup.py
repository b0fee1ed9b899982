from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterString,
    QgsSettings,
)

from ..plugin import launcher
from ..plugin.handover import HANDOVER
from ..plugin.installer.advice import NVIDIA_GB, SMALL_GB
from ..plugin.locations import (
    MODELS_SETTING,
    PYTHON_SETTING,
    SOURCE_SETTING,
    choose,
    chosen,
    installation,
    own_python,
)
from .base import Described, Values

_FIRST_MODEL = "dinov2"  # all that a count of one species downloads
_TORCH_SETTING = "skyfauna/torch"
_NVIDIA = {"auto": None, "cpu": False, "nvidia": True}


class SetUp(Described):
    command = "setup"
    title = "Set up Skyfauna"
    section = "Set-up"
    advice = (
        f"Press Run. It downloads {SMALL_GB[0]} GB of libraries, which take {SMALL_GB[1]} GB of "
        f"disk, and a model of 0.1 GB. With a recent NVIDIA card the libraries are {NVIDIA_GB[0]} "
        f"GB, and take {NVIDIA_GB[1]} GB, unless you choose cpu below. QGIS itself is not "
        "changed.\n\nYou can cancel, and run it again later. Run it after each upgrade too."
    )

    def shortDescription(self) -> str:
        return "Install, upgrade or repair the part of Skyfauna that runs the models."

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterBoolean("DOWNLOAD", "Download the model now", True),
            "Otherwise it is downloaded when it is first used, as every other model is.",
        )
        self.add(
            QgsProcessingParameterEnum(
                "TORCH",
                "Build of torch",
                [*_NVIDIA],
                usesStaticStrings=True,
                defaultValue=QgsSettings().value(_TORCH_SETTING, "auto"),
            ),
            "auto takes the small build, unless there is an NVIDIA card that torch can use.",
        )
        self.add(
            QgsProcessingParameterBoolean("REPAIR", "Repair: install everything afresh", False),
            "Your surveys, models and reviews are left alone.",
        )
        self.add_advanced(
            QgsProcessingParameterFile(
                "PYTHON",
                "Python of an existing environment",
                defaultValue=chosen(PYTHON_SETTING) or None,
                optional=True,
                fileFilter="Any file (*)",
            ),
            "One in which this version of Skyfauna is installed. Nothing is then installed. "
            "It is remembered until you clear it here.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add_advanced(
            QgsProcessingParameterFile("MODELS", "Folder of models", folder, optional=True),
            "For working offline: a folder that Manage models filled on another computer.",
        )
        self.add_advanced(
            QgsProcessingParameterString("SOURCE", "Another package source", optional=True),
            "Indexes to use beside the usual one, with spaces between. torch then comes from them "
            "or from the usual one. It is remembered under Settings > Options > Processing.",
        )

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        python, models, source, torch = (
            self.parameterAsString(values, name, context).strip()
            for name in ("PYTHON", "MODELS", "SOURCE", "TORCH")
        )
        if models and not Path(models).is_dir():
            raise QgsProcessingException(f"{models} is not a folder.")
        if any("://" not in one for one in source.split()):
            raise QgsProcessingException(f"{source} is not the address of a package index.")
        if source and not own_python():  # so that a first set-up resumes with it
            choose(SOURCE_SETTING, source)
        if not python:
            QgsSettings().setValue(_TORCH_SETTING, torch)
            with HANDOVER.backend_idle(), installation(feedback, source) as backend:
                backend.install(self.parameterAsBoolean(values, "REPAIR", context), _NVIDIA[torch])
        elif broken := launcher.run(["diagnose"], feedback, Path(python))["broken"]:
            raise QgsProcessingException(f"In {python}, these do not load: {', '.join(broken)}.")
        choose(PYTHON_SETTING, python)
        if source:
            choose(SOURCE_SETTING, source)
        if models:
            choose(MODELS_SETTING, models)
        if self.parameterAsBoolean(values, "DOWNLOAD", context):
            launcher.run(["models", "download", _FIRST_MODEL], feedback)
        feedback.pushInfo("Skyfauna is ready. Close this, and try the sample or Count animals.")
        return {}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        HANDOVER.set_up.emit()
        return {}
