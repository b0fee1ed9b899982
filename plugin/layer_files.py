"""Which file and table a map layer reads, and which layers read a file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsVectorLayer


def file_of(layer: Any) -> Path | None:
    if not isinstance(layer, QgsVectorLayer) or layer.providerType() != "ogr":
        return None
    return Path(layer.source().partition("|")[0]).resolve()


def layers_in(file: Path) -> list[QgsVectorLayer]:
    file = file.resolve()
    return [one for one in QgsProject.instance().mapLayers().values() if file_of(one) == file]


def table_of(source: str) -> str:
    return source.partition("|layername=")[2].partition("|")[0]
