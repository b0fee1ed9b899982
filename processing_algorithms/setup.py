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
from ..plugin.open_files import OPEN_FILES
from ..plugin.signals import SIGNALS
from .base import BaseAlgorithm, Values
from .options import folder_parameter

_FIRST_MODEL = "dinov2"  # the only download that a count of one species needs
_TORCH_SETTING = "skyfauna/torch"
_NVIDIA = {"auto": None, "cpu": False, "nvidia": True}


class SetUp(BaseAlgorithm):
    command = "setup"
    title = "Set up Skyfauna"
    section = "Set-up"
    instructions = (
        f"Press Run. It downloads {SMALL_GB[0]} GB of libraries, which take {SMALL_GB[1]} GB of "
        f"disk, and a model of 0.1 GB. With a recent NVIDIA card the libraries are {NVIDIA_GB[0]} "
        f"GB, and take {NVIDIA_GB[1]} GB, unless you choose the cpu build of torch. QGIS "
        "itself is not changed.\n\nIf you cancel, the next run resumes. Run this again after each "
        "upgrade of the plugin."
    )

    def shortDescription(self) -> str:
        return "Install, upgrade or repair the part of Skyfauna that runs the models."

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterBoolean("DOWNLOAD", "Download the model now", True),
            "If you untick this, the model is downloaded when you first count animals.",
        )
        self.add(
            QgsProcessingParameterEnum(
                "TORCH",
                "Build of torch",
                [*_NVIDIA],
                usesStaticStrings=True,
                defaultValue=QgsSettings().value(_TORCH_SETTING, "auto"),
            ),
            "torch is the library that runs the models. auto installs the small cpu build, unless "
            "the computer has a recent NVIDIA card.",
        )
        self.add(
            QgsProcessingParameterBoolean("REPAIR", "Repair: install everything afresh", False),
            "Your surveys, models and verdicts are kept.",
        )
        self.add_advanced(
            QgsProcessingParameterFile(
                "PYTHON",
                "Python of an existing environment",
                defaultValue=chosen(PYTHON_SETTING) or None,
                optional=True,
                fileFilter="Any file (*)",
            ),
            "The python program of your own environment, with this version of Skyfauna installed. "
            "No libraries are then installed. It is remembered until you clear it here.",
        )
        self.add_advanced(
            folder_parameter("MODELS", "Folder of models", optional=True),
            "For working offline: a folder of models downloaded with Manage models on another "
            "computer.",
        )
        self.add_advanced(
            QgsProcessingParameterString("SOURCE", "Another package source", optional=True),
            "URLs of extra Python package indexes, separated by spaces. torch then comes from "
            "these or the default index. They are remembered under Settings > Options > "
            "Processing.",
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
            raise QgsProcessingException(f"{source} is not the URL of a package index.")
        if source and not own_python():  # saved now, in case this first set-up is interrupted
            choose(SOURCE_SETTING, source)
        if not python:
            QgsSettings().setValue(_TORCH_SETTING, torch)
            with OPEN_FILES.backend_idle(), installation(feedback, source) as backend:
                backend.install(self.parameterAsBoolean(values, "REPAIR", context), _NVIDIA[torch])
        elif broken := launcher.run(["diagnose"], feedback, Path(python))["broken"]:
            raise QgsProcessingException(
                f"These libraries do not load in {python}: {', '.join(broken)}."
            )
        choose(PYTHON_SETTING, python)
        if source:
            choose(SOURCE_SETTING, source)
        if models:
            choose(MODELS_SETTING, models)
        if self.parameterAsBoolean(values, "DOWNLOAD", context):
            launcher.run(["models", "download", _FIRST_MODEL], feedback)
        feedback.pushInfo(
            "Skyfauna is ready. Close this dialog, and choose Count a sample survey or Count "
            "animals."
        )
        return {}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        SIGNALS.set_up.emit()
        return {}
