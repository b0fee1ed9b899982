"""The grid of crops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QAbstractListModel, QModelIndex, QRectF, QSize, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPixmap
from qgis.PyQt.QtWidgets import QAbstractItemView, QListView

from .pictures import Answer, Pictures, pixmap_of, surroundings
from .survey import ACCEPTED, REJECTED, UNREVIEWED, Row, Survey

COLOURS = {UNREVIEWED: "#f0e442", ACCEPTED: "#009e73", REJECTED: "#d55e00"}
_MARKS = {ACCEPTED: "✓ ", REJECTED: "✗ "}
_SIDE_PX, _KEPT = 96, 1500


class Crops(QAbstractListModel):
    """Rows and their pictures are fetched only once they come into view."""

    def __init__(self, survey: Survey, pictures: Pictures) -> None:
        super().__init__()
        self._survey, self._pictures = survey, pictures
        self.fids: list[int] = []
        self._rows: dict[int, Row] = {}
        self._crops: dict[int, Answer] = {}

    def show(self, fids: Sequence[int]) -> None:
        self.beginResetModel()
        self._pictures.forget("crop")
        self.fids, self._rows = list(fids), {}
        self._crops = {fid: one for fid, one in self._crops.items() if one and fid in self.fids}
        self.endResetModel()

    def place_of(self, fid: int, or_at: int) -> int:
        if fid not in self.fids:
            self.beginInsertRows(QModelIndex(), or_at, or_at)
            self.fids.insert(or_at, fid)
            self.endInsertRows()
        return self.fids.index(fid)

    def at(self, place: int) -> Row:
        fid = self.fids[place]
        if fid not in self._rows:
            self._rows[fid] = self._survey.row("detections", fid)
        return self._rows[fid]

    def changed(self, fid: int) -> None:
        self._rows.pop(fid, None)
        if fid in self.fids:
            index = self.index(self.fids.index(fid))
            self.dataChanged.emit(index, index)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.fids)

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role not in (
            Qt.ItemDataRole.DisplayRole,
            Qt.ItemDataRole.DecorationRole,
            Qt.ItemDataRole.ToolTipRole,
        ):
            return None
        row = self.at(index.row())
        if role == Qt.ItemDataRole.DecorationRole:
            return self._drawn(row)
        if role == Qt.ItemDataRole.ToolTipRole:
            return self._crops.get(row.fid, {}).get("problem", "").replace("<", "&lt;")
        score = row["score"] if row["taught_score"] is None else row["taught_score"]
        number = "" if score is None else f" {score:.2f}"
        return f"{_MARKS.get(row['status'], '')}{row['label']}{number}"

    def _drawn(self, row: Row) -> QPixmap:
        if row.fid not in self._crops and row.box:
            if len(self._crops) > _KEPT:
                del self._crops[next(iter(self._crops))]
            self._crops[row.fid] = {}
            request = {
                "image": row["image"],
                "window": surroundings(row.box),
                "pixels": 2 * _SIDE_PX,
            }
            self._pictures.ask(("crop", row.fid), request, partial(self._arrived, row.fid))
        answer, picture = self._crops.get(row.fid, {"problem": ""}), QPixmap(_SIDE_PX, _SIDE_PX)
        picture.fill(QColor("#444444"))
        painter, colour = QPainter(picture), QColor(COLOURS.get(row["status"], "#ffffff"))
        painter.setPen(colour)
        if "pixmap" in answer and row.box:
            whole = surroundings(row.box)
            zoom = _SIDE_PX / (whole[2] - whole[0])

            def placed(box: Sequence[float]) -> QRectF:
                x0, y0, x1, y1 = ((value - whole[n % 2]) * zoom for n, value in enumerate(box))
                return QRectF(x0, y0, x1 - x0, y1 - y0)

            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(
                placed(answer["window"]), answer["pixmap"], QRectF(answer["pixmap"].rect())
            )
            painter.drawRect(placed(row.box))
        else:
            painter.drawText(
                picture.rect(), Qt.AlignmentFlag.AlignCenter, "no picture" if answer else "…"
            )
        if row["status"] in _MARKS:
            painter.setPen(QPen(colour, 8))
            painter.drawRect(picture.rect())
        painter.end()
        return picture

    def _arrived(self, fid: int, answer: Answer) -> None:
        if "jpeg" in answer:
            answer = {"pixmap": pixmap_of(answer), "window": answer["window"]}
        self._crops[fid] = answer
        self.changed(fid)


class Grid(QListView):
    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setMovement(QListView.Movement.Static)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(_SIDE_PX, _SIDE_PX))
        self.setGridSize(QSize(_SIDE_PX + 12, _SIDE_PX + 14 + self.fontMetrics().height()))
        self.setStyleSheet("QListView::item:selected { background: #0072b2; color: white; }")

    def keyboardSearch(self, search: str) -> None:
        """Letters are verdicts here."""
