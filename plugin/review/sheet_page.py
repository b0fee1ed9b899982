"""The Sheet page: the reviewer clicks the wrong crops in a grid, and accepts the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QHBoxLayout, QVBoxLayout

from .crop_grid import Crop, CropGrid
from .page import ENTER, Page, ReviewContext, counted, one_shot_timer, plain_label
from .pictures import Part
from .rows import ACCEPTED, CONFLICTS, REJECTED, UNREVIEWED, Verdict
from .service import Answer

LIKENESS = "Likeness"
_ORDERS = {
    "Most to learn from": "review_order",
    "Lowest score": "score",
    "Highest score": "-score",
    LIKENESS: "image",
    "Shortest": "length_m",
    "Longest": "-length_m",
}
_KINDS = UNREVIEWED, ACCEPTED, REJECTED, CONFLICTS
_COMPARED_SHEETS = 6  # sheets sorted together by likeness. A guess at what loads in seconds
_SETTLE_MS = 150  # the pause after a resize before the sheet is refilled. A guess


class SheetPage(Page):
    opened = pyqtSignal(object)
    """A detection to show in its image."""

    def __init__(self, context: ReviewContext) -> None:
        super().__init__(context)
        self.grid, self.heading = CropGrid(context), plain_label()
        self.kind, self.label, self.order = QComboBox(), QComboBox(), QComboBox()
        for kind in _KINDS:
            self.kind.addItem(kind, kind)
        self.label.addItem("Every class", None)
        self.order.addItems(_ORDERS)
        above, column = QHBoxLayout(), QVBoxLayout()
        for name, choice in (("Show", self.kind), ("", self.label), ("Sort by", self.order)):
            choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            choice.activated.connect(lambda _: self.guarded(self._start_over))
            above.addWidget(plain_label(name, wraps=False))
            above.addWidget(choice)
        above.addWidget(self.heading, 1)
        column.addLayout(above)
        column.addWidget(self.grid, 1)
        self.body.addLayout(column)
        self.accepting = self.command(ENTER, self.accept, "Accept the rest", "Save this sheet.")
        self.command("Z", self.undo, "Undo", "Undo the last click, or the last sheet.")
        self.command(
            "X",
            self._invert,
            "Invert",
            "Swap right and wrong, for a sheet on which most crops are wrong.",
        )
        self.class_commands(self._relabel)
        self.command(
            "O", self._open, "Open", "Show this crop in its image. A right click does the same."
        )
        self.command("N", self._skip, "Skip", "Go to the next sheet without saving this one.")
        self.command(" ", self._toggle)
        for key, step in (
            (Qt.Key.Key_Left, (-1, 0)),
            (Qt.Key.Key_Right, (1, 0)),
            (Qt.Key.Key_Up, (0, -1)),
            (Qt.Key.Key_Down, (0, 1)),
        ):
            self.command(key, partial(self.grid.move_by, *step), repeats=True)
        self.grid.clicked.connect(partial(self.guarded, self._toggle))
        self.grid.opened.connect(partial(self.guarded, self._open))
        self._settled = one_shot_timer(self, self._refill)
        self.grid.resized.connect(lambda: self._settled.start(_SETTLE_MS))
        context.pictures.arrived.connect(self._arrived)
        self._passed: set[int] = set()
        """Detections already shown since the filter or the order last changed."""
        self._alike: list[int] = []
        self._compared: dict[Part, int] = {}
        self._undo_stack: list[Callable[[], None]] = []
        self._touched, self._capacity, self._generation = False, 0, -1
        self._conflicts = 0

    def refresh(self) -> None:
        if self._generation != self.survey.generation:
            self._generation = self.survey.generation
            self._start_over()
            return
        # Keep unsaved clicks, except on detections that another page has changed.
        now = [(crop, self.survey.row("detections", crop.row.fid)) for crop in self.grid.crops]
        kept = [crop for crop, row in now if row.values == crop.row.values]
        if self._touched and kept:
            self._show(kept)
        else:
            self._next_sheet()

    def _start_over(self) -> None:
        self._passed, self._alike, self._undo_stack = set(), [], []
        self._next_sheet()

    def _refill(self) -> None:
        columns, rows = self.grid.shape
        in_use = self.isVisible() and self.isEnabled()
        if in_use and not self._touched and columns * rows != self._capacity:
            self._next_sheet()

    def _waiting(self, most: int) -> list[int]:
        kind, label = self.kind.currentData(), self.label.currentData()
        fids = self.survey.listed(
            kind, label, _ORDERS[self.order.currentText()], most + len(self._passed)
        )
        return [fid for fid in fids if fid not in self._passed][:most]

    def _next_sheet(self) -> None:
        self.context.pictures.forget()
        self.grid.disputed = self.kind.currentData() == CONFLICTS
        columns, rows = self.grid.shape
        self._capacity, self._touched, self._compared, self.grid.place = (
            columns * rows,
            False,
            {},
            0,
        )
        alike = self.order.currentText() == LIKENESS
        wanted = self._capacity * (_COMPARED_SHEETS if alike else 2)  # 2: one is prefetched
        waiting = self._waiting(wanted)
        if not waiting and self._passed:
            self._passed = set()
            waiting = self._waiting(wanted)
        if alike and waiting:
            self._alike = [fid for fid in self._alike if fid in waiting]
            if not self._alike:
                self._compare(waiting)
                return
            waiting = self._alike
        said = self.survey.conflicts() if self.grid.disputed else {}
        crops = [
            Crop(
                row,
                self.grid.part(row),
                row["label"] or self.context.classes.for_new,
                row["status"] == REJECTED,
                said.get(row["id"], ""),
            )
            for row in (self.survey.row("detections", fid) for fid in waiting[: 2 * self._capacity])
        ]
        self.grid.notice = "No detections match the choices above."
        self._show(crops[: self._capacity])
        self.context.pictures.fetch(sorted(crop.part for crop in crops[self._capacity :]))

    def _compare(self, fids: list[int]) -> None:
        self._compared = {self.grid.part(self.survey.row("detections", fid)): fid for fid in fids}
        self._show([])
        self.context.pictures.fetch(list(self._compared))
        self._arrived()

    def _arrived(self, _: Part | None = None) -> None:
        if not self._compared:
            return
        pictures = {fid: self.context.pictures.get(part) for part, fid in self._compared.items()}
        here = {fid: picture for fid, picture in pictures.items() if picture}
        self.grid.notice = f"Sorting by likeness: {len(here)} of {len(pictures)}…"
        self.grid.update()
        if len(here) == len(pictures):
            self._compared = {}
            looks = {fid: one.answer["look"] for fid, one in here.items() if not one.problem}
            fids = [*looks, *(fid for fid in here if fid not in looks)]
            request = {"alike": list(looks.values())}
            self.context.pictures.ask(request, partial(self._sorted, fids), LIKENESS, first=True)

    def _sorted(self, fids: list[int], answer: Answer) -> None:
        if self.order.currentText() == LIKENESS and not self.grid.crops and not self._compared:
            order = answer.get("order", [])
            self._alike = [*(fids[place] for place in order), *fids[len(order) :]]
            if self.isVisible() and self.isEnabled():
                self._next_sheet()

    def _show(self, crops: list[Crop]) -> None:
        self.grid.crops = crops
        self.grid.place = min(self.grid.place, max(len(crops) - 1, 0))
        # In the order of their images, so that each photo is decoded once.
        self.context.pictures.fetch(sorted(crop.part for crop in crops), first=True)
        tally, classes = self.survey.tally(), self.context.classes.labels
        self._conflicts = tally.get(CONFLICTS, 0)
        for place, kind in enumerate(_KINDS):
            self.kind.setItemText(place, f"{kind.capitalize()} ({tally.get(kind, 0):,})")
        for label in classes[self.label.count() - 1 :]:
            self.label.addItem(label, label)
        self._describe()

    def _describe(self) -> None:
        classes = self.context.classes.labels
        keys = ", ".join(f"{n} {label}" for n, label in enumerate(classes[:9], 1))
        waiting = self._conflicts if not self.grid.disputed else 0
        self.heading.setText(
            "Click the wrong detections, then press Enter."
            + (
                f" To decide {counted(waiting, 'conflict')}, choose Conflicts under Show."
                if waiting
                else ""
            )
            + (f" To change a class, point and press {keys}." if len(classes) > 1 else "")
        )
        wrong = sum(crop.wrong for crop in self.grid.crops)
        self.accepting.setText(f"Accept {len(self.grid.crops) - wrong}, reject {wrong} (Enter)")
        self.grid.update()

    def _edit(self, edited: Callable[[Crop], Crop], every: bool = False) -> None:
        before, current = self.grid.crops, self.grid.current
        if current:
            self._undo_stack.append(partial(self._show, before))
            self.grid.crops = [edited(one) if every or one is current else one for one in before]
            self._touched = True
            self._describe()

    def _toggle(self, every: bool = False) -> None:
        self._edit(lambda crop: replace(crop, wrong=not crop.wrong), every)

    def _invert(self) -> None:
        self._toggle(every=True)

    def _relabel(self, label: str) -> None:
        self._edit(lambda crop: replace(crop, label=label, wrong=False))

    def _open(self) -> None:
        if self.grid.current:
            self.opened.emit(self.grid.current.row)

    def accept(self) -> None:
        pictures = [(crop, self.grid.picture(crop)) for crop in self.grid.crops]
        if not all(picture for _, picture in pictures):
            self.said.emit("Some crops are still loading. Wait for them, then press Enter.")
            return
        verdicts = [
            Verdict(crop.row, REJECTED if crop.wrong else ACCEPTED, crop.label, bool(crop.said))
            for crop, picture in pictures
            if picture and not picture.problem
        ]
        self._go_on(self.survey.judge(verdicts))
        if failed := [one.problem for _, one in pictures if one and one.problem]:
            self.said.emit(
                f"{counted(len(failed), 'crop')} had no picture, so got no verdict. {failed[0]}"
            )

    def _skip(self) -> None:
        self._go_on(lambda: None)

    def _go_on(self, undo: Callable[[], None]) -> None:
        crops, alike = self.grid.crops, self._alike
        fids = {crop.row.fid for crop in crops}

        def back() -> None:
            undo()
            self._passed -= fids
            self._alike, self._compared, self._touched = alike, {}, True
            self._show(crops)

        if crops:
            self._undo_stack.append(back)
            self._passed |= fids
            self._next_sheet()

    def undo(self) -> None:
        if self._undo_stack:
            self._undo_stack[-1]()
            self._undo_stack.pop()
        else:
            self.said.emit("Nothing to undo. To change older verdicts, show Accepted or Rejected.")
