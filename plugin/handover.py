"""Letting go of a GeoPackage that QGIS has open, while the backend replaces it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis import utils
from qgis.core import QgsApplication, QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QEvent, QObject, Qt, QThread, pyqtSignal, pyqtSlot

_CLOSING_S = 5


def file_of(layer: Any) -> Path | None:
    if not isinstance(layer, QgsVectorLayer) or layer.providerType() != "ogr":
        return None
    return Path(layer.source().partition("|")[0]).resolve()


def layers_in(file: Path) -> list[QgsVectorLayer]:
    file = file.resolve()
    return [one for one in QgsProject.instance().mapLayers().values() if file_of(one) == file]


def table_of(source: str) -> str:
    return source.partition("|layername=")[2].partition("|")[0]


class Handover(QObject):
    """The review workspace listens to it, to close and reopen its own connections."""

    releasing, returned = pyqtSignal(object), pyqtSignal(object)
    set_up = pyqtSignal()
    counted = pyqtSignal(object, str)
    """A survey's file, and its count in words."""
    _called = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QgsApplication.instance().thread())
        self._called.connect(self._call, Qt.ConnectionType.BlockingQueuedConnection)
        self._busy: set[Path] = set()
        self._sources: dict[str, str] = {}
        QgsProject.instance().writeMapLayer.connect(self._saving)

    def _saving(self, layer: Any, element: Any, document: Any) -> None:
        """A project that is saved meanwhile gets the true sources."""
        if source := self._sources.get(layer.id()):
            path, bar, rest = source.partition("|")
            text = document.createTextNode(QgsProject.instance().writePath(path) + bar + rest)
            stored = element.firstChildElement("datasource")
            stored.replaceChild(text, stored.firstChild())

    @contextmanager
    def backend_idle(self) -> Iterator[None]:
        """Windows cannot replace a backend that is serving pictures."""
        self._on_main_thread(lambda: self.releasing.emit(None))
        try:
            yield
        finally:
            self._on_main_thread(lambda: self.returned.emit(None))

    def is_busy(self, file: Path) -> bool:
        return file in self._busy

    @pyqtSlot(object)
    def _call(self, function: Callable[[], None]) -> None:
        function()

    def _on_main_thread(self, function: Callable[[], None]) -> None:
        # Without a window, as in qgis_process, no event loop would answer.
        if QThread.currentThread() == self.thread() or utils.iface is None:
            function()
        else:
            self._called.emit(function)

    @contextmanager
    def released(self, file: Path) -> Iterator[list[str]]:
        """The layers keep their place and style, and are empty meanwhile. Gives their tables."""
        file, sources, refusal = file.resolve(), {}, []

        def release() -> None:
            layers = layers_in(file)
            if file in self._busy:
                refusal.append(f"Another run is writing {file}. Wait for it.")
            elif edited := [layer.name() for layer in layers if layer.isEditable()]:
                refusal.append(f"{edited[0]} is being edited. Save it and stop editing first.")
            else:
                self._busy.add(file)
                self.releasing.emit(file)
                for layer in layers:
                    sources[layer.id()] = self._sources[layer.id()] = layer.source()
                    _point_at(layer, f"{file}.being-written")
                # QGIS closes its connections only once it has deleted what held them.
                QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

        def take_back() -> None:
            self._busy.discard(file)
            for key, source in sources.items():
                del self._sources[key]
                if layer := QgsProject.instance().mapLayer(key):
                    _point_at(layer, source)
            self.returned.emit(file)

        self._on_main_thread(release)
        if refusal:
            raise QgsProcessingException(refusal[0])
        end = time.monotonic() + _CLOSING_S  # a map that is being drawn still reads it
        while sources and Path(f"{file}-wal").exists() and time.monotonic() < end:
            time.sleep(0.05)
        try:
            yield [*map(table_of, sources.values())]
        finally:
            self._on_main_thread(take_back)


def _point_at(layer: QgsVectorLayer, source: str) -> None:
    layer.setDataSource(source, layer.name(), "ogr")
    layer.triggerRepaint()


HANDOVER = Handover()
