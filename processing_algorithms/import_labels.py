from __future__ import annotations

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
)

from .base import Values
from .labels import LabelsAlgorithm
from .options import folder_parameter
from .sources import as_path, footprints_option, is_blank, raster_file


class ImportLabels(LabelsAlgorithm):
    command = "import-labels"
    title = "Import labels"
    instructions = (
        "Labels with no score are imported as accepted by a person. A layer must mark every "
        "animal in the raster or photos that you choose, as it is treated as a complete count."
    )
    layers = ("detections",)

    def add_inputs(self) -> None:
        super().add_inputs()
        self.add(
            QgsProcessingParameterRasterLayer("IMAGERY", "Raster that was counted", optional=True),
            "The raster that the layer was drawn on. A layer needs this or a folder of imagery.",
        )
        self.add(
            folder_parameter("PHOTOS", "Or a folder of imagery", optional=True),
            "The photos or rasters that were counted. A label file needs this only if its images "
            "are not beside it.",
        )
        self.add_advanced(
            QgsProcessingParameterFeatureSource("FOOTPRINTS", "Footprints", optional=True),
            "The photos' footprints. Default: the photos are placed from their tags.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        imagery = [self.parameterAsFile(values, "PHOTOS", context)]
        if not is_blank(raster := values.get("IMAGERY")):
            imagery.append(as_path(raster) or raster_file(self, values, "IMAGERY", context))
        options = [f"--imagery={one}" for one in imagery if one]
        return [*options, *footprints_option(self, values, context)], self.labels(values, context)
