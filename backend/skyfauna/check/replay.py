"""A simulated reviewer who makes no mistakes, for replaying a check against true labels."""

from collections.abc import Collection

import numpy as np
from scipy.optimize import linear_sum_assignment

from skyfauna.check.check import Check
from skyfauna.check.marks import Mark, WindowMarks
from skyfauna.errors import UserError
from skyfauna.geometry import Array, centred_in, centres, longer_sides
from skyfauna.labels.boxes import Labels
from skyfauna.layers.schema import BOX
from skyfauna.text import folded

# In lengths of the larger box. A mark this near an animal's centre is on it. A guess.
_MATCH_RADIUS = 0.6


class SimulatedReviewer:
    """Corrects each window that it is shown from that window's true labels alone."""

    def __init__(
        self,
        truth: Labels,
        animal_px: float,
        classes: Collection[str],
        default_label: str,
        source: str,
    ) -> None:
        """It relabels only the `classes` (case-folded). A new mark gets `default_label`."""
        boxes, labels = truth.boxes[BOX].to_numpy(float), truth.boxes["label"].to_numpy()
        by_image = truth.boxes.groupby("image").indices
        self._truth = {image: (boxes[own], labels[own]) for image, own in by_image.items()}
        self._complete, self._animal_px = set(truth.complete), animal_px
        self._classes, self._default_label, self._source = classes, default_label, source

    def complete(self, check: Check) -> None:
        while windows := check.upcoming():
            check.accept(
                windows[0], *self.correct(check.window_marks, windows[0], check.image(windows[0]))
            )

    def correct(self, window_marks: WindowMarks, window: int, image: str) -> tuple[list[Mark], int]:
        """The window's correct marks, and the number of clicks and key presses to get them."""
        if image not in self._complete:
            raise UserError(
                f"{self._source} has no labels for {image}, which is not taken to be empty."
            )
        boxes, labels = self._truth.get(image, (np.empty((0, 4)), np.empty(0)))
        inside = centred_in(boxes, window_marks.boxes[window])
        boxes, labels, shown = boxes[inside], labels[inside], window_marks.shown(window)
        pairs = self._matches(boxes, np.array([one.box for one in shown]).reshape(-1, 4))
        marks, actions = [], 1 + len(shown) + len(boxes) - 2 * len(pairs)
        for row, (middle, label) in enumerate(zip(centres(boxes), labels, strict=True)):
            if row in pairs:
                mark = shown[pairs[row]]
            else:
                box = np.tile(middle, 2) + self._animal_px / 2 * np.array([-1, -1, 1, 1])
                mark = Mark(tuple(box.tolist()), self._default_label)
            wanted = folded(label) in self._classes or folded(mark.label) in self._classes
            if wanted and folded(label) != folded(mark.label):
                mark = Mark(mark.box, label, mark.id)
                actions += 1  # a number key, with the pointer on the mark
            marks.append(mark)
        return marks, actions

    def _matches(self, true: Array, marks: Array) -> dict[int, int]:
        """One-to-one matches from true animals to marks, by the distance between centres."""
        distances = np.linalg.norm(centres(true)[:, None] - centres(marks), axis=-1)
        radius = _MATCH_RADIUS * np.maximum(longer_sides(true)[:, None], longer_sides(marks)).clip(
            self._animal_px / 2
        )
        cost = np.minimum(distances / radius, 1)
        rows, columns = linear_sum_assignment(cost + (cost == 1))
        return {
            r: c for r, c in zip(rows.tolist(), columns.tolist(), strict=True) if cost[r, c] < 1
        }
