"""Turn QGIS layers into file paths that the backend can read."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsVectorLayer,
)

from ..plugin.layer_files import file_of, table_of

_BACKEND_READS = ["gpkg", "geojson", "shp", "fgb"]


def is_blank(value: object) -> bool:
    return value is None or value == NULL or value == ""


def as_path(value: object) -> str | None:
    """The value itself if it is an existing file or folder, or a URL. Otherwise None."""
    if not isinstance(value, str) or not value:
        return None
    # Path.exists raises an error on a layer's source string if it is too long for a file name.
    exists = os.path.exists(value)  # noqa: PTH110
    return value if exists or value.startswith(("http://", "https://")) else None


def layer_of(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> QgsVectorLayer | None:
    value = values.get(name)
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        value = value.source.valueAsString(context.expressionContext())[0]
    return (
        None if is_blank(value) else algorithm.parameterAsVectorLayer({name: value}, name, context)
    )


def vector_source(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> str:
    """A vector parameter as `path|layername=…`. A layer that is not in a file is saved first."""
    if path := as_path(values[name]):
        return path
    layer = layer_of(algorithm, values, name, context)
    if layer is None:
        raise QgsProcessingException(algorithm.invalidSourceError(values, name))
    if layer.isModified():
        raise QgsProcessingException(f"{layer.name()} has unsaved edits. Save them first.")
    if layer.subsetString() and name not in ("AREA", "STUDY_AREA", "PRIOR"):
        raise QgsProcessingException(f"{layer.name()} has a filter. Clear it first.")
    file, chosen = file_of(layer), _selected_ids(algorithm, values, name, context)
    if file and file.suffix.lower() == ".gpkg" and not layer.subsetString():
        source = f"{file}|layername={table}" if (table := table_of(layer.source())) else str(file)
        if chosen is None:
            return source
        listing = Path(QgsProcessingUtils.generateTempFilename("selection.json"))
        listing.write_text(json.dumps(chosen), encoding="utf-8")
        return f"{source}|selection={listing}"
    path, within = algorithm.parameterAsCompatibleSourceLayerPathAndLayerName(
        values, name, context, _BACKEND_READS, "gpkg", QgsProcessingFeedback()
    )
    folder = _folder_of_images(layer, context) if Path(path).resolve() != file else None
    return (
        path + (f"|layername={within}" if within else "") + (f"|folder={folder}" if folder else "")
    )


def _selected_ids(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> list[int] | None:
    """The ids of the features to use, or None for all."""
    value = values[name]
    if not isinstance(value, QgsProcessingFeatureSourceDefinition):
        return None
    if not (
        value.selectedFeaturesOnly
        or value.featureLimit > 0
        or getattr(value, "filterExpression", "")
    ):
        return None
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    source = algorithm.parameterAsSource(values, name, context)  # it must outlive its features
    features = source.getFeatures(QgsFeatureRequest(), unchecked)
    if not (chosen := sorted(feature.id() for feature in features)):
        raise QgsProcessingException(
            f"Select some features of {name.lower()}, or untick Selected features only."
        )
    return chosen


def _folder_of_images(layer: QgsVectorLayer, context: QgsProcessingContext) -> Path | None:
    """The folder that a layer's image paths are relative to, if the layer is a temporary copy."""
    first = next(layer.getFeatures(), None) if "image" in layer.fields().names() else None
    if not first or not context.project():
        return None
    files = map(file_of, [layer, *context.project().mapLayers().values()])
    folders = [*(file.parent for file in files if file), Path(context.project().homePath())]
    image = Path(str(first["image"]))
    on_disk = image.parent if image.name.startswith("mosaic-of-") else image  # a mosaic has no file
    return next((folder for folder in folders if as_path(str(folder / on_disk))), None)


def raster_file(
    algorithm: QgsProcessingAlgorithm,
    values: dict[str, Any],
    name: str,
    context: QgsProcessingContext,
) -> str:
    return str(algorithm.parameterAsRasterLayer(values, name, context).source())


def footprints_option(
    algorithm: QgsProcessingAlgorithm, values: dict[str, Any], context: QgsProcessingContext
) -> list[str]:
    if is_blank(values.get("FOOTPRINTS")):
        return []
    return [f"--footprints={vector_source(algorithm, values, 'FOOTPRINTS', context)}"]
