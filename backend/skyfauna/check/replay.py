"""A faultless reviewer, played from true labels."""

from collections.abc import Collection

import numpy as np
from scipy.optimize import linear_sum_assignment

from skyfauna.check.board import Board, Mark
from skyfauna.check.check import Check
from skyfauna.errors import UserError
from skyfauna.geometry import Array, centred_in, centres, longer_sides
from skyfauna.labels.boxes import Labels
from skyfauna.layers.schema import BOX
from skyfauna.text import folded

_ON_IT = 0.6  # how far from an animal's middle a mark is still on it, in lengths of the larger box


class Player:
    """It looks up the labels of the window that it is shown, and no others."""

    def __init__(
        self, truth: Labels, animal_px: float, classes: Collection[str], usual: str, source: str
    ) -> None:
        """It sets only these folded `classes`. A new mark starts with the `usual` label."""
        boxes, labels = truth.boxes[BOX].to_numpy(float), truth.boxes["label"].to_numpy()
        by_image = truth.boxes.groupby("image").indices
        self._truth = {image: (boxes[own], labels[own]) for image, own in by_image.items()}
        self._complete, self._animal_px = set(truth.complete), animal_px
        self._classes, self._usual, self._source = classes, usual, source

    def through(self, check: Check) -> None:
        while windows := check.upcoming():
            check.accept(windows[0], *self.marked(check.board, windows[0], check.image(windows[0])))

    def marked(self, board: Board, window: int, image: str) -> tuple[list[Mark], int]:
        """The marks that it leaves, and how many key presses and clicks that takes."""
        if image not in self._complete:
            raise UserError(
                f"{self._source} has no labels for {image}, which is not taken to be empty."
            )
        boxes, labels = self._truth.get(image, (np.empty((0, 4)), np.empty(0)))
        inside = centred_in(boxes, board.boxes[window])
        boxes, labels, shown = boxes[inside], labels[inside], board.shown(window)
        pairs = self._pairs(boxes, np.array([one.box for one in shown]).reshape(-1, 4))
        marks, actions = [], 1 + len(shown) + len(boxes) - 2 * len(pairs)
        for row, (middle, label) in enumerate(zip(centres(boxes), labels, strict=True)):
            if row in pairs:
                mark = shown[pairs[row]]
            else:
                box = np.tile(middle, 2) + self._animal_px / 2 * np.array([-1, -1, 1, 1])
                mark = Mark(tuple(box.tolist()), self._usual)
            wanted = folded(label) in self._classes or folded(mark.label) in self._classes
            if wanted and folded(label) != folded(mark.label):
                mark = Mark(mark.box, label, mark.id)
                actions += 1  # a number key, with the pointer on the mark
            marks.append(mark)
        return marks, actions

    def _pairs(self, true: Array, marks: Array) -> dict[int, int]:
        apart = np.linalg.norm(centres(true)[:, None] - centres(marks), axis=-1)
        reach = _ON_IT * np.maximum(longer_sides(true)[:, None], longer_sides(marks)).clip(
            self._animal_px / 2
        )
        cost = np.minimum(apart / reach, 1)
        rows, columns = linear_sum_assignment(cost + (cost == 1))
        return {
            r: c for r, c in zip(rows.tolist(), columns.tolist(), strict=True) if cost[r, c] < 1
        }
