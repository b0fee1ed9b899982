"""Training crops, varied as in OpenWildlife: affine, brightness, contrast, RGB, HSV, JPEG, blur.

Scale, grey and inverted pictures go further than the paper, for other cameras and for thermal.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from skyfauna.geometry import Array, areas, centres
from skyfauna.teach.clutter import with_clutter
from skyfauna.teach.patches import Patch

_LEAST_SHOWN = 0.6
_PLAINLY_CUT, _PLAINLY_WHOLE = 0.85, 0.95
_SIZE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Variety:
    side_px: int
    zoom: tuple[float, float]
    colour: float
    """How strongly colours change: 1 for a model that is to travel, less for one site's."""
    any_angle: float
    """The share of crops turned by any angle. Their boxes are too rough to learn sizes from."""
    clutter: float = 0.0
    """The share of crops that get simulated stones."""


@dataclass(frozen=True)
class Crop:
    rgb: Array
    boxes: Array
    labels: Array
    known: Array
    """(row, column): where anything that is not a marked animal is background."""
    exact: bool
    true_to_size: float
    """From 0 to 1. Young and adults differ mostly in size, which a zoomed crop misstates."""


def crop_of(patch: Patch, variety: Variety, rng: np.random.Generator) -> Crop:
    crop = cut(patch, variety, rng)
    if rng.random() < variety.clutter:
        crop = replace(crop, rgb=with_clutter(crop.rgb, crop.boxes, rng))
    return replace(crop, rgb=recoloured(crop.rgb, variety.colour, rng))


def cut(
    patch: Patch, variety: Variety, rng: np.random.Generator, near: Array | None = None
) -> Crop:
    """A square at a random place, zoom and angle, with its colours as they were read.

    It is usually near one of some boxes, which by default are the person's marks.
    """
    example, side = patch.example, variety.side_px
    boxes, size = patch.own(example.boxes), np.array(patch.pixels.rgb.shape[1::-1])
    near = example.marks if near is None else near
    marks = centres(patch.own(near[patch.holds(near)]))
    log_zoom = rng.triangular(np.log(variety.zoom[0]) - 1e-9, 0, np.log(variety.zoom[1]) + 1e-9)
    zoom = patch.scale * np.exp(log_zoom)
    half = side / 2 / zoom
    if len(marks) and rng.random() < 0.7:
        middle = marks[rng.integers(len(marks))] + rng.uniform(-0.8, 0.8, 2) * half
    else:
        middle = rng.uniform(0, size)
    middle = middle.clip(np.minimum(half, size / 2), np.maximum(size - half, size / 2))

    exact = rng.random() >= variety.any_angle
    angle = np.pi / 2 * rng.integers(4) + (0 if exact else rng.uniform(0, np.pi / 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = zoom * turn * np.exp(rng.uniform(-0.08, 0.08, 2)) * (rng.choice([-1, 1]), 1)
    shift = side / 2 - linear @ middle
    source = patch.pixels.rgb
    if zoom < 0.7:  # warpAffine samples without averaging
        source = cv2.GaussianBlur(source, (0, 0), 0.4 / zoom - 0.25)
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    # Detection enlarges bicubically too.
    flags, fill = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_LINEAR, cv2.mean(source[::8, ::8])
    rgb = cv2.warpAffine(source, matrix, (side, side), flags=flags, borderValue=fill)

    def moved(xyxy: Array) -> Array:
        """The box of each box's inscribed ellipse, which is exact for quarter turns."""
        reach = np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) / 2) ** 2 @ (linear**2).T)
        at = centres(xyxy) @ linear.T + shift
        return np.hstack([at - reach, at + reach])

    within = boxes.clip(0, np.tile(size, 2))
    shown = moved(within).clip(0, side)
    share = areas(shown) / areas(moved(boxes)).clip(1e-9)
    # An animal that the crop cuts is treated as the labels treat one that an image's edge cuts.
    whole = share > (_LEAST_SHOWN if example.boxes_cut_animals else _PLAINLY_WHOLE)
    unsure = ~whole & (example.boxes_cut_animals | (share > _PLAINLY_CUT))
    doubtful = np.vstack([shown[unsure], moved(patch.own(example.unknown)).clip(0, side)])
    known = np.ones((side, side), bool)
    judged = np.vstack([shown[whole], moved(patch.own(example.rejected))])
    for regions, value in ((doubtful, False), (judged, True)):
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
