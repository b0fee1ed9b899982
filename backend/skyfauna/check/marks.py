"""The marks in each window of a check, and the verdicts that a reviewer's changes amount to."""

import json
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.plans import repeated
from skyfauna.estimate.sample import unit_of
from skyfauna.geometry import centred_in, centres, iou
from skyfauna.labels.layer import with_pixel_boxes
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey import review
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text
from skyfauna.text import folded

Row = dict[str, Any]
"""A new row of the review, before `review_rows` gives it its geometry."""

_MAX_IOU = 0.45  # between two marks. Just under the 0.5 at which the review takes them for one box
_SHRINK = 0.8  # factor per step by which a new box shrinks until it is under _MAX_IOU. A guess


@dataclass(frozen=True)
class Mark:
    """One animal's box in a window, in the image's pixels."""

    box: tuple[float, ...]
    label: str
    id: int | None = None
    """The detection's id. Negative for a box that is not a stored detection, None if just drawn."""
    shown: bool = True
    """False for a weak box (one under the threshold) or a rejected one."""
    shape: str | None = None
    """The geometry of a mark drawn on the map, which the review identifies by shape, not box."""


class WindowMarks:
    """The marks of every window, by window number, as the reviewer has left them."""

    def __init__(self, survey: Survey, windows: GeoDataFrame) -> None:
        rows = survey.with_more(survey.weak)
        rows = rows.assign(window=unit_of(rows, windows, borders=False))
        weak = rows.index >= len(survey.detections)
        rows = rows.assign(
            id=np.where(weak, -1 - rows.index, pd.to_numeric(rows["id"])),
            shown=~weak & (rows["status"] != schema.REJECTED),
        )
        rows, drawn = (
            rows[(rows["window"] >= 0) & ~repeated(rows)].assign(shape=None),
            rows["x0"].isna(),
        )
        for image, own in rows[drawn[rows.index]].groupby("image"):
            rows.loc[own.index, BOX] = with_pixel_boxes(own, Sources(survey).at(image))
            rows.loc[own.index, "shape"] = as_text(own.geometry)
        self._marks: dict[int, list[Mark]] = defaultdict(list)
        for window, label, number, shown, shape, *box in rows[
            ["window", "label", "id", "shown", "shape", *BOX]
        ].itertuples(index=False):
            self._marks[window].append(Mark(tuple(box), label, number, shown, shape))
        self._last_id = -1 - len(rows)
        self._cells = list(windows[["image", "row", "column"]].itertuples(index=False, name=None))
        self._at = {cell: number for number, cell in enumerate(self._cells)}
        self.boxes = windows[BOX].to_numpy(float)

    def copy(self) -> "WindowMarks":
        other = copy(self)
        other._marks = self._marks.copy()
        return other

    def shown(self, window: int) -> list[Mark]:
        return [mark for mark in self._marks[window] if mark.shown]

    def neighbours(self, window: int) -> list[Mark]:
        """The marks of the eight windows around this one."""
        image, row, column = self._cells[window]
        cells = ((image, row + y, column + x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y)
        return [mark for cell in cells if cell in self._at for mark in self._marks[self._at[cell]]]

    def record(
        self,
        window: int,
        marks: list[Mark],
        actions: int,
        seconds: float | None,
        reviewer: str | None,
    ) -> list[Row]:
        """Make these the window's only marks.

        Returns the rows to log: a verdict per mark, then one that says the window is complete.
        """
        own = {"image": self._cells[window][0], "reviewer": reviewer}
        rows = [
            own
            | {"verdict": verdict, "label": mark.label, "id": mark.id, "shape": mark.shape}
            | {"box": None if mark.shape else mark.box}
            for verdict, mark in self._verdicts(window, marks)
        ]
        effort = json.dumps({"actions": actions, "seconds": seconds})
        complete = {"verdict": review.COMPLETE, "box": tuple(self.boxes[window]), "detail": effort}
        return [*rows, own | complete]

    def _verdicts(self, window: int, marks: list[Mark]) -> list[tuple[str, Mark]]:
        """Compare the marks with those before: each is added, accepted, relabelled or rejected."""
        before = {mark.id: mark for mark in self._marks[window]}
        kept = {mark.id: mark.label for mark in marks if mark.id in before}
        verdicts, after = [], dict(before)
        new = [mark for mark in marks if mark.id not in before]
        for mark, overlapping in zip(new, self._overlapping(new, window), strict=True):
            self._last_id -= 1
            mark = Mark(mark.box, mark.label, self._last_id)
            mark = (
                self._made_distinct(mark, window, [*after.values()], kept) if overlapping else mark
            )
            after[mark.id], kept[mark.id] = after.get(mark.id, mark), mark.label
        for number, mark in after.items():
            if number in kept:
                same = folded(kept[number]) == folded(mark.label)
                verdict = (
                    review.ADD
                    if number not in before
                    else review.ACCEPT
                    if same
                    else review.RELABEL
                )
                after[number] = replace(mark, label=kept[number], shown=True)
                verdicts.append((verdict, after[number]))
            elif mark.shown:
                after[number] = replace(mark, shown=False)
                verdicts.append((review.REJECT, mark))
        self._marks[window] = list(after.values())
        return verdicts

    def _overlapping(self, new: list[Mark], window: int) -> list[bool]:
        """Which new marks overlap another box so much that the review would merge the two."""
        if not new:
            return []
        boxes = np.array(
            [one.box for one in new + self._marks[window] + self.neighbours(window)], float
        )
        if not centred_in(boxes[: len(new)], self.boxes[window]).all():
            raise UserError("A mark was added outside the window. Mark only what lies within it.")
        return list((iou(boxes[: len(new), None], boxes) >= _MAX_IOU).sum(1) > 1)

    def _made_distinct(
        self, mark: Mark, window: int, own: list[Mark], kept: dict[Any, str]
    ) -> Mark:
        """A new mark on a hidden box becomes that box. On any other, it shrinks to stay apart."""
        box = np.array(mark.box, float)
        others = own + self.neighbours(window)
        boxes = np.array([one.box for one in others], float).reshape(-1, 4)
        overlaps = np.nan_to_num(iou(box, boxes))
        for row in np.argsort(-overlaps[: len(own)])[: (overlaps[: len(own)] >= _MAX_IOU).sum()]:
            if own[row].id not in kept:
                return replace(own[row], label=mark.label)
        middle = np.tile(centres(box), 2)
        while (np.nan_to_num(iou(box, boxes)) >= _MAX_IOU).any():
            box = middle + _SHRINK * (box - middle)
        return replace(mark, box=tuple(box.tolist()))
