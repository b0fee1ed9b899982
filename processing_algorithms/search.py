from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputFile,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterString,
)

from .base import Values
from .imagery import ImageryAlgorithm


class Search(ImageryAlgorithm):
    command = "search"
    title = "Search for animals"
    advice = (
        "Animals gather, so the search learns where they are from what it has found, and looks "
        "there first. It visits rich images on purpose: do not scale a partial count up by area. "
        "Run Estimate the population on its output."
    )
    layer_label = "Or a raster, footprints layer or layer of counts"
    layers = ("route", "remaining")
    figures: ClassVar = {"detections": "Detections found", "processed": "Images looked at"}

    def add_inputs(self) -> None:
        super().add_inputs()
        self.add(
            QgsProcessingParameterString("REPLAY", "Field of recorded counts", optional=True),
            "To try a search on an earlier survey's counts, with no imagery and no species.",
        )
        self.addOutput(QgsProcessingOutputVectorLayer("VISITS", "Images in their order of visit"))
        self.addOutput(QgsProcessingOutputVectorLayer("DETECTIONS", "Detections"))
        self.addOutput(QgsProcessingOutputFile("CURVE", "Discovery curve"))

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        options, inputs = super().input_arguments(values, context)
        column = self.parameterAsString(values, "REPLAY", context)
        return options + ([f"--replay={column}"] if column else []), inputs

    def more_outputs(self, result: Values, source: str) -> Values:
        visits = "units" if "units" in result["layers"] else "footprints"
        outputs = {"VISITS": source + visits, "CURVE": result["curve"]}
        return (
            {**outputs, "DETECTIONS": source + "detections"} if "replay" not in result else outputs
        )

    def _output_name(self, figure: str) -> str:
        return "DETECTIONS_COUNT" if figure == "detections" else super()._output_name(figure)
