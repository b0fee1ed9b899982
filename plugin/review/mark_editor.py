"""The base of the Window and Images pages: click to add or remove a mark, and set its class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from qgis.core import QgsGeometry
from qgis.PyQt.QtCore import QPointF, Qt
from qgis.PyQt.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from qgis.PyQt.QtWidgets import QFrame, QGridLayout, QScrollArea, QVBoxLayout, QWidget

from .canvas import Canvas
from .marks import Mark
from .page import ENTER, HIDE_TIP, Page, ReviewContext, button
from .rows import holds
from .service import Answer
from .survey_reader import ReviewError

EDGE_RULE = "An animal belongs to the window that holds the middle of its body."
_SIDE_LETTERS = 36  # the side panel's width in characters, chosen by eye


class MarkEditor(Page):
    def __init__(self, context: ReviewContext, accept: str, tip: str) -> None:
        super().__init__(context)
        self.canvas, self.animal_px = Canvas(context), 40.0
        self.side, self._legend, inner = QVBoxLayout(), QGridLayout(), QWidget()
        column = QVBoxLayout(inner)
        column.setContentsMargins(6, 2, 2, 0)
        column.addLayout(self.side)
        column.addStretch(1)
        column.addLayout(self._legend)
        self._legend.setSpacing(2)
        self.panel = QScrollArea()
        self.panel.setWidget(inner)
        self.panel.setWidgetResizable(True)
        self.panel.setFrameShape(QFrame.Shape.NoFrame)
        self.panel.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.panel.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.panel.setFixedWidth(_SIDE_LETTERS * self.fontMetrics().horizontalAdvance("n"))
        self.body.addWidget(self.canvas, 1)
        self.body.addWidget(self.panel)
        self.accepting = self.command(ENTER, self._accept, accept, tip)
        self.command("Z", self.undo, "Undo", "Undo the last click, or the last Enter.")
        self.command("H", self._hide, "Hide marks", HIDE_TIP)
        self.class_commands(self._choose)
        self.command(
            "W", self.whole, "Whole", "Show the whole frame again, after zooming or panning."
        )
        self.command("M", self._locate, "Map", "Show this place on the map.")
        self.canvas.clicked.connect(lambda place: self.guarded(partial(self._clicked, place)))
        self.canvas.drawn.connect(lambda box: self.guarded(partial(self._add, box)))
        self.canvas.right_clicked.connect(
            lambda: self.guarded(lambda: self._choose(context.classes.for_new))
        )

    def accept(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        raise NotImplementedError

    def add(self, mark: Mark) -> None:
        raise NotImplementedError

    def change(self, mark: Mark, label: str, removed: bool) -> None:
        raise NotImplementedError

    def whole(self) -> None:
        self.canvas.fit()

    def show_marks(self, marks: Sequence[Mark]) -> None:
        self.canvas.marks, classes = marks, self.context.classes
        self.canvas.update()
        own = Counter(classes.named(one.label) for one in marks if not (one.removed or one.outside))
        for place, label in enumerate(classes.labels):
            if place == self._legend.count():
                tip = (
                    "Give new marks this class. To change a mark, point at it and press the number."
                )
                made = button("", tip, partial(self.guarded, partial(self._choose, label)))
                made.setCheckable(True)
                made.setIcon(_ring(classes.colour(label)))
                made.setStyleSheet("text-align: left; padding: 3px 6px")
                self._legend.addWidget(made, place, 0)
            entry = self._legend.itemAt(place).widget()
            entry.setText(f"{place + 1}   {label.replace('&', '&&')}: {own[label]} here")
            entry.setChecked(label == classes.for_new)

    def place_of(self, box: Sequence[float], points: bool) -> Answer:
        """Ask the backend for a box's ground geometry. It blocks, to keep actions in order."""
        request = {"image": self.canvas.image, "place": list(box), "points": points}
        answer = self.context.pictures.now(request)
        if "problem" in answer:
            raise ReviewError(answer["problem"])
        return answer

    def _accept(self) -> None:
        if self.canvas.image and not self.canvas.picture:
            self.said.emit("The picture has not loaded yet, so it cannot be accepted.")
            self.context.pictures.retry()
            self.canvas.fit()
        else:
            self.accept()

    def _hide(self) -> None:
        self.canvas.hidden = not self.canvas.hidden
        self.canvas.update()

    def _locate(self) -> None:
        if self.canvas.image:
            box = self.canvas.frame or self.canvas.visible().getCoords()
            self.located.emit(QgsGeometry.fromWkt(self.place_of(box, False)["wkt"] or ""))

    def _choose(self, label: str) -> None:
        if mark := self.canvas.hovered:
            self.change(mark, label, False)
        else:
            self.context.classes.for_new = label
            self.show_marks(self.canvas.marks)

    def _clicked(self, place: QPointF) -> None:
        if self.canvas.hidden:
            # Clicking an animal whose mark is hidden should reveal the mark, not remove it.
            self.canvas.hidden = False
            if self.canvas.hovered:
                return
        if mark := self.canvas.hovered:
            self.change(mark, mark.label, not mark.removed)
        else:
            x, y, half = place.x(), place.y(), self.animal_px / 2
            self._add([x - half, y - half, x + half, y + half])

    def _add(self, box: Sequence[float]) -> None:
        if not (picture := self.canvas.picture):
            return
        size, frame = picture.answer["size"], self.canvas.frame
        if not holds([0, 0, *size], box):
            return
        clipped = [round(min(max(value, 0), size[n % 2]), 2) for n, value in enumerate(box)]
        if frame and not (holds(frame, box) and holds(frame, clipped)):
            self.said.emit(f"That is outside the frame, so it is not counted here. {EDGE_RULE}")
        else:
            self.canvas.hidden = False
            self.add(Mark(clipped, self.context.classes.for_new))


def _ring(colour: QColor) -> QIcon:
    icon = QPixmap(32, 32)
    icon.fill(QColor(0, 0, 0, 0))
    painter = QPainter(icon)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for pen in (QPen(QColor("black"), 8), QPen(colour, 5)):
        painter.setPen(pen)
        painter.drawEllipse(5, 5, 22, 22)
    painter.end()
    return QIcon(icon)
