from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingContext, QgsProcessingParameterFeatureSource

from .base import Algorithm, Values
from .sources import footprints_option, vector_source


class Link(Algorithm):
    command = "link"
    title = "Link sightings"
    advice = (
        "It uses position, time and appearance. Two sightings in one photo are never one animal, "
        "and rejected detections are left out. Set a link's status to accepted or rejected, and "
        "the next run obeys it."
    )
    layers = ("individuals", "links", "detections")
    figures: ClassVar = {
        "individuals": "Individuals counted",
        "low": "Fewest individuals that the links allow",
        "high": "Most individuals that the links allow",
        "sightings": "Sightings",
    }

    def add_inputs(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource("DETECTIONS", "Detections"),
            "Skyfauna's, or any layer of points or polygons with an image field.",
        )
        self.add(
            QgsProcessingParameterFeatureSource("FOOTPRINTS", "Footprints", optional=True),
            "Needed only if they are not in the same GeoPackage as the detections.",
        )

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        return footprints_option(self, values, context), [
            vector_source(self, values, "DETECTIONS", context)
        ]
