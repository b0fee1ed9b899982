"""The marks that each window shows, and what a person did to them as rows of the review."""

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
from skyfauna.survey import review as said
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text
from skyfauna.text import folded

Row = dict[str, Any]

_APART_IOU = 0.45  # under the overlap at which the review takes two boxes for one
_SHRINK = 0.8


@dataclass(frozen=True)
class Mark:
    box: tuple[float, ...]
    label: str
    id: int | None = None
    """A detection's. Below 0 for a box that the file's detections lack, and None for a new one."""
    shown: bool = True
    """False for a weak box, or one that was rejected."""
    shape: str | None = None
    """Of one that was drawn on the map, which the review knows by its shape and not its box."""


class Board:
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

    def copy(self) -> "Board":
        other = copy(self)
        other._marks = self._marks.copy()
        return other

    def shown(self, window: int) -> list[Mark]:
        return [mark for mark in self._marks[window] if mark.shown]

    def around(self, window: int) -> list[Mark]:
        image, row, column = self._cells[window]
        cells = ((image, row + y, column + x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y)
        return [mark for cell in cells if cell in self._at for mark in self._marks[self._at[cell]]]

    def judged(
        self,
        window: int,
        marks: list[Mark],
        actions: int,
        seconds: float | None,
        reviewer: str | None,
    ) -> list[Row]:
        """Leave these marks, and no others, in the window. Returns its verdicts and its tick."""
        own = {"image": self._cells[window][0], "reviewer": reviewer}
        rows = [
            own
            | {"verdict": verdict, "label": mark.label, "id": mark.id, "shape": mark.shape}
            | {"box": None if mark.shape else mark.box}
            for verdict, mark in self._settled(window, marks)
        ]
        spent = json.dumps({"actions": actions, "seconds": seconds})
        tick = {"verdict": said.COMPLETE, "box": tuple(self.boxes[window]), "detail": spent}
        return [*rows, own | tick]

    def _settled(self, window: int, marks: list[Mark]) -> list[tuple[str, Mark]]:
        before = {mark.id: mark for mark in self._marks[window]}
        kept = {mark.id: mark.label for mark in marks if mark.id in before}
        verdicts, now = [], dict(before)
        new = [mark for mark in marks if mark.id not in before]
        for mark, crowded in zip(new, self._crowded(new, window), strict=True):
            self._last_id -= 1
            mark = Mark(mark.box, mark.label, self._last_id)
            mark = self._placed(mark, window, [*now.values()], kept) if crowded else mark
            now[mark.id], kept[mark.id] = now.get(mark.id, mark), mark.label
        for number, mark in now.items():
            if number in kept:
                same = folded(kept[number]) == folded(mark.label)
                verdict = (
                    said.ADD if number not in before else said.ACCEPT if same else said.RELABEL
                )
                now[number] = replace(mark, label=kept[number], shown=True)
                verdicts.append((verdict, now[number]))
            elif mark.shown:
                now[number] = replace(mark, shown=False)
                verdicts.append((said.REJECT, mark))
        self._marks[window] = list(now.values())
        return verdicts

    def _crowded(self, new: list[Mark], window: int) -> list[bool]:
        """Which new marks lie so much on another box that the review would take them for it."""
        if not new:
            return []
        boxes = np.array(
            [one.box for one in new + self._marks[window] + self.around(window)], float
        )
        if not centred_in(boxes[: len(new)], self.boxes[window]).all():
            raise UserError("A mark was added outside the window. Mark only what lies within it.")
        return list((iou(boxes[: len(new), None], boxes) >= _APART_IOU).sum(1) > 1)

    def _placed(self, mark: Mark, window: int, own: list[Mark], kept: dict[Any, str]) -> Mark:
        """A new mark on a hidden box takes that box. On any other, it shrinks to stay apart."""
        box = np.array(mark.box, float)
        others = own + self.around(window)
        boxes = np.array([one.box for one in others], float).reshape(-1, 4)
        fits = np.nan_to_num(iou(box, boxes))
        for row in np.argsort(-fits[: len(own)])[: (fits[: len(own)] >= _APART_IOU).sum()]:
            if own[row].id not in kept:
                return replace(own[row], label=mark.label)
        middle = np.tile(centres(box), 2)
        while (np.nan_to_num(iou(box, boxes)) >= _APART_IOU).any():
            box = middle + _SHRINK * (box - middle)
        return replace(mark, box=tuple(box.tolist()))
