"""A finished count in the message bar, with a button that opens it for review."""

from __future__ import annotations

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import Qgis
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSlot
from qgis.PyQt.QtWidgets import QPushButton

from .handover import HANDOVER

_AFTER_MS = 300  # so that it lies on top of the "Task complete" that QGIS is about to show


class CountMessage(QObject):
    """It listens for as long as its parent lives."""

    def __init__(self, parent: QObject, iface: Any, review: Callable[[Path], None]) -> None:
        super().__init__(parent)
        self._bar, self._review = iface.messageBar(), review
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(lambda: self._show(*self._latest))
        HANDOVER.counted.connect(self._soon)

    @pyqtSlot(object, str)
    def _soon(self, file: Path, text: str) -> None:
        self._latest = file, text
        self._timer.start(_AFTER_MS)

    def _show(self, file: Path, text: str) -> None:
        for earlier in self._bar.items():  # an earlier count is out of date
            if earlier.objectName() == str(file):
                self._bar.popWidget(earlier)
        message = self._bar.createMessage("Skyfauna", escape(text, quote=False))
        message.setObjectName(str(file))
        self.button = QPushButton("Check it")
        self.button.clicked.connect(lambda: self._bar.popWidget(message))
        self.button.clicked.connect(lambda: self._review(file))
        message.layout().addWidget(self.button)
        self.destroyed.connect(self.button.deleteLater)
        self._bar.pushWidget(message, Qgis.MessageLevel.Info, 0)
