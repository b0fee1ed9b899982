from __future__ import annotations

from pathlib import Path

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProcessingParameterVectorLayer

from ..plugin.signals import SIGNALS
from .base import Algorithm, Values
from .report import add_past, past_options
from .sources import vector_source


class Describe(Algorithm):
    command = "describe"
    title = "Describe the site"
    section = "Results"
    instructions = (
        "Enter these details once, and carry on with the output file. Every report from that file "
        "includes them, also from the Report button in Review. A field left empty keeps its "
        "earlier value."
    )
    layers = ("detections",)

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Survey"),
            "Any layer of the survey, such as its detections.",
        )

    def add_destination(self) -> None:
        add_past(self)
        super().add_destination()

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return past_options(self, values, context), [vector_source(self, values, "SURVEY", context)]

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        SIGNALS.superseded.emit(Path(self._positional[0].partition("|")[0]).resolve())
        return super().postProcessAlgorithm(context, feedback)
