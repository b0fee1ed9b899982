from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterVectorLayer,
)

from .base import Algorithm, Values
from .sources import is_blank, vector_source


def add_past(algorithm: Algorithm) -> None:
    files = QgsProcessing.SourceType.TypeFile
    algorithm.add(
        QgsProcessingParameterMultipleLayers("PAST", "Past counts", files, optional=True),
        "For the trend: the GeoPackages of earlier surveys, or CSV files with the columns date "
        "and total.",
    )


def past_options(algorithm: Algorithm, values: Values, context: QgsProcessingContext) -> list[str]:
    if is_blank(values.get("PAST")):
        return []
    return [f"--past={file}" for file in algorithm.parameterAsFileList(values, "PAST", context)]


class Report(Algorithm):
    command = "report"
    title = "Write a report"
    section = "Results"
    instructions = (
        "The site, observers and study area come from Describe the site. What you enter here "
        "applies to this report only. To print the report, open it in a browser."
    )

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterVectorLayer("SURVEY", "Survey"),
            "Any layer of the survey, such as its detections.",
        )
        self.add_advanced(
            QgsProcessingParameterFile(
                "ESTIMATE", "Estimate", optional=True, fileFilter="JSON (*.json)"
            ),
            "A JSON file from Estimate the population. The report then gives that total.",
        )

    def add_destination(self) -> None:
        add_past(self)
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)"),
            "One HTML file, which opens in any browser.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        estimate = self.parameterAsFile(values, "ESTIMATE", context)
        survey = vector_source(self, values, "SURVEY", context)
        options = [f"--estimate={estimate}"] if estimate else []
        return [*options, *past_options(self, values, context)], [survey]
