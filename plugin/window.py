"""What the plugin adds to QGIS's window: a menu, a toolbar, the workspace and layer actions."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import processing
from qgis.core import Qgis, QgsApplication, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QPushButton

from .actions import Actions
from .handover import file_of
from .installer import is_outdated
from .locations import ROOT, backend_python, own_folder, python_in
from .review.workspace import Workspace

_MENU = "&Skyfauna"


class Window:
    def __init__(self, iface: Any) -> None:
        self._iface, self.dock, self.dialog = iface, Workspace(iface), None
        self.actions = Actions(self._show)
        self._toolbar = iface.addToolBar("Skyfauna")
        self._toolbar.setObjectName("Skyfauna")
        self._toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.entries = {}
        for text, icon, action, on_toolbar in (
            ("Count animals…", QIcon(str(ROOT / "plugin" / "icon.svg")), self.count, True),
            ("Review", QgsApplication.getThemeIcon("/mIconSuccess.svg"), self.review, True),
            ("Set up Skyfauna…", QIcon(), partial(self.open, "setup"), False),
            ("Diagnose…", QIcon(), partial(self.open, "diagnose"), False),
        ):
            self.entries[text] = entry = self._toolbar.addAction(icon, text)
            entry.triggered.connect(lambda _=False, chosen=action: chosen())
            iface.addPluginToMenu(_MENU, entry)
            if not on_toolbar:
                self._toolbar.removeAction(entry)
        if not backend_python():
            self._offer("It needs to download its libraries and models, once.", "Set up")
        elif backend_python() == python_in(own_folder()) and is_outdated():
            self._offer("The plugin is newer than its backend.", "Upgrade")

    def dispose(self) -> None:
        for entry in self.entries.values():
            self._iface.removePluginMenu(_MENU, entry)
        self.actions.dispose()
        self.dock.dispose()
        self.dock.deleteLater()
        self._toolbar.deleteLater()

    def _offer(self, text: str, verb: str) -> None:
        bar = self._iface.messageBar()
        message, self.offer = bar.createMessage("Skyfauna", text), QPushButton(f"{verb}…")
        self.offer.clicked.connect(lambda: self.open("setup"))
        self.offer.clicked.connect(lambda: bar.popWidget(message))
        message.layout().addWidget(self.offer)
        bar.pushWidget(message, Qgis.MessageLevel.Info, 0)

    def open(self, name: str) -> None:
        self.dialog = dialog = processing.createAlgorithmDialog(f"skyfauna:{name}")
        dialog.show()

    def count(self) -> None:
        self.open("survey" if backend_python() else "setup")

    def review(self, file: Path | None = None) -> None:
        """Open the workspace on a GeoPackage, or else on the newest survey of the map."""
        self.dock.open(file)

    def _show(self, layer: QgsVectorLayer, features: list[Any]) -> None:
        self.dock.show_detections(file_of(layer), [one.id() for one in features if one])
