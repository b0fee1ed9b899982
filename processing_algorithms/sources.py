"""Layers in QGIS as files for the backend."""

from __future__ import annotations

import os
from typing import Any

from qgis.core import (
    NULL,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
)

_BACKEND_READS = ["gpkg", "geojson", "shp", "fgb"]


def is_blank(value: object) -> bool:
    return value is None or value == NULL or value == ""


def as_path(value: object) -> str | None:
    """A value that is already a file, a folder or a URL needs no layer."""
    if not isinstance(value, str) or not value:
        return None
    # Unlike Path.exists, this takes a layer's long source string without raising.
    exists = os.path.exists(value)  # noqa: PTH110
    return value if exists or value.startswith(("http://", "https://")) else None


def vector_source(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> str:
    if path := as_path(values[name]):
        return path
    layer = algorithm.parameterAsVectorLayer(values, name, context)
    if layer is None:
        raise QgsProcessingException(algorithm.invalidSourceError(values, name))
    if layer.isModified():
        raise QgsProcessingException(f"{layer.name()} has unsaved edits. Save them first.")
    if layer.subsetString() and name not in ("AREA", "STUDY_AREA", "PRIOR"):
        raise QgsProcessingException(f"{layer.name()} has a filter. Clear it first.")
    path, within = algorithm.parameterAsCompatibleSourceLayerPathAndLayerName(
        values, name, context, _BACKEND_READS, "gpkg", QgsProcessingFeedback()
    )
    return f"{path}|layername={within}" if within else str(path)


def raster_file(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> str:
    return as_path(values[name]) or str(
        algorithm.parameterAsRasterLayer(values, name, context).source()
    )


def footprints_option(
    algorithm: QgsProcessingAlgorithm, values: dict[str, Any], context: QgsProcessingContext
) -> list[str]:
    if is_blank(values.get("FOOTPRINTS")):
        return []
    return [f"--footprints={vector_source(algorithm, values, 'FOOTPRINTS', context)}"]
