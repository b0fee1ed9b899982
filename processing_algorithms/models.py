from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterString,
)

from .base import Algorithm, Values


class Models(Algorithm):
    command = "models"
    title = "Manage models"
    section = "Set-up"
    advice = (
        "Download the models before you go into the field. To use OpenWildlife, get the authors' "
        "epoch_20.pth, import it here, and then give openwildlife as the model. Nothing in the "
        "file is run."
    )

    def add_inputs(self) -> None:
        actions = ["list", "download", "import", "remove"]
        self.add(
            QgsProcessingParameterEnum(
                "ACTION", "Action", actions, defaultValue="list", usesStaticStrings=True
            ),
            "list shows every model's name and state in the log.",
        )
        self.add(
            QgsProcessingParameterString("MODEL", "Model name", optional=True),
            "What to download or remove, or what to call an import (by default openwildlife).",
        )
        self.add(
            QgsProcessingParameterFile(
                "CHECKPOINT", "Checkpoint to import", optional=True, fileFilter="mmdet (*.pth)"
            ),
            "An mmdet MM-Grounding-DINO checkpoint.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add_advanced(
            QgsProcessingParameterFile("FOLDER", "Download into", folder, optional=True),
            "A folder to carry to a computer with no network, and choose there in Set up Skyfauna.",
        )

    def add_destination(self) -> None:
        pass

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        action, model = (self.parameterAsString(values, n, context) for n in ("ACTION", "MODEL"))
        if action != "import":
            folder = self.parameterAsFile(values, "FOLDER", context)
            return [f"--output={folder}"] if folder else [], [action, model.strip()]
        checkpoint = self.parameterAsFile(values, "CHECKPOINT", context)
        return [f"--name={model.strip()}"] if model else [], [action, checkpoint]
