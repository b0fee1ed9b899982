"""Copy-paste augmentation: labelled animals moved onto other ground."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from skyfauna.geometry import Array, centres, shared_areas
from skyfauna.teach.augment import Crop

# Distances from a box's middle, in half sides: copied whole, then fading into the new ground.
_SOLID, _FADED = 1.05, 1.6
_MOST_GAIN = 1.6  # by which an animal is made lighter or darker to suit the new ground. A guess
_DECOYS = 0.35  # the share of pastes that are bare ground, so that a seam is no sign of an animal


def with_pasted(ground: Crop, donors: Sequence[Crop], rng: np.random.Generator) -> Crop:
    """The crop with one animal from each donor, wherever there is room for it."""
    rgb, boxes, labels = ground.rgb.copy(), ground.boxes, ground.labels
    known, side = ground.known.copy(), len(rgb)
    for donor in (one for one in donors if len(one.boxes)):
        row = rng.integers(len(donor.boxes))
        box, decoy = donor.boxes[row], rng.random() < _DECOYS
        half = (box[2:] - box[:2]) / 2
        reach = np.ceil(_FADED * half).astype(int)
        if (2 * reach >= min(side, len(donor.rgb))).any():
            continue
        start = rng.integers(reach, len(donor.rgb) - reach) if decoy else centres(box).astype(int)
        end = rng.integers(reach, side - reach)
        source, target = (np.hstack([at - reach, at + reach]) for at in (start, end))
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
    """In place, with the animal's surroundings brought to the colour of the ground."""
    y, x = (
        np.abs(np.arange(length) + 0.5 - length / 2) / scale
        for length, scale in zip(ground.shape[:2], half[::-1], strict=True)
    )
    distance = (y[:, None] ** 3 + x**3) ** (1 / 3)  # a rounded square, as a body may lie askew
    cover = ((_FADED - distance) / (_FADED - _SOLID)).clip(0, 1)[..., None]
    ring = (distance > _SOLID).view(np.uint8)
    new, old = (np.array(cv2.mean(picture, ring)[:3]) + 4 for picture in (ground, animal))
    gain = (new / old).clip(1 / _MOST_GAIN, _MOST_GAIN)
    ground[:] = (ground + (animal * gain - ground) * cover).clip(0, 255)
