"""Layer actions, and the picture in map tips. They are here so that no GeoPackage holds code."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import NULL, QgsExpression, QgsExpressionFunction, QgsProject, QgsVectorLayer
from qgis.gui import QgsGui, QgsMapLayerAction
from qgis.PyQt.QtCore import QObject, QThread, QTimer

from .layer_files import file_of, layers_in, table_of
from .open_files import OPEN_FILES
from .review.pictures import Pictures, surroundings

_TIP_PX = 180  # the side of the picture in a map tip, chosen by eye
_IDLE_MS = 120_000  # without a map tip for this long, its backend process is stopped. A guess
_LINKED = "detections", "individuals", "links"


def best_sighting(layer: QgsVectorLayer, feature: Any) -> Any:
    """The feature itself, or an individual's detection with the best score."""
    if table_of(layer.source()) == "detections":
        return feature
    source = f"{file_of(layer)}|layername=detections"
    detections = QgsVectorLayer(
        source, "", "ogr", QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    )
    own = detections.getFeatures(
        QgsExpression.createFieldEqualityExpression("individual", feature["individual"])
    )
    return max(own, key=lambda one: one["score"] or 0, default=None)


def show_only(layer: QgsVectorLayer, feature: Any) -> None:
    """Filter the survey's layers to one individual or, with no feature, clear the filter."""
    number = feature["individual"] if feature and "individual" in feature.fields().names() else NULL
    for one in layers_in(file_of(layer) or Path()):
        if table_of(one.source()) in _LINKED and "individual" in one.fields().names():
            one.setSubsetString("" if number == NULL else f'"individual" = {int(number)}')


class _Action(QgsMapLayerAction):
    def __init__(self, text: str, target: Any, tables: tuple[str, ...], parent: QObject) -> None:
        super().__init__(text, parent, target)
        self._tables = tables

    def canRunUsingLayer(self, layer: Any, *_: object) -> bool:
        return bool(file_of(layer)) and table_of(layer.source()) in self._tables


def _signal(action: _Action, target: str) -> Any:
    """The action's signal. QGIS 3.40 added V2 signals, and sends both kinds for now."""
    return getattr(action, f"triggeredFor{target}", None) or getattr(
        action, f"triggeredFor{target}V2"
    )


class _CropFunction(QgsExpressionFunction):
    """The expression function skyfauna_crop(): a sighting's picture as HTML, for map tips."""

    def __init__(self) -> None:
        super().__init__(
            "skyfauna_crop", 0, "Skyfauna", "The picture of a detection or individual."
        )
        self._pictures: dict[Path, Pictures] = {}
        self._idle = QTimer()
        self._idle.setSingleShot(True)
        self._idle.timeout.connect(self.close)

    def isStatic(self, *_: object) -> bool:
        return False

    def func(self, values: Any, context: Any, *_: object) -> str:
        layer = QgsProject.instance().mapLayer(context.variable("layer_id") or "")
        if QThread.currentThread() != self._idle.thread() or not (file := file_of(layer)):
            return ""
        row = best_sighting(layer, context.feature())
        if not row or row["x0"] == NULL:
            return ""
        if file not in self._pictures:
            self._pictures[file] = Pictures(file)
        self._idle.start(_IDLE_MS)
        window = surroundings([row[name] for name in ("x0", "y0", "x1", "y1")])
        answer = self._pictures[file].now(
            {"image": row["image"], "window": window, "pixels": _TIP_PX}
        )
        return (
            f'<img src="data:image/jpeg;base64,{answer["jpeg"]}"><br>' if "jpeg" in answer else ""
        )

    def close(self, *_: object) -> None:
        while self._pictures:
            self._pictures.popitem()[1].close()


class Actions(QObject):
    def __init__(self, show: Callable[[QgsVectorLayer, list[Any]], None]) -> None:
        """`show` opens the workspace on one detection, or on a pair."""
        super().__init__()
        target = QgsMapLayerAction.Target
        one, many, whole = target.SingleFeature, target.MultipleFeatures, target.Layer
        self.photo = _Action("Open the photo at this box", one, _LINKED[:2], self)
        _signal(self.photo, "Feature").connect(
            lambda layer, row, *_: show(layer, [best_sighting(layer, row)])
        )
        self.pair = _Action("Compare these two", many, _LINKED[:1], self)
        _signal(self.pair, "Features").connect(lambda layer, rows, *_: show(layer, rows[:2]))
        self.only = _Action("Show only this individual", one, _LINKED, self)
        _signal(self.only, "Feature").connect(lambda layer, row, *_: show_only(layer, row))
        self.everyone = _Action("Show every individual", whole, _LINKED, self)
        _signal(self.everyone, "Layer").connect(lambda layer, *_: show_only(layer, None))
        again = _Action("Show every individual again", one, _LINKED, self)
        _signal(again, "Feature").connect(lambda layer, *_: show_only(layer, None))
        for action in self.findChildren(_Action):
            QgsGui.mapLayerActionRegistry().addMapLayerAction(action)
        self._crop = _CropFunction()
        QgsExpression.registerFunction(self._crop)
        OPEN_FILES.releasing.connect(self._crop.close)

    def dispose(self) -> None:
        for action in self.findChildren(_Action):
            QgsGui.mapLayerActionRegistry().removeMapLayerAction(action)
        OPEN_FILES.releasing.disconnect(self._crop.close)
        self._crop.close()
        QgsExpression.unregisterFunction(self._crop.name())
