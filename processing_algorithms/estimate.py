from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from .base import Algorithm, Values
from .sources import is_blank, vector_source


class Estimate(Algorithm):
    command = "estimate"
    title = "Estimate the population"
    section = "Results"
    instructions = (
        "The estimator is chosen to fit the survey design: a census, strips or blocks in a study "
        "area, adaptive cluster sampling, or a search with a random sample.\n\n"
        "Until the survey has been checked in Review, the total is a draft: it is not corrected "
        "for false and missed detections."
    )
    layers_in = "density"
    files = ("density", "table", "layer")
    figures: ClassVar = {
        "total": "Total",
        "se": "Standard error",
        "low": "Lower limit of the 95% interval",
        "high": "Upper limit of the 95% interval",
    }

    def add_inputs(self) -> None:
        any_table = [QgsProcessing.SourceType.TypeVector]
        self.add(
            QgsProcessingParameterFeatureSource("COUNTS", "Survey, or table of counts", any_table),
            "Any layer of a survey, search or audit, or a table with one count per sampling unit.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Estimate", "JSON (*.json)"),
            "A JSON file for the total, its confidence interval and the method.",
        )
        grid = QgsProcessingParameterFileDestination(
            "DENSITY", "Density grid", "GeoPackage (*.gpkg)", optional=True, createByDefault=False
        )
        self.add(grid, "Animals per km² in the imagery that was processed, with no corrections.")
        self.add(
            QgsProcessingParameterFileDestination(
                "TABLE", "Table of results", "CSV (*.csv)", optional=True
            ),
            "One row per occasion, section and class. Any ratios are written to a second file "
            "beside it.",
        )
        self.add(
            QgsProcessingParameterFileDestination(
                "LAYER", "Layer of results", "GeoPackage (*.gpkg)", optional=True
            ),
            "The table of results as a map layer, with each section's polygon.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        self._files = {
            name.upper(): self.parameterAsFileOutput(values, name.upper(), context)
            for name in self.files
            if not is_blank(values.get(name.upper()))
        }
        files = [f"--{name.lower()}={path}" for name, path in self._files.items()]
        return files, [vector_source(self, values, "COUNTS", context)]

    def geopackage(self) -> Path | None:
        return Path(self._files["LAYER"]) if "LAYER" in self._files else None

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        outputs = super().processAlgorithm(values, context, feedback)
        if outputs["LAYER"]:
            self._to_load["results"] = f"{outputs['LAYER']}|layername=results"
        return outputs
