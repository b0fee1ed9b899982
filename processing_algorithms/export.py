from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from .base import Algorithm, Values
from .sources import vector_source


class Export(Algorithm):
    command = "export"
    title = "Export"
    section = "Results"
    instructions = "Rejected detections are always left out."
    figures: ClassVar = {"rows": "Rows or labels written"}

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Detections"),
            "If the sightings have been linked, the export has one row per individual.",
        )

    def add_destination(self) -> None:
        kinds = "CSV (*.csv);;GeoJSON (*.geojson);;Darwin Core Archive (*.zip)"
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Output", kinds),
            "A file or, for coco and yolo, a new folder.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return [], [vector_source(self, values, "DETECTIONS", context)]

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        """Make the output's extension fit the format, as the dialog gives .csv by default."""
        suffixes = {
            "coco": "",
            "yolo": "",
            "geojson": ".geojson",
            "csv": ".csv",
            "darwin-core": ".zip" if self._output.lower().endswith(".zip") else ".csv",
            "darwin-core-archive": ".zip",
        }
        suffix = suffixes.get(self.parameterAsString(values, "FORMAT", context))
        if suffix is not None and Path(self._output).suffix.lower() in (".csv", ".geojson", ".zip"):
            self._output = str(Path(self._output).with_suffix(suffix))
        return super().processAlgorithm(values, context, feedback)
