from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProviderRegistry,
)

from .base import Algorithm, Values
from .sources import as_path, layer_of, vector_source


class Trend(Algorithm):
    command = "trend"
    title = "Trend over the years"
    section = "Results"
    instructions = (
        "Choose one layer from each survey, and any tables of earlier counts. The confidence "
        "interval includes each count's own error and, with three or more counts, the variation "
        "between years."
    )
    files = ("plot",)
    figures: ClassVar = {
        "change_per_year": "Change per year in the table's first row (0.1 is 10% up)",
        "low": "Lower limit of the 95% interval",
        "high": "Upper limit of the 95% interval",
    }

    def add_inputs(self) -> None:
        any_table = QgsProcessing.SourceType.TypeVector
        self.add(
            QgsProcessingParameterMultipleLayers(
                "COUNTS", "Surveys, or tables of counts", any_table
            ),
            "A table needs the columns date and total. It may also have se (standard error), "
            "label and section.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Trend", "CSV (*.csv)"),
            "One row per class and section. A plot is saved beside it.",
        )
        self.addOutput(QgsProcessingOutputFile("PLOT", "Plot"))

    def checkParameterValues(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Let file paths through, as the backend reads tables that QGIS cannot load."""
        given = values.get("COUNTS")
        paths = [*filter(as_path, given)] if isinstance(given, list) else []
        return super().checkParameterValues(
            {**values, "COUNTS": paths[0]} if paths else values, context
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        given = values["COUNTS"] if isinstance(values["COUNTS"], list) else [values["COUNTS"]]
        if not given:
            raise QgsProcessingException("Choose the surveys or tables.")
        return [], [as_path(one) or self._source({"COUNTS": one}, context) for one in given]

    def _source(self, values: Values, context: QgsProcessingContext) -> str:
        """Pass a CSV layer as its file, because QGIS can misread dates and decimal commas."""
        layer = layer_of(self, values, "COUNTS", context)
        if layer is not None and not (layer.isModified() or layer.subsetString()):
            parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
            if parts.get("path", "").lower().endswith((".csv", ".tsv", ".txt")):
                return str(parts["path"])
        return vector_source(self, values, "COUNTS", context)
