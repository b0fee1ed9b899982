"""A part of a photo or raster, with its marks, its frame and a scale bar."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from qgis.PyQt.QtCore import QLineF, QPoint, QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QPainter, QPainterPath, QPen, QTransform
from qgis.PyQt.QtWidgets import QWidget

from .marks import WRONG, Mark
from .page import ReviewContext, one_shot_timer
from .pictures import Part, Picture, rectangle

BACKDROP = "#202124"
CENTRED = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
# All of these were chosen by eye.
_SETTLE_MS = 60  # the pause after a pan or zoom before a sharper picture is fetched
_CLICK_PX = 8  # screen pixels: a press that moves less than this is a click, not a drag
_RING_PX = 5, 10  # screen pixels: the smallest and largest radius of a mark
_BAR_PX = 160  # screen pixels: the longest scale bar
_NARROWEST_PX = 16  # image pixels across the canvas, fully zoomed in
_WIDEST_PX = 20_000  # the same, fully zoomed out


class Canvas(QWidget):
    """Drag to pan, and turn the wheel to zoom. Only what is in view is fetched."""

    clicked = pyqtSignal(QPointF)
    drawn = pyqtSignal(list)
    """A box was drawn with Shift and a drag."""
    right_clicked = pyqtSignal()
    resized = pyqtSignal()

    def __init__(self, context: ReviewContext) -> None:
        super().__init__()
        self._context = context
        self.image, self.notice = "", ""
        self.marks: Sequence[Mark] = ()
        self.frame: Sequence[float] | None = None
        """The window being checked. The image outside it is dimmed."""
        self.highlighted: Any = None
        """The key of a mark whose box is drawn."""
        self.hidden = False
        self._framed: Sequence[float] | None = None
        self._middle, self._zoom, self._moved = QPointF(), 1.0, False
        self._wanted: Part | None = None
        self._pictures: list[Picture] = []
        self._pointer: QPointF | None = None
        self._pressed: QPoint | None = None
        self._dragged, self._band = False, QRectF()
        self._timer = one_shot_timer(self, self._fetch)
        context.pictures.arrived.connect(self._arrived)
        self.setMouseTracking(True)
        self.setMinimumSize(160, 120)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def look_at(self, image: str, box: Sequence[float] | None = None) -> None:
        """Show a box of an image. With no image, only `notice` is shown."""
        if (image, box) != (self.image, self._framed):
            self._pictures = []
        self.image, self._framed, self.hidden = image, box, False
        self.fit()

    def fit(self) -> None:
        self._moved = False
        if self._framed:
            self._middle, self._zoom = self._fitted(self._framed)
        self._fetch()

    def part(self, image: str, box: Sequence[float]) -> Part:
        """The part that `look_at` would need, so that it can be fetched in advance."""
        return self._part(image, *self._fitted(box))

    @property
    def picture(self) -> Picture | None:
        """The latest picture of this view, or None if it is still loading or has failed."""
        return self._pictures[-1] if self._pictures and not self._pictures[-1].problem else None

    @property
    def hovered(self) -> Mark | None:
        """The nearest mark within reach of the pointer."""
        if self._pointer is None or self.hidden:
            return None
        near = []
        for place, mark in enumerate(self.marks):
            off = QLineF(self.to_screen(mark.middle), self._pointer).length()
            side = min(mark.box[2] - mark.box[0], mark.box[3] - mark.box[1]) * self._zoom
            if not mark.outside and off <= max(self._radius(mark) + 3, 0.3 * side):
                near.append((off, place))
        return self.marks[min(near)[1]] if near else None

    def to_screen(self, place: QPointF) -> QPointF:
        return (place - self._middle) * self._zoom + QRectF(self.rect()).center()

    def to_image(self, place: QPointF) -> QPointF:
        return (place - QRectF(self.rect()).center()) / self._zoom + self._middle

    def visible(self) -> QRectF:
        return self._transform().inverted()[0].mapRect(QRectF(self.rect()))

    def _transform(self) -> QTransform:
        corner = self.to_screen(QPointF())
        return QTransform(self._zoom, 0, 0, self._zoom, corner.x(), corner.y())

    def _fitted(self, box: Sequence[float]) -> tuple[QPointF, float]:
        wanted = rectangle(box)
        across, down = max(wanted.width(), 1), max(wanted.height(), 1)
        return wanted.center(), min(self.width() / across, self.height() / down)

    def _part(self, image: str, middle: QPointF, zoom: float) -> Part:
        x, y = self.width() / zoom / 2, self.height() / zoom / 2
        box = middle.x() - x, middle.y() - y, middle.x() + x, middle.y() + y
        return Part(image, box, round(max(self.width(), self.height()) * self.devicePixelRatioF()))

    def _fetch(self) -> None:
        self._wanted = self._part(self.image, self._middle, self._zoom) if self.image else None
        if self._wanted and self.isEnabled():
            self._context.pictures.fetch([self._wanted], first=True)
            self._arrived(self._wanted)
        self.update()

    def _arrived(self, part: Part) -> None:
        if part == self._wanted and (picture := self._context.pictures.get(part)):
            # Keep the first picture, which covers the whole frame, under the zoomed-in ones.
            loaded = [one for one in self._pictures if one is not picture and not one.problem]
            self._pictures = [*loaded[:1], *loaded[1:][-2:], picture]
            self.update()

    def _radius(self, mark: Mark) -> float:
        side = max(mark.box[2] - mark.box[0], mark.box[3] - mark.box[1]) * self._zoom
        return min(max(side / 7, _RING_PX[0]), _RING_PX[1])

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor(BACKDROP))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        if not (picture := self.picture):
            waiting = self._pictures[-1].problem if self._pictures else "Loading…"
            painter.setPen(QColor("white"))
            room = self.rect().adjusted(self.width() // 5, 0, -self.width() // 5, 0)
            painter.drawText(room, CENTRED, waiting if self.image else self.notice)
            return
        screen = self._transform()
        for one in self._pictures:
            painter.drawImage(screen.mapRect(one.place), one.under(self._context.light))
        if self.frame:
            around, frame = QPainterPath(), screen.mapRect(rectangle(self.frame))
            around.addRect(QRectF(self.rect()).united(frame))
            around.addRect(frame)
            painter.fillPath(around, QColor(0, 0, 0, 95))
            for pen in _outlined(QColor("white"), 1):
                painter.setPen(pen)
                painter.drawRect(frame)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        hovered = self.hovered
        for mark in () if self.hidden else self.marks:
            boxed = mark is hovered or (mark.key is not None and mark.key == self.highlighted)
            self._paint_mark(painter, mark, screen.mapRect(rectangle(mark.box)), boxed)
        painter.setOpacity(1)
        if not self._band.isNull():
            painter.setPen(QColor("white"))
            painter.drawRect(screen.mapRect(self._band))
        self._paint_scale(painter, picture.answer.get("metres_per_px"))

    def _paint_mark(self, painter: QPainter, mark: Mark, box: QRectF, boxed: bool) -> None:
        classes, middle, radius = self._context.classes, box.center(), self._radius(mark)
        painter.setOpacity(0.45 if mark.outside else 1)
        for pen in _outlined(QColor(WRONG) if mark.removed else classes.colour(mark.label), 2):
            painter.setPen(pen)
            if boxed:
                painter.drawRect(box)
            if mark.removed:
                for arm in (QPointF(radius, radius) * 0.7, QPointF(radius, -radius) * 0.7):
                    painter.drawLine(middle - arm, middle + arm)
            elif mark.key is None or mark.key != self.highlighted:
                painter.drawEllipse(middle, radius, radius)
        if len(classes.labels) > 1 and not mark.removed:
            corner, number = middle + QPointF(radius + 1, -radius / 2), classes.number(mark.label)
            for colour, shift in ((QColor("black"), 1), (classes.colour(mark.label), 0)):
                painter.setPen(colour)
                painter.drawText(corner + QPointF(shift, shift), str(number))

    def _paint_scale(self, painter: QPainter, metres_per_px: float | None) -> None:
        per_px = (metres_per_px or 1) / self._zoom
        length = round_length(_BAR_PX * per_px)
        text = f"{length:g} {'m' if metres_per_px else 'pixels'}"
        text += ". Marks are hidden (H)" if self.hidden else ""
        bar, line = length / per_px, self.fontMetrics().height()
        width = max(bar, self.fontMetrics().horizontalAdvance(text))
        left, bottom = 16, self.height() - 14
        panel = QRectF(left - 8, bottom - line - 8, width + 16, line + 16)
        painter.fillRect(panel, QColor(0, 0, 0, 150))
        painter.fillRect(QRectF(left, bottom, bar, 3), QColor("white"))
        painter.setPen(QColor("white"))
        painter.drawText(QPointF(left, bottom - 6), text)

    def resizeEvent(self, event: Any) -> None:
        if self._framed and not self._moved:
            self._middle, self._zoom = self._fitted(self._framed)
        self._timer.start(_SETTLE_MS)
        self.resized.emit()

    def _move_to(self, middle: QPointF) -> None:
        self._middle, self._moved = middle, True
        self._timer.start(_SETTLE_MS)
        self.update()

    def wheelEvent(self, event: Any) -> None:
        zoom = self._zoom * 1.0015 ** event.angleDelta().y()
        if self.picture and _NARROWEST_PX < self.width() / zoom < _WIDEST_PX:
            held, self._zoom = self.to_image(event.position()), zoom
            self._move_to(self._middle + held - self.to_image(event.position()))

    def mousePressEvent(self, event: Any) -> None:
        self._pointer, self._dragged = QPointF(event.pos()), False
        if event.button() == Qt.MouseButton.RightButton:
            self.right_clicked.emit()
        elif self.picture:
            self._pressed = event.pos()

    def mouseMoveEvent(self, event: Any) -> None:
        last, before, self._pointer = self._pointer, self.hovered, QPointF(event.pos())
        if self._pressed is not None and last is not None:
            self._dragged |= (event.pos() - self._pressed).manhattanLength() >= _CLICK_PX
            if self._dragged and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                corners = self.to_image(QPointF(self._pressed)), self.to_image(self._pointer)
                self._band = QRectF(*corners).normalized()
                self.update()
            elif self._dragged:
                self._move_to(self._middle + (last - self._pointer) / self._zoom)
        elif self.hovered is not before:
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        pressed, band, self._pressed, self._band = self._pressed, self._band, None, QRectF()
        if not band.isEmpty():
            self.drawn.emit(list(band.getCoords()))
        elif pressed is not None and not self._dragged:
            self._pointer = QPointF(pressed)
            self.clicked.emit(self.to_image(self._pointer))
        self.update()

    def mouseDoubleClickEvent(self, event: Any) -> None:
        """Ignore it: a second click would undo the first."""

    def leaveEvent(self, event: Any) -> None:
        self._pointer = None
        self.update()


def round_length(most: float) -> float:
    """The greatest of 1, 2 or 5 times a power of ten that is no more than `most`."""
    power = 10 ** math.floor(math.log10(most))
    return float(max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most))


def _outlined(colour: QColor, width: float) -> tuple[QPen, QPen]:
    """A dark outline and a coloured pen, which together show on both snow and water."""
    return QPen(QColor(0, 0, 0, 190), width + 2), QPen(colour, width)
