from __future__ import annotations

from qgis.core import QgsProcessingContext

from .base import Algorithm, Values


class ClearCache(Algorithm):
    command = "cache"
    title = "Clear the result cache"
    section = "Set-up"
    advice = "Outputs and downloaded models are left alone. The next detection starts afresh."

    def name(self) -> str:
        return "clear_cache"

    def add_inputs(self) -> None:
        pass

    def add_destination(self) -> None:
        pass

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return ["--clear"], []
