"""What the plugin adds to QGIS's window: a menu, a toolbar, the workspace and layer actions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import processing
from qgis.core import QgsApplication, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon

from .actions import Actions
from .layer_files import file_of
from .locations import ROOT, backend_python, is_outdated, own_python
from .message_bar import CountMessage, push_offer
from .review.workspace import Workspace
from .sample import Sample
from .signals import SIGNALS

_MENU = "&Skyfauna"


class Window:
    def __init__(self, iface: Any) -> None:
        self._iface, self.workspace, self.dialog = iface, Workspace(iface), None
        self.actions = Actions(self._show)
        self._toolbar = iface.addToolBar("Skyfauna")
        self._toolbar.setObjectName("Skyfauna")
        self._toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.sample = Sample(iface, self.review)
        self.entries = {}
        self.result = CountMessage(self._toolbar, iface, self.review)
        for text, icon, action, on_toolbar in (
            ("Count animals…", QIcon(str(ROOT / "plugin" / "icon.svg")), self.count, True),
            ("Review", QgsApplication.getThemeIcon("/mIconSuccess.svg"), self.review, True),
            ("Count a sample survey", QIcon(), self.count_sample, False),
            ("Set up Skyfauna…", QIcon(), partial(self.open, "setup"), False),
            ("Diagnose…", QIcon(), partial(self.open, "diagnose"), False),
        ):
            self.entries[text] = entry = self._toolbar.addAction(icon, text)
            entry.triggered.connect(lambda _=False, chosen=action: chosen())
            iface.addPluginToMenu(_MENU, entry)
            if not on_toolbar:
                self._toolbar.removeAction(entry)
        SIGNALS.set_up.connect(self._offer_sample)
        set_up = partial(self.open, "setup")
        if not backend_python():
            self._offer(
                "Libraries and a model must be downloaded before the first use.", "Set up…", set_up
            )
        elif backend_python() == own_python() and is_outdated():
            self._offer(
                "The plugin has been updated, and its backend needs an upgrade.", "Upgrade…", set_up
            )

    def dispose(self) -> None:
        SIGNALS.set_up.disconnect(self._offer_sample)
        self.sample.cancel()
        for entry in self.entries.values():
            self._iface.removePluginMenu(_MENU, entry)
        self.actions.dispose()
        self.workspace.dispose()
        self.workspace.deleteLater()
        self._toolbar.deleteLater()

    def _offer_sample(self) -> None:
        self._offer(
            "Ready. Try the sample survey, which takes about a minute.",
            "Count a sample survey",
            self.count_sample,
        )

    def _offer(self, text: str, label: str, action: Callable[[], None]) -> None:
        self.offer = push_offer(self._iface.messageBar(), text, label, action)

    def open(self, name: str) -> None:
        self.dialog = dialog = processing.createAlgorithmDialog(f"skyfauna:{name}")
        # From QGIS 4.2 this is a widget inside a dock or dialog, which show() would leave hidden.
        getattr(dialog, "showWidget", dialog.show)()

    def count_sample(self) -> None:
        if backend_python():
            self.sample.start()
        else:
            self.open("setup")

    def count(self) -> None:
        self.open("survey" if backend_python() else "setup")

    def review(self, file: Path | None = None) -> None:
        """Open the workspace on a GeoPackage, or else on the newest survey of the map."""
        self.workspace.open(file)

    def _show(self, layer: QgsVectorLayer, features: list[Any]) -> None:
        self.workspace.show_detections(file_of(layer), [one.id() for one in features if one])
