"""What the dock's pages share: commands that are a key and a button at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from .pictures import Pictures
from .survey import NotSaved, Survey


def plain_label() -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def button(text: str, tip: str, action: Callable[[], None]) -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.setToolTip(tip)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    made.clicked.connect(lambda: action())
    return made


class Page(QWidget):
    followed = pyqtSignal(object)
    """A geometry for the map to go to."""
    saved, said = pyqtSignal(), pyqtSignal(str)

    def __init__(self, survey: Survey, pictures: Pictures) -> None:
        super().__init__()
        self.survey, self.pictures = survey, pictures
        self.column, self.buttons = QVBoxLayout(self), QHBoxLayout()
        self.column.setContentsMargins(2, 4, 2, 2)
        self.heading = plain_label()
        self.column.addWidget(self.heading)
        self._keys: dict[int, Callable[[], None]] = {}
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.installEventFilter(self)

    def refresh(self) -> None:
        raise NotImplementedError

    def command(self, key: str, action: Callable[[], None], text: str = "", tip: str = "") -> None:
        # Qt numbers the keys of letters and digits as their capitals.
        self._keys[ord(key)] = guarded = partial(self.guarded, action)
        if text:
            self.buttons.addWidget(button(f"{text} ({key})", tip, guarded))

    def guarded(self, action: Callable[[], None]) -> None:
        self.said.emit("")
        try:
            action()
        except NotSaved as error:
            self.said.emit(str(error))
        self.setFocus()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """These keys come before QGIS's own shortcuts. One that is held down counts once."""
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        control = event.modifiers() & (
            Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
        )
        if event.key() not in self._keys or (control and event.key() != ord("Z")):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
            self._keys[event.key()]()
        return True
