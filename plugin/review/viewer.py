"""The source photo or raster, with its boxes. The scene is in the image's own pixels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QPoint, QPointF, QRectF, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPixmap
from qgis.PyQt.QtWidgets import QGraphicsScene, QGraphicsView

from .grid import COLOURS
from .pictures import Answer, Pictures, pixmap_of
from .survey import Row

_SETTLE_MS, _CLICK_PX, _WIDEST_PX, _FAR = 60, 5, 12_000, 1e7


def rectangle(box: Sequence[float]) -> QRectF:
    return QRectF(QPointF(box[0], box[1]), QPointF(box[2], box[3]))


class Viewer(QGraphicsView):
    """Drag to pan, and turn the wheel to zoom. Only what is in view is fetched."""

    clicked, drawn = pyqtSignal(float, float), pyqtSignal(list)

    def __init__(self) -> None:
        super().__init__()
        self.setScene(QGraphicsScene(-_FAR, -_FAR, 2 * _FAR, 2 * _FAR, self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self.setResizeAnchor(QGraphicsView.ViewportAnchor.AnchorViewCenter)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumSize(120, 140)
        self.pictures: Pictures | None = None
        self.image, self.size_px, self._problem = "", [0, 0], ""
        self._patches: list[tuple[QRectF, QPixmap]] = []
        self._boxes: Sequence[Row] = ()
        self._current: Row | None = None
        self._pressed: QPoint | None = None
        self._last, self._band, self._framed = QPoint(), QRectF(), QRectF()
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._fetch)

    def look_at(self, image: str, window: Sequence[float] | None) -> None:
        """With no window, the view stays as it is."""
        if image != self.image:
            self.image, self.size_px, self._patches, self._problem = image, [0, 0], [], ""
        if window:
            self._framed = rectangle(window)
            self.fitInView(self._framed, Qt.AspectRatioMode.KeepAspectRatio)
        self._moved()

    def mark(self, boxes: Sequence[Row], current: Row | None) -> None:
        self._boxes, self._current = boxes, current
        self.viewport().update()

    def visible(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    def shows(self, box: Sequence[float] | None) -> bool:
        return bool(box and self.visible().adjusted(-1, -1, 1, 1).contains(rectangle(box)))

    def _moved(self) -> None:
        self._timer.start(_SETTLE_MS)
        self.viewport().update()

    def _fetch(self) -> None:
        if self.pictures and self.image:
            side = max(self.viewport().width(), self.viewport().height()) * self.devicePixelRatioF()
            request = {
                "image": self.image,
                "window": list(self.visible().getCoords()),
                "pixels": side,
            }
            self.pictures.ask(
                ("view", id(self)), request, partial(self._arrived, self.image), first=True
            )

    def _arrived(self, image: str, answer: Answer) -> None:
        if image == self.image:
            self._problem = answer.get("problem", "")
            if "jpeg" in answer:
                self._patches = [
                    *self._patches[-3:],
                    (rectangle(answer["window"]), pixmap_of(answer)),
                ]
                self.size_px = answer["size"]
            self.viewport().update()

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, QColor("#303030"))
        for place, pixmap in self._patches:
            painter.drawPixmap(place, pixmap, QRectF(pixmap.rect()))

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        for row in self._boxes:
            if row.box:
                width = 3 if self._current and row.fid == self._current.fid else 1
                colour = COLOURS.get(row["status"], "#56b4e9")
                for pen in (QPen(QColor("black"), width + 2), QPen(QColor(colour), width)):
                    pen.setCosmetic(True)
                    painter.setPen(pen)
                    painter.drawRect(rectangle(row.box))
        painter.setPen(QPen(QColor("white"), 0))
        painter.drawRect(self._band)
        painter.resetTransform()
        centred = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
        painter.drawText(
            self.viewport().rect(),
            centred,
            self._problem or ("Loading…" if self.image and not self._patches else ""),
        )

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        if not self._framed.isNull():
            self.fitInView(self._framed, Qt.AspectRatioMode.KeepAspectRatio)
        self._moved()

    def wheelEvent(self, event: Any) -> None:
        zoom = 1.0015 ** event.angleDelta().y()
        if 16 < self.visible().width() / zoom < _WIDEST_PX:
            self.scale(zoom, zoom)
            self._framed = QRectF()
            self._moved()

    def mousePressEvent(self, event: Any) -> None:
        self._pressed = self._last = event.pos()

    def mouseMoveEvent(self, event: Any) -> None:
        if self._pressed is None:
            super().mouseMoveEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._band = QRectF(
                self.mapToScene(self._pressed), self.mapToScene(event.pos())
            ).normalized()
            self.viewport().update()
        else:
            step, self._last, self._framed = self._last - event.pos(), event.pos(), QRectF()
            for bar, by in (
                (self.horizontalScrollBar(), step.x()),
                (self.verticalScrollBar(), step.y()),
            ):
                bar.setValue(bar.value() + by)
            self._moved()

    def mouseReleaseEvent(self, event: Any) -> None:
        pressed, band, self._pressed, self._band = self._pressed, self._band, None, QRectF()
        if pressed is None or event.button() != Qt.MouseButton.LeftButton:
            return
        if (event.pos() - pressed).manhattanLength() < _CLICK_PX:
            place = self.mapToScene(event.pos())
            self.clicked.emit(place.x(), place.y())
        elif not band.isEmpty():
            self.drawn.emit(list(band.getCoords()))

    def mouseDoubleClickEvent(self, event: Any) -> None:
        """It must not count as a second click, which would add a second animal."""
