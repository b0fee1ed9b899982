"""A mark on an animal, and the classes that it can have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from qgis.PyQt.QtCore import QPointF
from qgis.PyQt.QtGui import QColor

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
GOOD, WRONG, ACCENT = "#009e73", "#d55e00", "#0072b2"
_OF_CLASSES = "#f0e442", "#56b4e9", "#cc79a7", "#e69f00", GOOD, ACCENT, "#ffffff"  # as on the map


@dataclass(frozen=True)
class Mark:
    box: Sequence[float]
    label: str
    key: Any = None
    """What its page knows it by. None for one that a person has added and not yet saved."""
    removed: bool = False
    outside: bool = False
    """It is shown for context, and cannot be changed."""

    @property
    def middle(self) -> QPointF:
        return QPointF((self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2)


class Classes:
    """In the order of their number keys, which stays as it is while a survey is open."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.labels: list[str] = []
        for label in [*labels] or ["animal"]:
            self.named(label)
        self.for_new = self.labels[0]

    def named(self, label: str) -> str:
        """The known spelling of a label. An unknown one becomes a class."""
        label = " ".join(label.split())
        for known in self.labels:
            if known.casefold() == label.casefold():
                return known
        self.labels.append(label)
        return label

    def number(self, label: str) -> int:
        return self.labels.index(self.named(label)) + 1

    def colour(self, label: str) -> QColor:
        return QColor(_OF_CLASSES[(self.number(label) - 1) % len(_OF_CLASSES)])
