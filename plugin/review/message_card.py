"""A message or question, with buttons, shown in place of a picture."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QFrame, QHBoxLayout, QVBoxLayout, QWidget

from .page import plain_label


class Card(QFrame):
    def __init__(self, *choices: QWidget) -> None:
        super().__init__()
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.title, self.text, self._choices = plain_label(larger=2.6), plain_label(), choices
        font = self.text.font()
        font.setPointSizeF(1.25 * font.pointSizeF())
        self.text.setFont(font)
        inner, row, outer = QVBoxLayout(), QHBoxLayout(), QHBoxLayout(self)
        inner.setSpacing(16)
        inner.addStretch(2)
        for label in (self.title, self.text):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            inner.addWidget(label)
        row.addStretch(1)
        for choice in choices:
            choice.setMinimumHeight(2 * self.fontMetrics().height())
            row.addWidget(choice)
        row.addStretch(1)
        inner.addLayout(row)
        inner.addStretch(3)
        outer.addStretch(1)
        outer.addLayout(inner, 4)
        outer.addStretch(1)

    def tell(self, title: str, text: str = "", *choices: QWidget, colour: str = "") -> None:
        self.title.setText(title)
        self.title.setStyleSheet(f"color: {colour}" if colour else "")
        self.text.setText(text)
        for choice in self._choices:
            choice.setVisible(choice in choices)
