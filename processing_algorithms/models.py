from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterString,
)

from .base import Algorithm, Values
from .options import folder_parameter


class Models(Algorithm):
    command = "models"
    title = "Manage models"
    section = "Set-up"
    has_destination = False
    instructions = (
        "Download the models that you need before you go offline. To use OpenWildlife, get its "
        "authors' epoch_20.pth, import it here, and then choose openwildlife as the model. Only "
        "the weights are read: no code in the file is run."
    )

    def add_inputs(self) -> None:
        actions = ["list", "download", "import", "remove"]
        self.add(
            QgsProcessingParameterEnum(
                "ACTION", "Action", actions, defaultValue="list", usesStaticStrings=True
            ),
            "list writes each model's name, and whether it is installed, to the log.",
        )
        self.add(
            QgsProcessingParameterString("MODEL", "Model name", optional=True),
            "The model to download or remove, or a name for an imported one (default: "
            "openwildlife).",
        )
        self.add(
            QgsProcessingParameterFile(
                "CHECKPOINT", "Checkpoint to import", optional=True, fileFilter="mmdet (*.pth)"
            ),
            "For import: an MM-Grounding-DINO checkpoint from mmdet.",
        )
        self.add_advanced(
            folder_parameter("FOLDER", "Download into", optional=True),
            "To prepare an offline computer: download into this folder, copy it there, and choose "
            "it in Set up Skyfauna.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        action, model = (self.parameterAsString(values, n, context) for n in ("ACTION", "MODEL"))
        if action != "import":
            folder = self.parameterAsFile(values, "FOLDER", context)
            return [f"--output={folder}"] if folder else [], [action, model.strip()]
        checkpoint = self.parameterAsFile(values, "CHECKPOINT", context)
        return [f"--name={model.strip()}"] if model else [], [action, checkpoint]
