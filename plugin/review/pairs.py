"""The page that shows two sightings side by side."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qgis.PyQt.QtWidgets import QGridLayout

from .page import Page, plain_label
from .pictures import Pictures, surroundings
from .survey import ACCEPTED, REJECTED, Row, Survey
from .viewer import Viewer

_QUEUED, _CONTEXTS = 500, (0.5, 7)


class PairsPage(Page):
    """Each sighting is shown close, and below it among its neighbours."""

    def __init__(self, survey: Survey, pictures: Pictures) -> None:
        super().__init__(survey, pictures)
        self._queue: list[int] = []
        self._pair: list[Row] = []
        self._link: Row | None = None
        self._viewers = [[Viewer() for _ in _CONTEXTS] for _ in range(2)]
        self._captions, table = [plain_label(), plain_label()], QGridLayout()
        for side, viewers in enumerate(self._viewers):
            table.addWidget(self._captions[side], 0, side)
            table.setColumnStretch(side, 1)
            for level, viewer in enumerate(viewers, 1):
                viewer.pictures = pictures
                table.addWidget(viewer, level, side)
        self.column.addLayout(self.buttons)
        self.column.addLayout(table, 1)
        self.command("S", partial(self.judge, ACCEPTED), "Same", "They are one animal.")
        self.command("D", partial(self.judge, REJECTED), "Different", "They are two animals.")
        self.command("N", self._next, "Cannot tell", "Leave it to the association.")
        self.command("Z", self.undo, "Undo", "Take back the last verdict.")

    def refresh(self) -> None:
        self._queue = self.survey.doubtful_links(_QUEUED)
        self._next()

    def _next(self) -> None:
        if self._queue:
            self._show_link(self._queue.pop(0))
        else:
            self.compare([], None)

    def _show_link(self, fid: int) -> None:
        link = self.survey.row("links", fid)
        ends = [
            row
            for end in ("from_id", "to_id")
            for row in self.survey.rows("detections", id=link[end])
        ]
        self.compare(ends if len(ends) == 2 else [], link)

    def compare(self, pair: list[Row], link: Row | None) -> None:
        self._pair, self._link = pair, link
        for side, viewers in enumerate(self._viewers):
            row = pair[side] if pair else None
            self._captions[side].setText(Path(row["image"]).name if row else "")
            boxes = self.survey.rows("detections", image=row["image"]) if row else []
            for viewer, margin in zip(viewers, _CONTEXTS):
                viewer.look_at(
                    row["image"] if row else "",
                    surroundings(row.box, margin) if row and row.box else None,
                )
                viewer.mark(boxes, row)
        if not pair:
            self.heading.setText(
                "No link is waiting. To compare any two detections, select both on the map and "
                "choose Compare these two from the layer's actions."
            )
            return
        self.followed.emit(pair[0].geometry.combine(pair[1].geometry))
        self.heading.setText(
            "Is this one animal?"
            + (
                f" {link['seconds'] or 0:.0f} s and {link['metres'] or 0:.1f} m apart; linked with "
                f"probability {link['probability']:.2f}."
                if link
                else ""
            )
        )

    def judge(self, status: str) -> None:
        if self._pair and status == ACCEPTED and self._pair[0]["image"] == self._pair[1]["image"]:
            self.said.emit(
                "Both are in one image. If they are one animal, reject one of the boxes."
            )
        elif self._pair:
            self.survey.compare(self._pair[0], self._pair[1], status, self._link)
            self.saved.emit()
            self._next()

    def undo(self) -> None:
        row = self.survey.undo(of_pairs=True)
        self.saved.emit()
        if row and row.table == "links":
            self._queue[:0] = [self._link.fid] if self._link else []
            self._show_link(row.fid)
