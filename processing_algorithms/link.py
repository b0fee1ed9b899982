from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFeatureSource

from .base import Algorithm, Values
from .sources import footprints_option, vector_source


class Link(Algorithm):
    command = "link"
    title = "Link sightings"
    instructions = (
        "Sightings are matched by position, time and appearance, so that each animal is counted "
        "once. Two sightings in one photo are never the same animal, and rejected detections are "
        "left out.\n\n"
        "To correct a link, set its status to accepted or rejected, and run this again."
    )
    layers = ("individuals", "links", "detections")
    figures: ClassVar = {
        "individuals": "Individuals counted",
        "low": "Individuals: lower limit from linking",
        "high": "Individuals: upper limit from linking",
        "sightings": "Sightings",
    }

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Detections"),
            "The output of Detect animals, or any layer of points or polygons with a field named "
            "image.",
        )
        self.add_advanced(
            QgsProcessingParameterFeatureSource("FOOTPRINTS", "Footprints", optional=True),
            "The photos' footprints. Needed only if they are not in the same GeoPackage as the "
            "detections.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        detections = vector_source(self, values, "DETECTIONS", context)
        return footprints_option(self, values, context), [detections]
