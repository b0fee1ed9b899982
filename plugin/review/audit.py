"""The page that walks through the random audit, an image at a time."""

from __future__ import annotations

from functools import partial

from .boxes import BoxesPage
from .pictures import Pictures
from .survey import Row, Survey


class AuditPage(BoxesPage):
    def __init__(self, survey: Survey, pictures: Pictures) -> None:
        super().__init__(survey, pictures)
        self._images: list[Row] = []
        self._place = 0
        self.command("P", partial(self._step, -1))
        self.command("N", partial(self._step, 1))

    def refresh(self) -> None:
        self._tally = self.survey.tally()
        self._images = sorted(self.survey.rows("audit"), key=lambda row: row["order"])
        waiting = (place for place, row in enumerate(self._images) if not row["complete"])
        self._place = next(waiting, self._place)
        self._step(0)

    def _step(self, by: int) -> None:
        if self._images:
            self._place = (self._place + by) % len(self._images)
            window = self._images[self._place]
            self.crops.show([row.fid for row in self.inside(window)])
            self.viewer.look_at(window["image"], window.box)
            self.followed.emit(window.geometry)
            self._go(0)
        self.describe()

    def describe(self) -> None:
        done = sum(bool(row["complete"]) for row in self.survey.rows("audit"))
        self.heading.setText(
            f"Image {self._place + 1} of {len(self._images)}; {done} complete. Judge each box, add "
            "each missed animal, and press C. N and P go on and back."
            if done < len(self._images)
            else "The audit is complete. Report now corrects the count by it."
            if self._images
            else "An audit checks random images in full, so that the count can be corrected for "
            "missed animals. Press Draw an audit, below."
        )

    def follow(self) -> None:
        self.mark()

    def window_shown(self) -> Row | None:
        return self.survey.row("audit", self._images[self._place].fid) if self._images else None

    def at_end(self) -> None:
        self.mark()

    def completed(self, complete: bool) -> None:
        if complete:
            self.refresh()

    def return_to(self, row: Row) -> None:
        box = row.box or [0, 0, 0, 0]
        for place, window in enumerate(self._images):
            if window["image"] == row["image"] and window.holds(
                (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
            ):
                self._step(place - self._place)
                return
