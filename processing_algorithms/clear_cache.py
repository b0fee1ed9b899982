from __future__ import annotations

from qgis.core import QgsProcessingContext

from .base import Algorithm, Values


class ClearCache(Algorithm):
    command = "cache"
    title = "Clear the result cache"
    section = "Set-up"
    has_destination = False
    instructions = (
        "This frees disk space. Your outputs and downloaded models are kept. The next detection "
        "processes every tile again."
    )

    def name(self) -> str:
        return "clear_cache"

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return ["--clear"], []
