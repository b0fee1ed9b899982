"""A grid of crops that fills its space. It never scrolls, so none is accepted unseen."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from qgis.PyQt.QtCore import QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QTransform
from qgis.PyQt.QtWidgets import QWidget

from .canvas import BACKDROP, CENTRED
from .marks import WRONG
from .page import ReviewContext
from .pictures import Part, Picture, rectangle, surroundings
from .rows import Row

_CROP_PX = 132  # a crop's side on screen, chosen by eye: a 40 px seal is shown at nearly 2x
_MIN_CROPS = 40  # per sheet, even on a small screen. A guess at what one glance takes in
_GAP_PX = 3  # around each crop, chosen by eye
_CONFLICT_LINES = 3  # lines under a crop for the reviewers' verdicts. A guess


@dataclass
class Crop:
    row: Row
    part: Part
    label: str
    wrong: bool
    said: str = ""
    """The reviewers' verdicts in words, if they conflict."""


class CropGrid(QWidget):
    clicked, opened, resized = pyqtSignal(), pyqtSignal(), pyqtSignal()

    def __init__(self, context: ReviewContext) -> None:
        super().__init__()
        self._context = context
        self.crops: list[Crop] = []
        self.place, self.notice, self.disputed = 0, "", False
        context.pictures.arrived.connect(self._arrived)
        self.setMouseTracking(True)
        self.setMinimumSize(480, 240)

    @property
    def shape(self) -> tuple[int, int]:
        """Columns and rows. Conflicts get larger cells, to fit the reviewers' verdicts."""
        side = _CROP_PX * (1.7 if self.disputed else 1)
        columns = max(round(self.width() / side), 1 if self.disputed else 8)
        rows = max(round(self.height() / (side + self._caption_px)), 1)
        return columns, rows if self.disputed else max(rows, math.ceil(_MIN_CROPS / columns))

    @property
    def current(self) -> Crop | None:
        return self.crops[self.place] if self.place < len(self.crops) else None

    @property
    def _caption_px(self) -> int:
        return int(self.fontMetrics().height() * (1 + _CONFLICT_LINES * self.disputed) + 2)

    def part(self, row: Row) -> Part:
        pixels = round(_CROP_PX * (2 if self.disputed else 1.2) * self.devicePixelRatioF())
        return Part(row["image"], tuple(surroundings(row.box or ())), pixels, described=True)

    def picture(self, crop: Crop) -> Picture | None:
        return self._context.pictures.get(crop.part)

    def cell(self, place: int) -> QRectF:
        columns, rows = self.shape
        width = self.width() / columns
        height = self.height() / max(rows, math.ceil(len(self.crops) / columns))
        cell = QRectF(place % columns * width, place // columns * height, width, height)
        return cell.adjusted(_GAP_PX, _GAP_PX, -_GAP_PX, -_GAP_PX)

    def move_by(self, across: int, down: int) -> None:
        if 0 <= (place := self.place + across + down * self.shape[0]) < len(self.crops):
            self.place = place
            self.update()

    def _arrived(self, part: Part) -> None:
        for place, crop in enumerate(self.crops):
            if crop.part == part:
                self.update(self.cell(place).toAlignedRect())

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor(BACKDROP))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setPen(QColor("white"))
        if not self.crops:
            painter.drawText(self.rect(), CENTRED, self.notice)
        for place, crop in enumerate(self.crops):
            if (cell := self.cell(place)).intersects(QRectF(event.rect())):
                self._paint(painter, crop, cell)
        if self.current:
            painter.setPen(QPen(QColor("white"), 2))
            painter.drawRect(self.cell(self.place).adjusted(-1, -1, 1, 1))

    def _paint(self, painter: QPainter, crop: Crop, cell: QRectF) -> None:
        area, picture = cell.adjusted(0, 0, 0, -self._caption_px), self.picture(crop)
        colour = QColor(WRONG) if crop.wrong else self._context.classes.colour(crop.label)
        painter.setPen(QColor("white"))
        painter.setClipRect(area)
        if not picture or picture.problem:
            painter.drawText(area, CENTRED, "No picture" if picture else "…")
        else:
            whole = rectangle(crop.part.box)
            zoom = max(area.width(), area.height()) / whole.width()
            corner = area.center() - whole.center() * zoom
            screen = QTransform(zoom, 0, 0, zoom, corner.x(), corner.y())
            painter.drawImage(screen.mapRect(picture.place), picture.under(self._context.light))
            painter.setPen(colour)
            painter.drawRect(screen.mapRect(rectangle(crop.row.box or ())))
        if crop.wrong:
            painter.fillRect(area, QColor(0, 0, 0, 90))
            painter.setPen(QPen(colour, 4))
            painter.drawRect(area.adjusted(2, 2, -2, -2))
            painter.drawLine(area.topLeft(), area.bottomRight())
            painter.drawLine(area.topRight(), area.bottomLeft())
        painter.setClipping(False)
        row, metrics = crop.row, self.fontMetrics()
        score = row["score"] if row["taught_score"] is None else row["taught_score"]
        if score is not None:
            badge = QRectF(
                area.x(), area.y(), metrics.horizontalAdvance(" 0.00 "), metrics.height()
            )
            painter.fillRect(badge, QColor(0, 0, 0, 150))
            painter.setPen(QColor("white"))
            painter.drawText(badge, CENTRED, f"{score:.2f}")
        box = rectangle(row.box or ())
        metres = row["length_m"]
        length = f"{metres:.2f} m" if metres else f"{max(box.width(), box.height()):.0f} px"
        line = QRectF(area.x() + 2, area.bottom() + 1, area.width() - 4, metrics.height())
        room = int(line.width()) - metrics.horizontalAdvance(f" {length}")
        name = "wrong" if crop.wrong else crop.label * (len(self._context.classes.labels) > 1)
        painter.setPen(colour)
        painter.drawText(line, 0, metrics.elidedText(name, Qt.TextElideMode.ElideRight, room))
        painter.setPen(QColor("white"))
        painter.drawText(line, int(Qt.AlignmentFlag.AlignRight), length)
        said = QRectF(line.bottomLeft(), cell.bottomRight())
        painter.drawText(said, int(Qt.TextFlag.TextWordWrap), crop.said.replace("; ", "\n"))

    def _point_at(self, event: Any) -> bool:
        for place in range(len(self.crops)):
            if self.cell(place).contains(QPointF(event.pos())):
                if place != self.place:
                    self.move_by(place - self.place, 0)
                return True
        return False

    def mouseMoveEvent(self, event: Any) -> None:
        self._point_at(event)

    def mousePressEvent(self, event: Any) -> None:
        if self._point_at(event):
            (self.opened if event.button() == Qt.MouseButton.RightButton else self.clicked).emit()

    def resizeEvent(self, event: Any) -> None:
        self.resized.emit()
