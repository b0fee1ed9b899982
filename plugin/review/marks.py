"""A mark on an animal, and the classes that it can have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from qgis.PyQt.QtCore import QPointF
from qgis.PyQt.QtGui import QColor

from .rows import centre

# Okabe and Ito's colour-blind-safe palette.
GOOD, WRONG, ACCENT = "#009e73", "#d55e00", "#0072b2"
_CLASS_COLOURS = (
    "#f0e442",
    "#56b4e9",
    "#cc79a7",
    "#e69f00",
    GOOD,
    ACCENT,
    "#ffffff",
)  # as on the map


@dataclass(frozen=True)
class Mark:
    box: Sequence[float]
    label: str
    key: Any = None
    """The detection's id, or None for an animal that was added and is not yet saved."""
    removed: bool = False
    outside: bool = False
    """Whether it is outside the window. Such a mark is only context, and cannot be changed."""

    @property
    def middle(self) -> QPointF:
        return QPointF(*centre(self.box))


class Classes:
    """The class labels in the order of their number keys, which is fixed while a survey is open."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.labels: list[str] = []
        for label in [*labels] or ["animal"]:
            self.named(label)
        self.for_new = self.labels[0]

    def named(self, label: str) -> str:
        """The existing class for a label, ignoring case and spaces. A new label is added."""
        label = " ".join(label.split())
        for known in self.labels:
            if known.casefold() == label.casefold():
                return known
        self.labels.append(label)
        return label

    def number(self, label: str) -> int:
        return self.labels.index(self.named(label)) + 1

    def colour(self, label: str) -> QColor:
        return QColor(_CLASS_COLOURS[(self.number(label) - 1) % len(_CLASS_COLOURS)])
