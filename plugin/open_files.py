"""Close a GeoPackage that QGIS has open while the backend replaces it, and then reopen it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis import utils
from qgis.core import QgsApplication, QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QEvent, QObject, Qt, QThread, pyqtSignal, pyqtSlot

from .layer_files import layers_in, table_of

_CLOSING_S = 5  # the longest wait for QGIS to close a file. A guess


class OpenFiles(QObject):
    """The review workspace listens to these signals, to close and reopen its own connections."""

    releasing = pyqtSignal(object)
    """This file is about to be replaced. None means that the backend itself is."""
    returned = pyqtSignal(object)
    _called = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QgsApplication.instance().thread())
        self._called.connect(self._call, Qt.ConnectionType.BlockingQueuedConnection)
        self._busy: set[Path] = set()
        self._sources: dict[str, str] = {}
        QgsProject.instance().writeMapLayer.connect(self._saving)

    def _saving(self, layer: Any, element: Any, document: Any) -> None:
        """If the project is saved during a run, store the layers' real sources."""
        if source := self._sources.get(layer.id()):
            path, bar, rest = source.partition("|")
            text = document.createTextNode(QgsProject.instance().writePath(path) + bar + rest)
            stored = element.firstChildElement("datasource")
            stored.replaceChild(text, stored.firstChild())

    @contextmanager
    def backend_idle(self) -> Iterator[None]:
        """Stop the workspace's backend processes, as Windows cannot replace a running program."""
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
        """Detach the map's layers from a file for the duration, and yield their table names.

        The layers keep their place and style, and are empty until the file is back.
        """
        file, sources, refusal = file.resolve(), {}, []

        def release() -> None:
            layers = layers_in(file)
            if file in self._busy:
                refusal.append(f"Another run is writing {file}. Wait for it to finish.")
            elif edited := [layer.name() for layer in layers if layer.isEditable()]:
                refusal.append(f"{edited[0]} is being edited. Save it and turn off editing.")
            else:
                self._busy.add(file)
                self.releasing.emit(file)
                for layer in layers:
                    sources[layer.id()] = self._sources[layer.id()] = layer.source()
                    _set_source(layer, f"{file}.being-written")
                # QGIS closes a connection only when the object that holds it is deleted.
                QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

        def take_back() -> None:
            self._busy.discard(file)
            for key, source in sources.items():
                del self._sources[key]
                if layer := QgsProject.instance().mapLayer(key):
                    _set_source(layer, source)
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


def _set_source(layer: QgsVectorLayer, source: str) -> None:
    layer.setDataSource(source, layer.name(), "ogr")
    layer.triggerRepaint()


OPEN_FILES = OpenFiles()
