"""Pictures from the backend, as the detector saw them, with prefetching and an LRU cache."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsImageOperation
from qgis.PyQt.QtCore import QPointF, QRectF, pyqtSignal
from qgis.PyQt.QtGui import QImage

from .rows import centre
from .service import Answer, Service

_MARGIN = 0.5  # body lengths around a crop. A guess at what tells an animal from a rock
_KEPT_BYTES = 250_000_000  # about 30 windows of a 1920 x 1080 screen, or 2,000 crops


def rectangle(box: Sequence[float]) -> QRectF:
    return QRectF(QPointF(box[0], box[1]), QPointF(box[2], box[3]))


def surroundings(box: Sequence[float], margin: float = _MARGIN) -> list[float]:
    """A square around a box, with a margin in body lengths."""
    x, y = centre(box)
    half = max(box[2] - box[0], box[3] - box[1], 4) * (0.5 + margin)
    return [x - half, y - half, x + half, y + half]


class Part(NamedTuple):
    """A box of an image, to be shown about `pixels` wide or high."""

    image: str
    box: tuple[float, ...]
    pixels: int
    described: bool = False
    """Whether to fetch its appearance descriptor too, for sorting by likeness."""


class Light(NamedTuple):
    brightness: int = 0
    """Grey levels to add."""
    contrast: float = 1


@dataclass
class Picture:
    answer: Answer
    pixels: QImage
    _lit: dict[Light, QImage] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        return str(self.answer.get("problem", ""))

    @property
    def place(self) -> QRectF:
        """The area that it shows, in the source image's pixels."""
        return rectangle(self.answer["window"])

    def under(self, light: Light) -> QImage:
        """The pixels with this brightness and contrast."""
        if light == Light():
            return self.pixels
        if light not in self._lit:
            lit = self.pixels.convertToFormat(QImage.Format.Format_ARGB32)
            QgsImageOperation.adjustBrightnessContrast(lit, *light)
            self._lit = {light: lit}
        return self._lit[light]


class Pictures(Service):
    arrived = pyqtSignal(object)
    """A Part has arrived, and `get` can return it."""

    def __init__(self, survey: Path) -> None:
        super().__init__("view", survey)
        self._kept: dict[Part, Picture] = {}
        self._bytes = 0

    def get(self, part: Part) -> Picture | None:
        return self._kept.get(part)

    def fetch(self, parts: Sequence[Part], first: bool = False) -> None:
        for part in parts[::-1] if first else parts:
            if part in self._kept:
                self._kept[part] = self._kept.pop(part)  # now the most recently used
                continue
            request = {"image": part.image, "window": part.box, "pixels": part.pixels}
            request["describe"] = part.described
            self.ask(request, partial(self._keep, part), part, first)

    def retry(self) -> None:
        """Clear the cache if a picture failed, as a missing photo may be back."""
        if any(picture.problem for picture in self._kept.values()):
            self.close()

    def close(self) -> None:
        super().close()
        self._kept, self._bytes = {}, 0

    def _keep(self, part: Part, answer: Answer) -> None:
        self._waiting.pop(part, None)
        pixels = QImage.fromData(base64.b64decode(answer.pop("jpeg", "")))
        self._kept[part] = Picture(answer, pixels)
        self._bytes += pixels.sizeInBytes()
        while self._bytes > _KEPT_BYTES:
            self._bytes -= self._kept.pop(next(iter(self._kept))).pixels.sizeInBytes()
        self.arrived.emit(part)
