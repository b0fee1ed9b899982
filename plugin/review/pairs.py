"""The page that shows two sightings side by side."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from qgis.PyQt.QtWidgets import QGridLayout, QProgressBar

from .canvas import Canvas
from .marks import Mark
from .page import Desk, Page, counted, plain_label
from .pictures import surroundings
from .stakes import Stake, stakes
from .survey import ACCEPTED, REJECTED, UNREVIEWED, Row, Undo

_MARGINS = 0.3, 6  # body lengths around a sighting, close up and among its neighbours
_NONE = (
    "No pair is waiting. To compare any two detections, select both on the map and choose "
    "Compare these two from the layer's actions."
)


class PairsPage(Page):
    """Each sighting is shown close, and below it among its neighbours."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._queue: list[Stake] = []
        self._total, self._generation = 0, -1
        self._offered: set[int] = set()
        self.pair: list[Row] = []
        self.stake: Stake | None = None
        self._undoing: list[tuple[Undo | None, Stake | None, list[Row]]] = []
        self.canvases = [[Canvas(desk) for _ in _MARGINS] for _ in range(2)]
        self._captions, table = [plain_label(), plain_label()], QGridLayout()
        self.heading, self.progress = plain_label(), QProgressBar()
        self.heading.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        table.addWidget(self.heading, 0, 0)
        table.addWidget(self.progress, 0, 1)
        for side, canvases in enumerate(self.canvases):
            table.addWidget(self._captions[side], 1, side)
            table.setColumnStretch(side, 1)
            for level, canvas in enumerate(canvases):
                table.addWidget(canvas, level + 2, side)
                table.setRowStretch(level + 2, level + 2)
        self.body.addLayout(table)
        self.command("S", partial(self.judge, ACCEPTED), "Same", "They are one animal.")
        self.command("D", partial(self.judge, REJECTED), "Different", "They are two animals.")
        self.command("N", partial(self._go_on, None), "Cannot tell", "Leave it to the linking.")
        self.command("Z", self.undo, "Undo", "Take back the last verdict.")
        self.command("H", self._hide, "Hide marks", "See the animals bare. Again, to show them.")
        self.command("M", self._locate, "Map", "Show this pair on the map.")

    def refresh(self) -> None:
        if self._generation != self.survey.generation:
            self._generation, self._undoing = self.survey.generation, []
        self._queue = stakes(self.survey.links())
        self._total = len(self._queue) + self.survey.judged_links()
        self._offered = set()
        self._next()

    def _next(self) -> None:
        """Pairs on which reviewers differ come first."""
        for row in self.survey.disputed_pairs():
            ends = self._detections(row["id"], row["other_id"])
            if len(ends) == 2 and row.fid not in self._offered:
                self._offered.add(row.fid)
                self.compare(ends)
                return
        self._queue = self._queue[next(self._open(), len(self._queue)) :]
        stake = self._queue.pop(0) if self._queue else None
        self.compare(self._ends(stake) if stake else [], stake)

    def _ends(self, stake: Stake) -> list[Row]:
        link = self.survey.row("links", stake.fid)
        return self._detections(link["from_id"], link["to_id"])

    def _detections(self, *ids: object) -> list[Row]:
        return [row for one in ids for row in self.survey.rows("detections", id=one)]

    def _open(self) -> Iterator[int]:
        """The places in the queue of those that have not been judged by another way."""
        links = (self.survey.row("links", stake.fid) for stake in self._queue)
        return (place for place, link in enumerate(links) if link["status"] == UNREVIEWED)

    def compare(self, pair: list[Row], stake: Stake | None = None) -> None:
        self.pair, self.stake = pair, stake
        self.desk.pictures.forget()
        for side, canvases in enumerate(self.canvases):
            row = pair[side] if pair else None
            self._captions[side].setText(Path(row["image"]).name if row else "")
            rows = self.survey.rows("detections", image=row["image"]) if row else []
            marks = [
                Mark(box, one["label"] or "animal", one.fid, outside=True)
                for one in rows
                if (box := one.box) and one["status"] != REJECTED and one.fid != pair[side].fid
            ]
            for canvas, margin in zip(canvases, _MARGINS):
                if row and (box := row.box):
                    canvas.marks = [*marks, Mark(box, row["label"] or "animal", row.fid)]
                    canvas.singled_out = row.fid
                    canvas.look_at(row["image"], _framed(box, pair, margin))
                else:
                    canvas.look_at("")
        following = self._ends(self._queue[0]) if self._queue else []
        for canvases, row in zip(self.canvases, following):
            if box := row.box:
                frames = (_framed(box, following, margin) for margin in _MARGINS)
                parts = [canvas.part(row["image"], one) for canvas, one in zip(canvases, frames)]
                self.desk.pictures.fetch(parts)
        self._describe()

    def _describe(self) -> None:
        judged, total = self.survey.judged_links(), self._total
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(judged)
        self.progress.setFormat(f"{judged:,} of {counted(total, 'pair')} judged")
        if not self.stake:
            ids, disputed = {row["id"] for row in self.pair}, self.survey.disputed_pairs()
            said = [row["said"] for row in disputed if {row["id"], row["other_id"]} == ids]
            question = "".join(["Is this one animal?", *(f" You decide. {one}." for one in said)])
            self.heading.setText(question if self.pair else _NONE)
            return
        link, herd = self.survey.row("links", self.stake.fid), self.stake.herd
        self.heading.setText(
            f"Is this one animal? {link['seconds'] or 0:.0f} s and {link['metres'] or 0:.1f} m "
            f"apart, probability {link['probability'] or 0:.2f}. "
            + ("If not, the count may rise." if self.stake.splits else "Other links join them.")
            + (f" It bears on {counted(herd, 'more link')} in its herd." if herd else "")
        )

    def judge(self, status: str) -> None:
        if not self.pair:
            return
        if not all(canvases[0].picture for canvases in self.canvases):
            self.said.emit("It cannot be judged until you have seen both.")
        elif status == ACCEPTED and self.pair[0]["image"] == self.pair[1]["image"]:
            self.said.emit("Both are in one image. If they are one animal, remove one's mark.")
        else:
            self._go_on(self.survey.compare(self.pair[0], self.pair[1], status))

    def _go_on(self, undo: Undo | None) -> None:
        if self.pair:
            self._undoing.append((undo, self.stake, self.pair))
            self._next()

    def undo(self) -> None:
        if not self._undoing:
            self.said.emit("There is nothing to undo.")
            return
        undo, stake, pair = self._undoing[-1]
        if undo:
            undo()
        self._undoing.pop()
        waiting = [*([self.stake] if self.stake else []), *self._queue]
        self._queue = [one for one in waiting if not stake or one.fid != stake.fid]
        self.compare(pair, stake)

    def _hide(self) -> None:
        for canvas in self.findChildren(Canvas):
            canvas.hidden = not canvas.hidden
            canvas.update()

    def _locate(self) -> None:
        if self.pair:
            self.located.emit(self.pair[0].geometry.combine(self.pair[1].geometry))


def _framed(box: list[float], pair: list[Row], margin: float) -> list[float]:
    """Both sightings get one zoom, so that their sizes can be compared."""
    side = max(max(one[2] - one[0], one[3] - one[1]) for row in pair if (one := row.box))
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return surroundings([x - side / 2, y - side / 2, x + side / 2, y + side / 2], margin)
