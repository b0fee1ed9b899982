"""The base class of the workspace's pages, and the widgets that they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QEvent, QObject, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QHBoxLayout,
    QInputDialog,
    QLabel,
    QPushButton,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from .marks import ACCENT, Classes
from .pictures import Light, Pictures
from .survey_reader import ReviewError
from .survey_writer import SurveyWriter

ENTER = Qt.Key.Key_Return
HIDE_TIP = "Hide the marks to see the animals. Press again to show them."
# The brightness and contrast sliders, chosen by eye on thermal and shaded photos.
_LIGHT_STEPS = 10  # on each side of zero
_LEVELS_PER_STEP = 12  # grey levels
_CONTRAST_PER_STEP = 1.15  # a factor


@dataclass
class ReviewContext:
    """What the pages share: the survey, its pictures, its classes and the display settings."""

    survey: SurveyWriter
    pictures: Pictures
    classes: Classes
    light: Light = Light()  # noqa: RUF009


def plain_label(text: str = "", larger: float = 1, wraps: bool = True) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(wraps)
    if larger != 1:
        font = label.font()
        font.setPointSizeF(font.pointSizeF() * larger)
        font.setBold(True)
        label.setFont(font)
    return label


def button(text: str, tip: str, action: Callable[[], object], main: bool = False) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.clicked.connect(lambda: action())
    if main:
        made.setStyleSheet(
            f"QPushButton:enabled {{ background: {ACCENT}; color: white; font-weight: bold; }}"
        )
    return made


def one_shot_timer(parent: QObject, action: Callable[[], None]) -> QTimer:
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Page(QWidget):
    said = pyqtSignal(str)
    """A message for the line below the page."""
    located = pyqtSignal(object)
    """A geometry to zoom the map to."""

    def __init__(self, context: ReviewContext) -> None:
        super().__init__()
        self.context, self.survey = context, context.survey
        self.body, self.buttons = QHBoxLayout(), QHBoxLayout()
        self._sliders: list[tuple[QSlider, Any, Any]] = []
        below, column = QHBoxLayout(), QVBoxLayout(self)
        below.addLayout(self.buttons)
        below.addStretch(1)
        for name, less, more in (
            ("Brightness", Qt.Key.Key_Minus, Qt.Key.Key_Plus),
            ("Contrast", Qt.Key.Key_Comma, Qt.Key.Key_Period),
        ):
            slider = QSlider(Qt.Orientation.Horizontal)
            slider.setRange(-_LIGHT_STEPS, _LIGHT_STEPS)
            slider.setPageStep(1)
            slider.setMaximumWidth(90)
            slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            slider.setToolTip("Keys: " + ("- and +" if not self._sliders else ", and ."))
            slider.valueChanged.connect(self._apply_light)
            label = plain_label(name, wraps=False)
            below.addWidget(label)
            below.addWidget(slider)
            self._sliders.append((slider, less, more))
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addLayout(self.body, 1)
        column.addLayout(below)
        self._keys: dict[int, Callable[[], None]] = {}
        self._repeating: set[int] = set()
        for slider, less, more in self._sliders:
            for key, by in ((less, -1), (more, 1)):
                self.command(key, partial(_nudge, slider, by), repeats=True)
        self.command(Qt.Key.Key_Equal, self._keys[Qt.Key.Key_Plus], repeats=True)
        self.command("0", lambda: [slider.setValue(0) for slider, *_ in self._sliders])
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def refresh(self) -> None:
        """Called when the page is shown, or the survey has changed."""
        raise NotImplementedError

    def leave(self) -> None:
        """Save anything pending, before another page or program uses the survey."""

    def command(
        self,
        key: Any,
        action: Callable[[], object],
        text: str = "",
        tip: str = "",
        repeats: bool = False,
    ) -> Any:
        """Bind a key to an action. With a `text`, also add a button for it, and return that."""
        # Qt's key codes for capital letters and digits are their ASCII codes.
        code = ord(key) if isinstance(key, str) else int(key)
        self._keys[code] = guarded = partial(self.guarded, action)
        self._repeating |= {code} if repeats else set()
        if not text:
            return None
        made = button(f"{text} ({'Enter' if key == ENTER else key})", tip, guarded, key == ENTER)
        made.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        self.buttons.addWidget(made)
        return made

    def class_commands(self, choose: Callable[[str], None]) -> None:
        def numbered(place: int) -> None:
            if place < len(self.context.classes.labels):
                choose(self.context.classes.labels[place])

        def named() -> None:
            known = self.context.classes.labels
            label, given = QInputDialog.getItem(self, "Class", "Species or class:", known, 0, True)
            if given and label.strip():
                choose(self.context.classes.named(label))

        for place in range(9):
            self.command(str(place + 1), partial(numbered, place))
        self.command("L", named, "Class…", "Type a species or class that has no number key yet.")

    def guarded(self, action: Callable[[], object]) -> None:
        """Run a user's action, and show any ReviewError as a message."""
        self.said.emit("")
        try:
            action()
        except ReviewError as error:
            self.said.emit(str(error))
        self.setFocus()

    def _apply_light(self) -> None:
        brightness, contrast = (slider.value() for slider, *_ in self._sliders)
        self.context.light = Light(brightness * _LEVELS_PER_STEP, _CONTRAST_PER_STEP**contrast)
        self.update()

    def copy_light(self, other: Page) -> None:
        values = [slider.value() for slider, *_ in other._sliders]
        for (slider, *_), value in zip(self._sliders, values):
            slider.setValue(value)

    def event(self, event: Any) -> bool:
        """Handle the page's keys ahead of QGIS's shortcuts. A held verdict key counts only once."""
        if event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            key = int(ENTER if event.key() == Qt.Key.Key_Enter else event.key())
            control = event.modifiers() & Qt.KeyboardModifier.ControlModifier
            if key in self._keys and (not control or key == ord("Z")):
                event.accept()
                counts = key in self._repeating or not event.isAutoRepeat()
                if event.type() == QEvent.Type.KeyPress and counts:
                    self._keys[key]()
                return True
        return bool(super().event(event))


def _nudge(slider: QSlider, by: int) -> None:
    slider.setValue(slider.value() + by)
