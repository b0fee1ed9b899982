"""Add a result's layers to the map, in one group per GeoPackage."""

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
"""The name of the raster layer of thumbnails."""

_HIDDEN_AT_FIRST = {"links", "route", "remaining", "footprints", "gaps", "coverage"}
_OWN_NODE = "skyfauna/group"  # a custom property of the layer tree nodes that the plugin made


class LayerGroup:
    def __init__(self, sources: dict[str, str], shown: set[str]) -> None:
        """`sources` maps layer names to URIs, top layer first. `shown` are always switched on."""
        self._sources, self._hidden = sources, _HIDDEN_AT_FIRST - shown
        self.file = Path(next(iter(sources.values())).partition("|")[0]).resolve()

    def load(self, context: QgsProcessingContext, on_the_map: list[str]) -> None:
        """Open the layers here, because Processing drops the stored style of a layer it opens."""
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
        """Move a newly loaded layer to its place in the group."""
        if not (node := root.findLayer(layer.id())):
            return
        group, names = self._group(root), [*takewhile(layer.name().__ne__, self._sources)]
        above = [
            n + 1 for n, one in enumerate(group.children()) if one.name() in names and one != node
        ]
        moved = group.insertLayer(max(above, default=0), layer)
        moved.setItemVisibilityChecked(layer.name() not in self._hidden)
        moved.setCustomProperty(_OWN_NODE, 1)
        moved.setExpanded(layer.name() in ("individuals", "detections"))
        node.parent().removeChildNode(node)

    def _group(self, root: QgsLayerTreeGroup) -> Any:
        """Find the group by its layers' file, as its name may have changed. Or make a new one."""
        for node in root.findLayers():
            source = node.layer().source().partition("|")[0] if node.layer() else ""
            ours = source and Path(source).resolve() == self.file
            # QGIS first puts a new layer into whichever group is selected.
            if ours and node.customProperty(_OWN_NODE) and node.parent().customProperty(_OWN_NODE):
                return node.parent()
        name = self.file.parent.name if self.file.stem == "survey" else self.file.stem
        group = root.insertGroup(0, name)
        group.setCustomProperty(_OWN_NODE, 1)
        return group


class _Mover(QgsProcessingLayerPostProcessorInterface):
    _waiting: list[_Mover] = []  # noqa: RUF012
    """References that keep each mover from being garbage collected before QGIS calls it."""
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
