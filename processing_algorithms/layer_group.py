"""A result's layers on the map: one group for each GeoPackage, with the useful ones on."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsVectorLayer,
)

PHOTOS = "photos"
"""The raster of thumbnails."""

_OFF = {"links", "route", "remaining", "footprints", "gaps", "coverage"}
_OURS = "skyfauna/group"


class LayerGroup:
    def __init__(self, sources: dict[str, str], shown: set[str]) -> None:
        """`sources` are by name, topmost first. Those `shown` are on, even if they seldom are."""
        self._sources, self._off = sources, _OFF - shown
        self.file = Path(next(iter(sources.values())).partition("|")[0]).resolve()

    def load(self, context: QgsProcessingContext, on_the_map: list[str]) -> None:
        """Layers that Processing opens by path lose their stored style, so they are opened here."""
        project = context.project()
        for name, source in self._sources.items():
            known = project.mapLayersByName(name) if project and name == PHOTOS else []
            known = [one for one in known if Path(one.source()) == Path(source)]
            for layer in known:
                layer.setDataSource(source, name, "gdal")
            if known or name in on_the_map:
                continue
            layer = (
                QgsRasterLayer(source, name)
                if name == PHOTOS
                else QgsVectorLayer(source, name, "ogr")
            )
            context.temporaryLayerStore().addMapLayer(layer)
            details = QgsProcessingContext.LayerDetails(name, project, name.upper())
            details.forceName = True
            details.setPostProcessor(_Mover.to(self))
            context.addLayerToLoadOnCompletion(layer.id(), details)

    def take(self, layer: QgsMapLayer, root: QgsLayerTreeGroup) -> None:
        if not (node := root.findLayer(layer.id())):
            return
        group, names = self._group(root), [*takewhile(layer.name().__ne__, self._sources)]
        above = [
            n + 1 for n, one in enumerate(group.children()) if one.name() in names and one != node
        ]
        moved = group.insertLayer(max(above, default=0), layer)
        moved.setItemVisibilityChecked(layer.name() not in self._off)
        moved.setCustomProperty(_OURS, 1)
        moved.setExpanded(layer.name() in ("individuals", "detections"))
        node.parent().removeChildNode(node)

    def _group(self, root: QgsLayerTreeGroup) -> Any:
        """Known by what it holds, since the survey's folder may have moved."""
        for node in root.findLayers():
            source = node.layer().source().partition("|")[0] if node.layer() else ""
            ours = source and Path(source).resolve() == self.file
            # QGIS first puts a new layer into whichever group is selected.
            if ours and node.customProperty(_OURS) and node.parent().customProperty(_OURS):
                return node.parent()
        name = self.file.parent.name if self.file.stem == "survey" else self.file.stem
        group = root.insertGroup(0, name)
        group.setCustomProperty(_OURS, 1)
        return group


class _Mover(QgsProcessingLayerPostProcessorInterface):
    _waiting: list[_Mover] = []  # noqa: RUF012
    """QGIS does not keep the Python half of one alive."""
    group: LayerGroup

    @classmethod
    def to(cls, group: LayerGroup) -> _Mover:
        cls._waiting.append(mover := cls())
        mover.group = group
        return mover

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        self._waiting.remove(self)
        if context.project():
            self.group.take(layer, context.project().layerTreeRoot())
