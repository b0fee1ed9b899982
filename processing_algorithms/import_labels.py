from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterRasterLayer,
)

from .base import Values
from .labels import LabelsAlgorithm
from .sources import as_path, footprints_option, is_blank, raster_file


class ImportLabels(LabelsAlgorithm):
    command = "import-labels"
    title = "Import labels"
    advice = (
        "Labels with no score are a person's verdicts. A layer is taken to mark every animal in "
        "the raster or photos that you choose."
    )
    layers = ("detections",)

    def add_inputs(self) -> None:
        super().add_inputs()
        self.add(
            QgsProcessingParameterRasterLayer("IMAGERY", "Raster that was counted", optional=True),
            "Needed for a layer, unless you give photos.",
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("PHOTOS", "Or a folder of imagery", folder, optional=True),
            "Also for labels that are kept apart from their images.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("FOOTPRINTS", "Footprints", optional=True),
            "Without them, the photos are placed from their tags.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        imagery = [self.parameterAsFile(values, "PHOTOS", context)]
        if not is_blank(raster := values.get("IMAGERY")):
            imagery.append(as_path(raster) or raster_file(self, values, "IMAGERY", context))
        options = [f"--imagery={one}" for one in imagery if one]
        return [*options, *footprints_option(self, values, context)], self.labels(values, context)
