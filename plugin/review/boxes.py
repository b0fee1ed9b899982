"""The page on which detections are judged, and missed animals added."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from statistics import median

from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QInputDialog, QSplitter

from .grid import Crops, Grid
from .page import Page, plain_label
from .pictures import Answer, Pictures, surroundings
from .survey import ACCEPTED, REJECTED, UNREVIEWED, Row, Survey
from .viewer import Viewer

_QUEUED, _CONTEXT, _USUAL_PX, _FOLLOW_MS = 500, 5, 40, 40
_HINT = "In the photo, click to add a missed animal, or Shift-drag to draw its box."


class BoxesPage(Page):
    def __init__(self, survey: Survey, pictures: Pictures) -> None:
        super().__init__(survey, pictures)
        self.crops, self.grid, self.viewer = Crops(survey, pictures), Grid(), Viewer()
        self.grid.setModel(self.crops)
        self.grid.installEventFilter(self)
        self.setFocusProxy(self.grid)
        self.viewer.pictures, self._labels = pictures, survey.labels()
        self._in_image: list[Row] = []
        self._caption, halves = plain_label(), QSplitter(Qt.Orientation.Vertical)
        halves.addWidget(self.grid)
        halves.addWidget(self.viewer)
        halves.setSizes([1000, 1000])
        self.column.addLayout(self.buttons)
        self.column.addWidget(halves, 1)
        self.column.addWidget(self._caption)

        self.command("A", partial(self.judge, ACCEPTED), "Accept", "It is an animal of that label.")
        self.command(
            "R", partial(self.judge, REJECTED), "Reject", "It is no animal, or a second box on one."
        )
        self.command(
            "L",
            self.relabel,
            "Label",
            "Accept it as something else. 1 to 9 are the commonest labels.",
        )
        self.command("Z", self.undo, "Undo", "Take back the last verdict.")
        self.command(
            "C", self.complete, "Complete", "Every animal in this image has an accepted box."
        )
        self.command("W", self.whole)
        for number in range(9):
            self.command(str(number + 1), partial(self._relabel_as, number))
        # The photo and the map follow a moment later, so that quick keys do not wait for them.
        self._follow = QTimer(self)
        self._follow.setSingleShot(True)
        self._follow.timeout.connect(self.follow)
        self.grid.selectionModel().currentChanged.connect(lambda *_: self._follow.start(_FOLLOW_MS))
        self.viewer.clicked.connect(lambda x, y: self.guarded(partial(self._clicked, x, y)))
        self.viewer.drawn.connect(lambda box: self.guarded(partial(self._add, box)))

    def refresh(self) -> None:
        self._tally = self.survey.tally()
        self.crops.show(self.survey.waiting(_QUEUED))
        self._go(0)
        self.describe()

    def describe(self) -> None:
        total, left = sum(self._tally.values()), self._tally.get(UNREVIEWED, 0)
        self.heading.setText(
            f"{total - left:,} of {total:,} reviewed: {self._tally.get(ACCEPTED, 0):,} accepted, "
            f"{self._tally.get(REJECTED, 0):,} rejected."
            + ("" if left else " That is all of them.")
        )

    @property
    def current(self) -> Row | None:
        place = self.grid.currentIndex().row()
        return self.crops.at(place) if 0 <= place < len(self.crops.fids) else None

    def select(self, fid: int) -> None:
        self._go(self.crops.place_of(fid, max(self.grid.currentIndex().row(), 0)))

    def lead_with(self, fid: int) -> None:
        self.crops.show([fid, *(other for other in self.crops.fids if other != fid)])
        self._go(0)

    def _go(self, place: int) -> None:
        self.grid.setCurrentIndex(index := self.crops.index(place))
        self.grid.scrollTo(index, Grid.ScrollHint.PositionAtTop)  # so that the next ones show
        self._follow.start(_FOLLOW_MS)

    def follow(self) -> None:
        if row := self.current:
            shown = row["image"] == self.viewer.image and self.viewer.shows(row.box)
            window = surroundings(row.box, _CONTEXT) if row.box and not shown else None
            self.viewer.look_at(row["image"], window)
            self.followed.emit(row.geometry)
        self.mark()

    def mark(self) -> None:
        image = self.viewer.image
        self._in_image = self.survey.rows("detections", image=image) if image else []
        window = self.window_shown()
        self.viewer.mark([*self._in_image, *([window] if window else [])], self.current)
        done = " is complete" if window and window["complete"] else ""
        self._caption.setText(
            f"{Path(image).name}{done}. {_HINT} W shows all of it." if image else ""
        )

    def window_shown(self) -> Row | None:
        """The photo, or the raster's window in the middle of the view."""
        windows = self.survey.rows("coverage", image=self.viewer.image, state="processed")
        middle = self.viewer.visible().center()
        return next(
            (w for w in windows if len(windows) == 1 or w.holds(middle.x(), middle.y())), None
        )

    def whole(self) -> None:
        if window := self.window_shown():
            self.viewer.look_at(window["image"], window.box)

    def judge(self, status: str, label: str | None = None) -> None:
        if not (row := self.current):
            return
        self.survey.judge(row, status, label)
        self._tally[row["status"]] = self._tally.get(row["status"], 0) - 1
        self._tally[status] = self._tally.get(status, 0) + 1
        self.crops.changed(row.fid)
        self.saved.emit()
        self.describe()
        place = self.grid.currentIndex().row()
        if place + 1 < len(self.crops.fids):
            self._go(place + 1)
        else:
            self.at_end()

    def at_end(self) -> None:
        if self._tally.get(UNREVIEWED):
            self.refresh()
        self._follow.start(_FOLLOW_MS)

    def relabel(self) -> None:
        label, given = QInputDialog.getItem(self, "Label", "What is it?", self._labels, 0, True)
        if given and (label := label.strip()):
            label = next((one for one in self._labels if one.casefold() == label.casefold()), label)
            self._labels += [label] * (label not in self._labels)
            self.judge(ACCEPTED, label)

    def _relabel_as(self, number: int) -> None:
        if number < len(self._labels):
            self.judge(ACCEPTED, self._labels[number])

    def undo(self) -> None:
        if not (row := self.survey.undo()):
            self.said.emit("There is nothing to undo. To change an older verdict, judge it again.")
            return
        self.return_to(row)
        if row.table == "detections" and self.survey.row("detections", row.fid)["image"]:
            self.crops.changed(row.fid)
            self.select(row.fid)
        elif row.table == "detections":
            place = self.grid.currentIndex().row()
            self.crops.show([fid for fid in self.crops.fids if fid != row.fid])
            self._go(min(place, len(self.crops.fids) - 1))
        self._changed()

    def return_to(self, row: Row) -> None:
        """Bring up the image of a row whose verdict was taken back."""

    def _changed(self) -> None:
        self._tally = self.survey.tally()
        self.saved.emit()
        self.describe()
        self.mark()

    def inside(self, window: Row) -> list[Row]:
        boxed = ((row, row.box) for row in self.survey.rows("detections", image=window["image"]))
        return [
            row
            for row, box in boxed
            if box and window.holds((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
        ]

    def complete(self) -> None:
        if not (window := self.window_shown()) or not self.viewer.size_px[0]:
            self.said.emit("No processed image is in view.")
        elif left := [row for row in self.inside(window) if row["status"] == UNREVIEWED]:
            for row in left[::-1]:
                self.crops.place_of(row.fid, max(self.grid.currentIndex().row(), 0))
            self.select(left[0].fid)
            self.said.emit(f"First judge its unreviewed detections: {len(left)} more.")
        elif not self.viewer.shows(window.box):
            self.whole()
            self.said.emit("This is all of it. Press C again if no animal is missing.")
        else:
            self.survey.mark(window, not window["complete"])
            self._changed()
            self.completed(not window["complete"])

    def completed(self, complete: bool) -> None:
        """An image was marked, or its mark removed."""

    def _clicked(self, x: float, y: float) -> None:
        if under := [row for row in self._in_image if row.holds(x, y)]:
            self.select(under[0].fid)
            return
        known = self._in_image or [self.crops.at(n) for n in range(min(len(self.crops.fids), 20))]
        sides = [(box[2] - box[0] + box[3] - box[1]) / 2 for row in known if (box := row.box)]
        half = median(sides or [_USUAL_PX]) / 2
        if 0 <= x < self.viewer.size_px[0] and 0 <= y < self.viewer.size_px[1]:
            self._add([x - half, y - half, x + half, y + half])

    def _add(self, box: list[float]) -> None:
        box = [
            round(min(max(value, 0), self.viewer.size_px[n % 2]), 2) for n, value in enumerate(box)
        ]
        if box[0] < box[2] and box[1] < box[3]:
            request = {"image": self.viewer.image, "place": box, "points": self.survey.points}
            # It waits for the answer, so that no key or closing can come between.
            self._placed(request, self.pictures.now(request))

    def _placed(self, request: Answer, answer: Answer) -> None:
        if "problem" in answer:
            self.said.emit(answer["problem"])
            return
        row = self.current
        label = (row and row["label"]) or next(iter(self._labels), "animal")
        self.select(self.survey.add(request["image"], request["place"], label, answer).fid)
        self._changed()
