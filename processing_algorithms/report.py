from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterVectorLayer,
)

from .base import Algorithm, Values
from .sources import vector_source


class Report(Algorithm):
    command = "report"
    title = "Write a report"
    section = "Results"
    advice = (
        "The page needs no other file and no network. Verdicts given since linking are counted."
    )

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Survey"),
            "Any layer of the survey, such as its detections.",
        )
        self.add(
            QgsProcessingParameterFile(
                "ESTIMATE", "Estimate", optional=True, fileFilter="JSON (*.json)"
            ),
            "From Estimate the population. Without it, the total is for the surveyed ground.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)"),
            "It opens in any browser.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        estimate = self.parameterAsFile(values, "ESTIMATE", context)
        survey = vector_source(self, values, "SURVEY", context)
        return [f"--estimate={estimate}"] if estimate else [], [survey]
