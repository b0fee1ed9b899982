"""Holding images out by flight, because neighbouring frames show the same animals."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from skyfauna.geometry import Array, centres
from skyfauna.labels.sets import flight_of
from skyfauna.teach.patches import Example

_HELD_OUT = 0.15
_ENOUGH_FLIGHTS = 4


def held_out(images: Sequence[str]) -> set[str]:
    """Whole flights if there are several, and otherwise the last frames of each."""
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
    """For each image, the part of it in each fold, as (fold, box). Folds share the marks equally.

    They are runs of the images in order of name, cut down the picture where a run ends within one.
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
