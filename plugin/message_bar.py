"""Messages with a button in QGIS's message bar, such as a finished count."""

from __future__ import annotations

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import Qgis
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSlot
from qgis.PyQt.QtWidgets import QPushButton

from .signals import SIGNALS

_DELAY_MS = 300  # long enough for QGIS's own "Task complete" to come first. A guess


def push_offer(
    bar: Any, text: str, label: str, action: Callable[[], object], name: str = ""
) -> QPushButton:
    """Show a message until its button, which is returned, is pressed."""
    message = bar.createMessage("Skyfauna", escape(text, quote=False))
    message.setObjectName(name)
    button = QPushButton(label)
    button.clicked.connect(lambda: bar.popWidget(message))
    button.clicked.connect(lambda: action())
    message.layout().addWidget(button)
    bar.pushWidget(message, Qgis.MessageLevel.Info, 0)
    return button


class CountMessage(QObject):
    """Shows each finished count with a button that opens it for review, while its parent exists."""

    def __init__(self, parent: QObject, iface: Any, review: Callable[[Path], None]) -> None:
        super().__init__(parent)
        self._bar, self._review = iface.messageBar(), review
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(lambda: self._show(*self._latest))
        SIGNALS.counted.connect(self._show_soon)
        SIGNALS.superseded.connect(self._withdraw)

    @pyqtSlot(object, str)
    def _show_soon(self, file: Path, text: str) -> None:
        self._latest = file, text
        self._timer.start(_DELAY_MS)

    @pyqtSlot(object)
    def _withdraw(self, file: Path) -> None:
        for earlier in self._bar.items():
            if earlier.objectName() == str(file):
                self._bar.popWidget(earlier)

    def _show(self, file: Path, text: str) -> None:
        self._withdraw(file)  # an earlier count is out of date
        self.button = push_offer(self._bar, text, "Check it", lambda: self._review(file), str(file))
        self.destroyed.connect(self.button.deleteLater)
