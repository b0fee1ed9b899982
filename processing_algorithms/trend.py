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
    advice = (
        "Choose any layer of each survey, and any table of earlier counts. The interval allows for "
        "each count's own error and, from three counts on, for the scatter between years."
    )
    files = ("plot",)
    figures: ClassVar = {
        "change_per_year": "Change per year of the first row, as a share",
        "low": "Low end of its interval",
        "high": "High end of its interval",
    }

    def add_inputs(self) -> None:
        any_table = QgsProcessing.SourceType.TypeVector
        self.add(
            QgsProcessingParameterMultipleLayers(
                "COUNTS", "Surveys, or tables of counts", any_table
            ),
            "A table has the columns date and total, and perhaps se, label and section.",
        )

    def add_destination(self) -> None:
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", "Trend", "CSV (*.csv)"),
            "A row for each label and section. A plot goes beside it.",
        )
        self.addOutput(QgsProcessingOutputFile("PLOT", "Plot"))

    def checkParameterValues(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """QGIS cannot load every table that the backend reads."""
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
        """A text table is read from its file, since QGIS guesses at dates and decimal marks."""
        layer = layer_of(self, values, "COUNTS", context)
        if layer is not None and not (layer.isModified() or layer.subsetString()):
            parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
            if parts.get("path", "").lower().endswith((".csv", ".tsv", ".txt")):
                return str(parts["path"])
        return vector_source(self, values, "COUNTS", context)
