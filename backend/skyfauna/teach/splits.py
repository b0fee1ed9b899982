"""Validation splits and cross-validation folds that keep neighbouring frames together.

Neighbouring frames show the same animals, so a random split would leak.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from skyfauna.geometry import Array, centres
from skyfauna.labels.sets import flight_of
from skyfauna.teach.patches import Example

_HELD_OUT = 0.15  # share of the images, for validation. A convention
_ENOUGH_FLIGHTS = 4  # with this many, whole flights are held out. A guess


def held_out(images: Sequence[str]) -> set[str]:
    """The validation images: whole flights if there are enough, or else each one's last frames."""
    flights = defaultdict(list)
    for image in sorted(images):
        flights[flight_of(image)].append(image)
    held: list[str] = []
    wanted = _HELD_OUT * len(images)
    if len(flights) >= _ENOUGH_FLIGHTS:
        for frames in sorted(flights.values(), key=len)[:-1]:
            if len(held) < wanted and len(held) + len(frames) <= 2 * wanted:
                held += frames
    if not held:
        for frames in flights.values():
            held += frames[round(len(frames) * (1 - _HELD_OUT)) :]
    return set(held or sorted(images)[1:][-1:])


def folds_of(examples: Sequence[Example], count: int) -> dict[str, Array]:
    """For each image, its region in each fold, as (fold, box). Folds have equal numbers of animals.

    A fold is a run of images in order of name. Where it ends within an image, that is cut
    vertically.
    """
    ordered = sorted(examples, key=lambda one: one.image.location)
    places = [
        number + centres(one.boxes)[:, 0] / (one.image.width + 1)
        for number, one in enumerate(ordered)
    ]
    cuts = np.quantile(np.concatenate(places), np.linspace(0, 1, count + 1), method="midpoint")
    cuts[[0, -1]] = 0, len(ordered)
    folds = {}
    for number, one in enumerate(ordered):
        x = (cuts - number).clip(0, 1) * (one.image.width + 1)
        folds[one.image.location] = np.array(
            [(a, 0, b, one.image.height + 1) for a, b in pairwise(x)]
        )
    return folds
