"""Copy-paste augmentation: labelled animals pasted onto other ground."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from skyfauna.geometry import Array, centres, shared_areas
from skyfauna.teach.augment import Crop

# All are guesses.
_SOLID = 1.05  # half sides from a box's centre, within which its pixels are copied unchanged
_FADED = 1.6  # half sides, by which they have faded into the new ground
_MAX_GAIN = 1.6  # the greatest factor by which an animal is lightened or darkened to match
_DECOY_SHARE = 0.35  # of pastes, which are bare ground so that a seam does not signal an animal


def with_pasted(ground: Crop, donors: Sequence[Crop], rng: np.random.Generator) -> Crop:
    """The crop with one animal from each donor, wherever there is room for it."""
    rgb, boxes, labels = ground.rgb.copy(), ground.boxes, ground.labels
    known, side = ground.known.copy(), len(rgb)
    for donor in (one for one in donors if len(one.boxes)):
        row = rng.integers(len(donor.boxes))
        box, decoy = donor.boxes[row], rng.random() < _DECOY_SHARE
        half = (box[2:] - box[:2]) / 2
        radius = np.ceil(_FADED * half).astype(int)
        if (2 * radius >= min(side, len(donor.rgb))).any():
            continue
        start = rng.integers(radius, len(donor.rgb) - radius) if decoy else centres(box).astype(int)
        end = rng.integers(radius, side - radius)
        source, target = (np.hstack([at - radius, at + radius]) for at in (start, end))
        others = donor.boxes if decoy else np.delete(donor.boxes, row, 0)
        if (
            source.min() < 0
            or source.max() > len(donor.rgb)
            or shared_areas(np.hstack([start - half, start + half]), others).any()
            or shared_areas(target, boxes).any()
            or (decoy and not _part(donor.known, source).all())
        ):
            continue
        _blend(_part(rgb, target), _part(donor.rgb, source), half)
        if not decoy:
            _part(known, np.hstack([end - half, end + half]).astype(int))[:] = True
            boxes = np.vstack([boxes, box + np.tile(end - start, 2)])
            labels = np.append(labels, donor.labels[row])
    exact = ground.exact and all(one.exact for one in donors)
    return replace(ground, rgb=rgb, boxes=boxes, labels=labels, known=known, exact=exact)


def _part(picture: Array, box: Array) -> Array:
    return picture[box[1] : box[3], box[0] : box[2]]


def _blend(ground: Array, animal: Array, half: Array) -> None:
    """Blend `animal` into `ground` in place, matching its surroundings to the ground's colour."""
    y, x = (
        np.abs(np.arange(length) + 0.5 - length / 2) / scale
        for length, scale in zip(ground.shape[:2], half[::-1], strict=True)
    )
    distance = (y[:, None] ** 3 + x**3) ** (1 / 3)  # a rounded square: a body may lie diagonally
    alpha = ((_FADED - distance) / (_FADED - _SOLID)).clip(0, 1)[..., None]
    ring = (distance > _SOLID).view(np.uint8)
    new, old = (np.array(cv2.mean(picture, ring)[:3]) + 4 for picture in (ground, animal))
    gain = (new / old).clip(1 / _MAX_GAIN, _MAX_GAIN)
    ground[:] = (ground + (animal * gain - ground) * alpha).clip(0, 255)
