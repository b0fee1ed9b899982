"""The rows of a survey's tables, and a reviewer's verdict on one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from qgis.core import QgsGeometry

UNREVIEWED, ACCEPTED, REJECTED = "unreviewed", "accepted", "rejected"
CONFLICTS = "conflicts"
BOX = "x0", "y0", "x1", "y1"
# Rows of the review log that choose what to check. They are not verdicts.
SAMPLING_ROWS = "audit", "plan", "window"


def centre(box: Sequence[float]) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def holds(frame: Sequence[float], box: Sequence[float]) -> bool:
    """Whether the centre of the box is inside the frame."""
    x, y = centre(box)
    return frame[0] <= x < frame[2] and frame[1] <= y < frame[3]


@dataclass(frozen=True)
class Row:
    """One feature of a table: a detection, a link, an image or a window of an image."""

    table: str
    fid: int
    values: dict[str, Any]
    geometry: QgsGeometry

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    @property
    def box(self) -> list[float] | None:
        return None if self["x0"] is None else [self[name] for name in BOX]


class Verdict(NamedTuple):
    row: Row
    status: str
    label: str | None = None
    decides: bool = False
    """Whether it settles a conflict between reviewers."""
