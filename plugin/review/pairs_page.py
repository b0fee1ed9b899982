"""The Pairs page: two sightings side by side, to judge as the same animal or different."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from qgis.PyQt.QtWidgets import QGridLayout, QProgressBar

from .canvas import Canvas
from .link_priority import Priority, priorities
from .marks import Mark
from .page import HIDE_TIP, Page, ReviewContext, counted, plain_label
from .pictures import surroundings
from .rows import ACCEPTED, REJECTED, UNREVIEWED, Row, centre
from .survey_writer import Undo

_MARGINS = 0.3, 6  # body lengths around a sighting, in the close and wide views. Chosen by eye
_NO_PAIRS = (
    "There are no pairs to judge. To compare any two detections, select both on the map and "
    "choose Compare these two from the layer's actions."
)


class PairsPage(Page):
    """Each sighting is shown close up, and below that among its neighbours."""

    def __init__(self, context: ReviewContext) -> None:
        super().__init__(context)
        self._queue: list[Priority] = []
        self._total, self._generation = 0, -1
        self._offered: set[int] = set()
        self.pair: list[Row] = []
        self.priority: Priority | None = None
        self._undo_stack: list[tuple[Undo | None, Priority | None, list[Row]]] = []
        self.canvases = [[Canvas(context) for _ in _MARGINS] for _ in range(2)]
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
        self.command("S", partial(self.judge, ACCEPTED), "Same", "They are the same animal.")
        self.command("D", partial(self.judge, REJECTED), "Different", "They are different animals.")
        self.command(
            "N",
            partial(self._go_on, None),
            "Cannot tell",
            "Skip this pair, and keep the automatic result.",
        )
        self.command("Z", self.undo, "Undo", "Undo the last verdict.")
        self.command("H", self._hide, "Hide marks", HIDE_TIP)
        self.command("M", self._locate, "Map", "Show this pair on the map.")

    def refresh(self) -> None:
        if self._generation != self.survey.generation:
            self._generation, self._undo_stack = self.survey.generation, []
        self._queue = priorities(self.survey.links())
        self._total = len(self._queue) + self.survey.judged_links()
        self._offered = set()
        self._next()

    def _next(self) -> None:
        """Show the next pair. Those on which reviewers disagree come first."""
        for row in self.survey.disputed_pairs():
            ends = self._detections(row["id"], row["other_id"])
            if len(ends) == 2 and row.fid not in self._offered:
                self._offered.add(row.fid)
                self.compare(ends)
                return
        self._queue = self._queue[next(self._unjudged(), len(self._queue)) :]
        priority = self._queue.pop(0) if self._queue else None
        self.compare(self._ends(priority) if priority else [], priority)

    def _ends(self, priority: Priority) -> list[Row]:
        link = self.survey.row("links", priority.fid)
        return self._detections(link["from_id"], link["to_id"])

    def _detections(self, *ids: object) -> list[Row]:
        return [row for one in ids for row in self.survey.rows("detections", id=one)]

    def _unjudged(self) -> Iterator[int]:
        """The queue positions of the links that are still unjudged."""
        links = (self.survey.row("links", priority.fid) for priority in self._queue)
        return (place for place, link in enumerate(links) if link["status"] == UNREVIEWED)

    def compare(self, pair: list[Row], priority: Priority | None = None) -> None:
        self.pair, self.priority = pair, priority
        self.context.pictures.forget()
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
                    canvas.highlighted = row.fid
                    canvas.look_at(row["image"], _framed(box, pair, margin))
                else:
                    canvas.look_at("")
        following = self._ends(self._queue[0]) if self._queue else []
        for canvases, row in zip(self.canvases, following):
            if box := row.box:
                frames = (_framed(box, following, margin) for margin in _MARGINS)
                parts = [canvas.part(row["image"], one) for canvas, one in zip(canvases, frames)]
                self.context.pictures.fetch(parts)
        self._describe()

    def _describe(self) -> None:
        judged, total = self.survey.judged_links(), self._total
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(judged)
        self.progress.setFormat(f"{judged:,} of {counted(total, 'pair')} judged")
        if not self.priority:
            ids, disputed = {row["id"] for row in self.pair}, self.survey.disputed_pairs()
            said = [row["said"] for row in disputed if {row["id"], row["other_id"]} == ids]
            question = "".join(
                ["Is this the same animal?", *(f" Reviewers disagree. {one}." for one in said)]
            )
            self.heading.setText(question if self.pair else _NO_PAIRS)
            return
        link, herd = self.survey.row("links", self.priority.fid), self.priority.herd
        effect = "If not, the count may rise." if self.priority.splits else "Other links join them."
        self.heading.setText(
            f"Is this the same animal? {link['seconds'] or 0:.0f} s and "
            f"{link['metres'] or 0:.1f} m apart, probability {link['probability'] or 0:.2f}. "
            + effect
            + (f" Your answer affects {counted(herd, 'other link')} in this herd." if herd else "")
        )

    def judge(self, status: str) -> None:
        if not self.pair:
            return
        if not all(canvases[0].picture for canvases in self.canvases):
            self.said.emit("Wait until both pictures have loaded.")
        elif status == ACCEPTED and self.pair[0]["image"] == self.pair[1]["image"]:
            self.said.emit(
                "Both are in the same image. If they are one animal, reject one of them."
            )
        else:
            self._go_on(self.survey.compare(self.pair[0], self.pair[1], status))

    def _go_on(self, undo: Undo | None) -> None:
        if self.pair:
            self._undo_stack.append((undo, self.priority, self.pair))
            self._next()

    def undo(self) -> None:
        if not self._undo_stack:
            self.said.emit("There is nothing to undo.")
            return
        undo, priority, pair = self._undo_stack[-1]
        if undo:
            undo()
        self._undo_stack.pop()
        waiting = [*([self.priority] if self.priority else []), *self._queue]
        self._queue = [one for one in waiting if not priority or one.fid != priority.fid]
        self.compare(pair, priority)

    def _hide(self) -> None:
        for canvas in self.findChildren(Canvas):
            canvas.hidden = not canvas.hidden
            canvas.update()

    def _locate(self) -> None:
        if self.pair:
            self.located.emit(self.pair[0].geometry.combine(self.pair[1].geometry))


def _framed(box: list[float], pair: list[Row], margin: float) -> list[float]:
    """The view around a box, at one zoom for both sightings so that sizes can be compared."""
    side = max(max(one[2] - one[0], one[3] - one[1]) for row in pair if (one := row.box))
    x, y = centre(box)
    return surroundings([x - side / 2, y - side / 2, x + side / 2, y + side / 2], margin)
