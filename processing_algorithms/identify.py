from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputHtml,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from .base import Algorithm, Values
from .options import folder_parameter
from .sources import is_blank, vector_source


class Identify(Algorithm):
    command = "identify"
    title = "Identify individuals"
    section = "Individuals"
    instructions = (
        "This works best on patterned coats, and on animals at least 100 pixels long. Look "
        "through the contact sheet, write yes, new or a name in the table's confirmed column, and "
        "then run Add to the catalogue. To start a catalogue, choose an empty folder."
    )
    files: ClassVar = ("sheet",)
    figures: ClassVar = {
        "matched": "Pictures matched",
        "new": "Pictures that seem to be new individuals",
    }

    def add_inputs(self) -> None:
        self.add(
            folder_parameter("GALLERY", "Catalogue"),
            "A folder with one subfolder of pictures per known individual.",
        )
        self.add(
            folder_parameter("QUERIES", "Folder of pictures", optional=True),
            "The pictures to identify, each cropped closely around one animal.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Or detections", optional=True),
            "Detections to identify. Their crops are saved in a folder beside the table of "
            "matches.",
        )
        self.addOutput(QgsProcessingOutputHtml("SHEET", "Contact sheet"))

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Matches", "CSV (*.csv)"),
            "A table of the likeliest individuals for each picture. If it exists, what you "
            "confirmed in it is kept.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        gallery, queries = (
            self.parameterAsFile(values, n, context) for n in ("GALLERY", "QUERIES")
        )
        if bool(queries) != is_blank(values.get("DETECTIONS")):
            raise QgsProcessingException("Choose either a folder of pictures or detections.")
        queries = queries or vector_source(self, values, "DETECTIONS", context)
        return [f"--gallery={gallery}", f"--queries={queries}"], []
