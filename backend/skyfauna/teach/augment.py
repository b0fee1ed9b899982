"""Data augmentation as in OpenWildlife: affine, brightness, contrast, RGB, HSV, JPEG and blur.

Wide zooms, greyscale and inversion go beyond the paper, for other cameras and for thermal imagery.
The paper gives no strengths, so every probability and range here is a guess.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyfauna.geometry import Array, areas, centres
from skyfauna.teach.clutter import with_clutter
from skyfauna.teach.patches import Patch

# The share of an animal's box that lies inside the crop:
_MIN_SHOWN = 0.6  # above this it keeps its box, if the data set boxes cut animals
_CLEARLY_WHOLE = 0.95  # above this it keeps its box, if the data set does not
_CLEARLY_CUT = 0.85  # below this it is then background, and between the two it is ignored

_SIZE_TOLERANCE = 0.15  # standard deviation of the log zoom within which classes are learnt
_NEAR_MARK = 0.7  # the share of crops that are placed near a mark
_MAX_OFFSET = 0.8  # from that mark to the crop's centre, in half sides of the crop
_MAX_STRETCH = 0.08  # the log of the factor by which each axis may be stretched


@dataclass(frozen=True)
class Variety:
    """The crop size, and how strongly crops are augmented."""

    side_px: int
    zoom: tuple[float, float]
    """The least and greatest zoom factor."""
    colour: float
    """The strength of colour changes: 1 for a model of many sites, less for one site."""
    any_angle: float
    """The share of crops rotated by any angle. Their boxes are too rough to learn sizes from."""
    clutter: float = 0.0
    """The share of crops that get simulated stones."""


@dataclass(frozen=True)
class Crop:
    rgb: Array
    boxes: Array
    labels: Array
    known: Array
    """A (row, column) mask of where anything but a marked animal is known to be background."""
    exact: bool
    """Whether the boxes' sizes are accurate enough to learn from."""
    true_to_size: float
    """The class loss's weight, from 0 to 1. Age classes differ in size, which a zoom distorts."""


def crop_of(patch: Patch, variety: Variety, rng: np.random.Generator) -> Crop:
    crop = cut(patch, variety, rng)
    if rng.random() < variety.clutter:
        crop = replace(crop, rgb=with_clutter(crop.rgb, crop.boxes, rng))
    return replace(crop, rgb=recoloured(crop.rgb, variety.colour, rng))


def cut(
    patch: Patch, variety: Variety, rng: np.random.Generator, near: Array | None = None
) -> Crop:
    """A square crop at a random position, zoom and angle, with its colours unchanged.

    Most crops are placed near one of the boxes `near`, which default to the person's marks.
    """
    example, side = patch.example, variety.side_px
    boxes, size = patch.own(example.boxes), np.array(patch.pixels.rgb.shape[1::-1])
    near = example.marks if near is None else near
    marks = centres(patch.own(near[patch.holds(near)]))
    log_zoom = rng.triangular(np.log(variety.zoom[0]) - 1e-9, 0, np.log(variety.zoom[1]) + 1e-9)
    zoom = patch.scale * np.exp(log_zoom)
    half = side / 2 / zoom
    if len(marks) and rng.random() < _NEAR_MARK:
        middle = marks[rng.integers(len(marks))] + rng.uniform(-_MAX_OFFSET, _MAX_OFFSET, 2) * half
    else:
        middle = rng.uniform(0, size)
    middle = middle.clip(np.minimum(half, size / 2), np.maximum(size - half, size / 2))

    exact = rng.random() >= variety.any_angle
    angle = np.pi / 2 * rng.integers(4) + (0 if exact else rng.uniform(0, np.pi / 2))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2))
    linear = zoom * rotation * stretch * (rng.choice([-1, 1]), 1)
    shift = side / 2 - linear @ middle
    source = patch.pixels.rgb
    if zoom < 0.7:  # blur against aliasing, since warpAffine does not average
        source = cv2.GaussianBlur(source, (0, 0), 0.4 / zoom - 0.25)
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    # Bicubic enlargement matches what detection does.
    flags, fill = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_LINEAR, cv2.mean(source[::8, ::8])
    rgb = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderValue=fill)

    def moved(xyxy: Array) -> Array:
        """The bounds of each box's inscribed ellipse in the crop. Exact for quarter turns."""
        half_size = np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) / 2) ** 2 @ (linear**2).T)
        at = centres(xyxy) @ linear.T + shift
        return np.hstack([at - half_size, at + half_size])

    within = boxes.clip(0, np.tile(size, 2))
    shown = moved(within).clip(0, side)
    share = areas(shown) / areas(moved(boxes)).clip(1e-9)
    # Treat an animal cut by the crop's edge as the data set treats one cut by an image's edge.
    whole = share > (_MIN_SHOWN if example.boxes_cut_animals else _CLEARLY_WHOLE)
    unsure = ~whole & (example.boxes_cut_animals | (share > _CLEARLY_CUT))
    ignored = np.vstack([shown[unsure], moved(patch.own(example.unknown)).clip(0, side)])
    known = np.ones((side, side), bool)
    judged = np.vstack([shown[whole], moved(patch.own(example.rejected))])
    for regions, value in ((ignored, False), (judged, True)):
        regions = regions.clip(0, side).round().astype(int)
        for x0, y0, x1, y1 in regions[areas(regions) > 0]:
            known[y0:y1, x0:x1] = value
    return Crop(
        rgb,
        shown[whole],
        example.labels[whole],
        known,
        exact,
        float(np.exp(-((log_zoom / _SIZE_TOLERANCE) ** 2) / 2)),
    )


def recoloured(rgb: Array, strength: float, rng: np.random.Generator) -> Array:
    """Random changes of hue, saturation, contrast and brightness, with blur, noise and JPEG."""

    def chance(share: float) -> bool:
        return bool(rng.random() < share * strength)

    def factor(spread: float, count: int | None = None) -> Array:
        return np.exp(rng.normal(0, spread * strength, count))

    if chance(0.5):
        hue, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
        hue = (hue + int(rng.normal(0, 12 * strength)) % 256).astype(np.uint8)
        saturation = cv2.convertScaleAbs(saturation, alpha=float(factor(0.4)))
        rgb = cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2RGB_FULL)
    if chance(0.08):
        rgb = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        rgb = 255 - rgb if chance(0.5) else rgb
    levels, mean = np.arange(256.0)[:, None], rgb[::8, ::8].mean()
    levels = ((levels - mean) * factor(0.25) + mean * factor(0.18)) * factor(0.04, 3)
    rgb = cv2.LUT(rgb, levels.clip(0, 255).astype(np.uint8)[None])
    if chance(0.25):
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.3))
    if chance(0.2):
        noise = rng.standard_normal((*rgb.shape[:2], 1), np.float32) * rng.uniform(2, 9)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    if chance(0.2):
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return rgb
