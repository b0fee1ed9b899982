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
    instructions = (
        "Animals tend to cluster, so the search goes first to images near those where it has "
        "found some. The processed images are therefore not a random sample: do not scale a "
        "partial count up by area. For a total, run Estimate the population on the output."
    )
    layer_label = "Or a raster, footprints layer or layer of counts"
    layers = ("route", "remaining")
    figures: ClassVar = {"detections": "Detections found", "processed": "Images processed"}

    def add_inputs(self) -> None:
        super().add_inputs()
        self.add_advanced(
            QgsProcessingParameterString("REPLAY", "Field of recorded counts", optional=True),
            "To test a search strategy on an earlier survey: the field that holds its counts. No "
            "imagery or species is needed.",
        )
        self.addOutput(QgsProcessingOutputVectorLayer("VISITS", "Images in the order processed"))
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
