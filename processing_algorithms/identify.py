from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputHtml,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
)

from .base import Algorithm, Values
from .sources import is_blank, vector_source


class Identify(Algorithm):
    command = "identify"
    title = "Identify individuals"
    section = "Individuals"
    advice = (
        "It works best on patterned coats, at 100 pixels an animal or more. Look at the contact "
        "sheet, write yes, new or a name under confirmed in the table, and run Add to the "
        "catalogue. To start a catalogue, choose an empty folder."
    )
    files: ClassVar = ("sheet",)
    figures: ClassVar = {"matched": "Queries matched", "new": "Queries that seem new"}

    def add_inputs(self) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("GALLERY", "Catalogue", folder),
            "A folder with one subfolder of pictures for each known individual.",
        )
        self.add(
            QgsProcessingParameterFile("QUERIES", "Folder of pictures", folder, optional=True),
            "Each shows one animal, cropped closely.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Or detections", optional=True),
            "Their pictures are cut out beside the table.",
        )
        self.addOutput(QgsProcessingOutputHtml("SHEET", "Contact sheet"))

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Matches", "CSV (*.csv)"),
            "Each query's candidates. What you confirmed in it is kept.",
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
