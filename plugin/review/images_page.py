"""The Images page: whole images, from an audit or opened from a detection."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

from .mark_editor import EDGE_RULE, MarkEditor
from .marks import Mark
from .page import ReviewContext, counted, plain_label
from .pictures import rectangle, surroundings
from .rows import ACCEPTED, REJECTED, UNREVIEWED, Row, Verdict, holds
from .survey_writer import Undo

_AROUND = 6  # body lengths on each side of a detection that is opened, chosen by eye
_HELP = (
    "Click a wrong mark to remove it, and a missed animal to add it. Shift-drag to draw a box. "
    "Press A to accept the mark under the pointer. Every change is saved at once.\n\n"
    f"Scroll to zoom, and drag to pan. {EDGE_RULE}"
)


class ImagesPage(MarkEditor):
    """A whole image can take a long time, so each click is saved at once."""

    def __init__(self, context: ReviewContext) -> None:
        super().__init__(
            context,
            "Complete",
            "Confirm that every animal has a mark, accept the marks, and go to the next image.",
        )
        self.heading, self.about = plain_label(larger=1.2), plain_label()
        for label in (self.heading, self.about, plain_label(_HELP)):
            self.side.addWidget(label)
        self.command(
            "P",
            partial(self._step, -1),
            "Previous",
            "Go to the previous image without completing this one.",
        )
        self.command(
            "N", partial(self._step, 1), "Next", "Go to the next image without completing this one."
        )
        self.command("A", self._accept_one)
        self.command("C", self._mark_incomplete)
        self._windows: list[Row] = []
        self.shown: Row | None = None
        """The image in view, as a row of the audit or coverage table."""
        self._rows: dict[int, Row] = {}
        self._undo_stack: list[tuple[Undo, Row | None]] = []
        self._generation = -1

    def refresh(self) -> None:
        if self._generation != self.survey.generation:
            self._generation, self._undo_stack = self.survey.generation, []
            before = [(row.table, row["image"], row.box) for row in self._windows]
            audit = sorted(self.survey.rows("audit"), key=lambda row: row["order"])
            self._windows = audit or self.survey.rows("coverage", state="processed")
            if before != [(row.table, row["image"], row.box) for row in self._windows]:
                self._show(self._next_incomplete(0))
                return
            self.shown = self.shown and self._covering(self.shown["image"], self.shown.box)
        self.canvas.fit()
        self._load_marks()

    def _covering(self, image: str, box: Sequence[float] | None) -> Row | None:
        own = self.survey.rows("coverage", image=image, state="processed")
        return next((one for one in own if one.box and box and holds(one.box, box)), None)

    def open(self, detection: Row) -> None:
        if not (box := detection.box):
            self.said.emit("That detection has no box in an image.")
            return
        self.shown = self._covering(detection["image"], box)
        self.canvas.look_at(detection["image"], surroundings(box, _AROUND))
        self.canvas.highlighted = detection.fid
        self._load_marks()

    def whole(self) -> None:
        if self.shown:
            self._show(self.shown)

    def _next_incomplete(self, start: int) -> Row | None:
        turned = self._windows[start:] + self._windows[:start]
        return next((row for row in turned if not row["complete"]), next(iter(turned), None))

    def _index(self) -> int | None:
        """The index of the image in view, in the list of images."""
        shown = self.shown and (self.shown["image"], self.shown.box)
        places = (n for n, row in enumerate(self._windows) if (row["image"], row.box) == shown)
        return next(places, None)

    def _step(self, by: int) -> None:
        if self._windows:
            place = self._index()
            self._show(self._windows[0 if place is None else (place + by) % len(self._windows)])

    def _show(self, window: Row | None) -> None:
        self.shown, self.canvas.highlighted = window, None
        self.canvas.notice = "This survey lists no images. Open one from the Sheet."
        if window and window.box:
            around = rectangle(window.box)
            spare = 0.03 * max(around.width(), around.height())
            self.canvas.look_at(
                window["image"], around.adjusted(-spare, -spare, spare, spare).getCoords()
            )
        else:
            self.canvas.look_at("")
        self._load_marks()

    def _load_marks(self) -> None:
        image, frame = self.canvas.image, self.shown and self.shown.box
        rows = self.survey.rows("detections", image=image) if image else []
        self._rows, self.canvas.frame = {row.fid: row for row in rows}, frame or None
        marks = [
            Mark(
                box,
                row["label"] or self.context.classes.for_new,
                row.fid,
                row["status"] == REJECTED,
                bool(frame and not holds(frame, box)),
            )
            for row in rows
            if (box := row.box)
        ]
        sides = [(one.box[2] - one.box[0] + one.box[3] - one.box[1]) / 2 for one in marks]
        self.animal_px = median(sides) if sides else self.survey.animal_px() or self.animal_px
        self.show_marks(marks)
        self._describe()

    def _describe(self) -> None:
        if self.shown:
            self.shown = self.survey.row(self.shown.table, self.shown.fid)
        if (place := self._index()) is not None:
            listed = self._windows[place]
            self._windows[place] = self.survey.row(listed.table, listed.fid)
        done, total = sum(bool(row["complete"]) for row in self._windows), len(self._windows)
        audit = bool(self._windows) and self._windows[0].table == "audit"
        self.heading.setText(
            "The audit is complete. Press Report for the corrected count."
            if audit and done == total
            else f"{'Audit: ' * audit}{done:,} of {counted(total, 'image')} complete"
        )
        where = "" if place is None else f"Image {place + 1:,}: "
        ticked = " is complete. Press C to mark it incomplete." * bool(
            self.shown and self.shown["complete"]
        )
        self.about.setText(f"{where}{Path(self.canvas.image).name}{ticked}")

    def _saved(self, undo: Undo) -> None:
        self._undo_stack.append((undo, self.shown))
        self._load_marks()

    def add(self, mark: Mark) -> None:
        place = self.place_of(mark.box, self.survey.points)
        self._saved(self.survey.add(self.canvas.image, mark.box, mark.label, place))

    def change(self, mark: Mark, label: str, removed: bool) -> None:
        verdict = Verdict(self._rows[mark.key], REJECTED if removed else ACCEPTED, label)
        self._saved(self.survey.judge([verdict]))

    def _accept_one(self) -> None:
        if mark := self.canvas.hovered:
            self.change(mark, mark.label, False)

    def _mark_incomplete(self) -> None:
        if self.shown and self.shown["complete"]:
            self._saved(self.survey.judge([], self.shown, complete=False))

    def accept(self) -> None:
        if not self.shown or not (frame := self.shown.box):
            self.said.emit("No processed image is in view.")
            return
        own = (self._rows[mark.key] for mark in self.canvas.marks if not mark.outside)
        left = [row for row in own if row["status"] == UNREVIEWED]
        if self.survey.behind:
            self.said.emit(
                "Press Link first, so that animals added on the Window page appear here."
            )
        elif not self.canvas.visible().adjusted(-1, -1, 1, 1).contains(rectangle(frame)):
            self.whole()
            self.said.emit("This is the whole image. Press Enter again if no animal is missing.")
        elif disputed := self.survey.conflicts().keys() & {row["id"] for row in left}:
            self.said.emit(f"First decide {counted(len(disputed), 'conflict')} on the Sheet.")
        else:
            self._saved(self.survey.judge([Verdict(row, ACCEPTED) for row in left], self.shown))
            if (place := self._index()) is not None:
                self._show(self._next_incomplete(place))

    def undo(self) -> None:
        if not self._undo_stack:
            self.said.emit("There is nothing to undo. To change an older verdict, click its mark.")
            return
        undo, window = self._undo_stack[-1]
        undo()
        self._undo_stack.pop()
        if window and (
            not self.shown or (window.table, window.fid) != (self.shown.table, self.shown.fid)
        ):
            self._show(window)
        self._load_marks()
