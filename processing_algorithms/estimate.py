from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from .base import Algorithm, Values
from .sources import is_blank, vector_source

_FILES = "DENSITY", "TABLE", "LAYER"


class Estimate(Algorithm):
    command = "estimate"
    title = "Estimate the population"
    section = "Results"
    advice = (
        "It picks the estimator from how the counts were gathered: a census, strips or blocks in a "
        "study area, adaptive clusters, or a search with its random part. Without an audit the "
        "detector's errors are not allowed for, and the total is a draft."
    )
    layers_in = "density"
    figures: ClassVar = {
        "total": "Total",
        "se": "Standard error",
        "low": "Low end of the range",
        "high": "High end of the range",
    }

    def add_inputs(self) -> None:
        any_table = [QgsProcessing.SourceType.TypeVector]
        self.add(
            QgsProcessingParameterFeatureSource("COUNTS", "Survey, or table of counts", any_table),
            "Any layer of a survey, search or audit, or a table with a count for each unit.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Estimate", "JSON (*.json)"),
            "The total, its interval and the method.",
        )
        grid = QgsProcessingParameterFileDestination(
            "DENSITY", "Density grid", "GeoPackage (*.gpkg)", optional=True, createByDefault=False
        )
        self.add(grid, "Animals a square kilometre, on the ground that was looked at.")
        self.add(
            QgsProcessingParameterFileDestination("TABLE", "Table of results", "CSV (*.csv)", optional=True),
            "By occasion, section and label. Any ratios go beside it.",
        )
        self.add(
            QgsProcessingParameterFileDestination("LAYER", "Layer of results", "GeoPackage (*.gpkg)", optional=True),
            "The same table, with each section's polygon.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        files = [
            f"--{name.lower()}={self.parameterAsFileOutput(values, name, context)}"
            for name in _FILES
            if not is_blank(values.get(name))
        ]
        return files, [vector_source(self, values, "COUNTS", context)]

    def more_outputs(self, result: Values, source: str) -> Values:
        return {"DENSITY": result["density"]}
