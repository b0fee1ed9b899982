"""The check's progress: the count, a chart of its confidence interval, and the time left."""

from __future__ import annotations

import math
import re
from typing import Any

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QVBoxLayout, QWidget

from .marks import ACCENT, GOOD
from .page import counted, plain_label
from .service import Answer

_SHOWN_IN_CHART = re.compile("is wanted|windows? left")  # backend sentences to leave out
_MAX_TARGETS = 5  # the chart's half-height at most, in multiples of the target. Chosen by eye


def percent(share: float) -> str:
    return f"±{round(100 * share, 1):g}%"


def interval(progress: Answer) -> str:
    if progress["low"] is None:
        return "The interval appears after more windows are checked"
    return f"{progress['low']:,.0f} to {progress['high']:,.0f} (95% interval)"


def time_left(progress: Answer) -> str:
    if progress["state"] != "checking":
        return "You can stop"
    if progress["minutes_left"] is None:
        about = "" if progress["everything"] else "About "
        return f"{about}{counted(progress['windows_left'], 'window')} left"
    return f"About {counted(math.ceil(progress['minutes_left']), 'minute')} left"


class IntervalChart(QWidget):
    """The confidence interval after each window, narrowing towards the target precision."""

    def __init__(self) -> None:
        super().__init__()
        self.reached: dict[int, float] = {}
        self.progress: Answer = {}
        self.setFixedHeight(8 * self.fontMetrics().height())

    def paintEvent(self, event: Any) -> None:
        if not (progress := self.progress):
            return
        painter, target = QPainter(self), progress["precision"]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        area, done = QRectF(self.rect()), progress["windows"]
        painter.fillRect(area, self.palette().base())
        left = progress.get("windows_left") or 0
        across = area.width() / max(done + left, 1)
        widest = min(max([1.5 * target, 0.01, *self.reached.values()]), _MAX_TARGETS * target or 1)
        down, middle = 0.48 * area.height() / widest, area.center().y()

        def outline(steps: list[tuple[int, float]]) -> QPolygonF:
            upper = [QPointF(n * across, middle - share * down) for n, share in steps]
            return QPolygonF([*upper, *(QPointF(p.x(), 2 * middle - p.y()) for p in upper[::-1])])

        steps = sorted(self.reached.items())
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_faded(ACCENT, 40))  # the windows for which no interval is known
        painter.drawRect(QRectF(0, 0, min(self.reached, default=done) * across, area.height()))
        painter.setBrush(_faded(GOOD, 45))
        painter.drawRect(QRectF(0, middle - target * down, area.width(), 2 * target * down))
        if steps and left:
            painter.setBrush(_faded(ACCENT, 30))
            painter.drawPolygon(outline([steps[-1], (done + left, min(target, steps[-1][1]))]))
        colour = ACCENT if progress["state"] == "checking" else GOOD
        painter.setBrush(_faded(colour, 130))
        painter.setPen(QPen(QColor(colour), 2))
        painter.drawPolygon(outline(steps))
        painter.setPen(QPen(QColor(GOOD), 1, Qt.PenStyle.DashLine))
        for y in (middle - target * down, middle + target * down):
            painter.drawLine(QPointF(0, y), QPointF(area.width(), y))
        painter.setPen(self.palette().text().color())
        right = int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        painter.drawText(area.adjusted(0, 0, -4, 0), right, percent(target))


def _faded(name: str, alpha: int) -> QColor:
    colour = QColor(name)
    colour.setAlpha(alpha)
    return colour


class Progress(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.total, self.interval = plain_label(larger=1.9), plain_label()
        self.chart, self.reached = IntervalChart(), plain_label()
        self.left, self.words = plain_label(larger=1.25), plain_label()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        for part in (self.total, self.interval, self.chart, self.reached, self.left, self.words):
            column.addWidget(part)
        self._counted = ""

    def tell(self, progress: Answer, what: str) -> None:
        done, reached = progress["windows"], progress["reached"]
        before = self.chart.reached if what == self._counted else {}
        self.chart.reached = {n: share for n, share in before.items() if n < done}
        self.chart.reached.update({} if reached is None else {done: reached})
        self.chart.progress, self._counted = progress, what
        self.chart.update()
        total = progress["total"]
        draft = f"Draft: {progress['draft']:,.0f}"
        self.total.setText(draft if total is None else f"{total:,.0f} {what}")
        self.interval.setText(interval(progress))
        checking, left = progress["state"] == "checking", progress["windows_left"]
        windows = counted(done, "window")
        self.reached.setText(
            (f"{windows} checked" if reached is None else f"{percent(reached)} after {windows}")
            + (f", {left:,} to go" if checking and progress["minutes_left"] else "")
        )
        self.left.setText(time_left(progress))
        self.left.setStyleSheet("" if checking else f"color: {GOOD}")
        news = [one for one in progress["words"] if checking and not _SHOWN_IN_CHART.search(one)]
        self.words.setText(" ".join(news))
        self.words.setVisible(bool(news))
