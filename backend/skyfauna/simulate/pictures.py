"""Procedural pictures of pasture and of four-legged animals seen from above."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Shapes and colours are made up, by eye.
_SPRITE_PX = 192  # the side of the picture in which an animal is drawn
_BODY_SHARE = 0.8  # of the sprite's side, nose to rump
# Ellipsoids as (along, across, half length, half width, lift), in body lengths from the centre.
_ANATOMY = (
    (-0.12, 0.0, 0.33, 0.165, 0.03),  # barrel
    (-0.33, 0.0, 0.16, 0.135, 0.04),  # hips
    (0.10, 0.0, 0.17, 0.115, 0.05),  # shoulders
    (0.26, 0.0, 0.13, 0.06, 0.05),  # neck
    (0.39, 0.0, 0.085, 0.062, 0.06),  # skull
    (0.46, 0.0, 0.05, 0.04, 0.05),  # muzzle
    (0.34, 0.085, 0.018, 0.045, 0.08),  # ears
    (0.34, -0.085, 0.018, 0.045, 0.08),
    (-0.50, 0.0, 0.06, 0.012, 0.05),  # tail
)
# As RGB: green and dry grass, and the dark parts of coats.
_GREEN, _DRY = np.array([(92, 122, 58), (150, 148, 92)], np.float32)
_HIDES = np.array([(38, 32, 30), (104, 58, 34), (70, 44, 32), (140, 88, 48), (52, 48, 50)])


@dataclass(frozen=True)
class Sprite:
    """One animal facing right. `cover` is its opacity and `relief` its height, both 0 to 1."""

    colour: Floats
    cover: Floats
    relief: Floats


def noise(rng: np.random.Generator, shape: tuple[int, int], grain_px: float) -> Floats:
    """Smooth noise of about unit variance, with blobs of about `grain_px`."""
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in shape], dtype=np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def pasture(rng: np.random.Generator, shape: tuple[int, int], gsd_m: float) -> NDArray[np.uint8]:
    """Grass with dry patches and tufts: enough texture for photos to be matched."""
    dryness = sum(noise(rng, shape, metres / gsd_m) * share for metres, share in ((9, 1), (2, 0.5)))
    dry = (1 / (1 + np.exp(-1.5 * dryness)))[..., None]
    colour = (1 - dry) * _GREEN + dry * _DRY
    tufts = sum(noise(rng, shape, max(metres / gsd_m, 1)) for metres in (0.5, 0.2, 0.06))
    return np.asarray(np.clip(colour * (1 + 0.05 * np.asarray(tufts))[..., None], 0, 255), np.uint8)


def animal(rng: np.random.Generator) -> Sprite:
    """An animal with a build and a pied coat of its own."""
    shape = (_SPRITE_PX, _SPRITE_PX)
    across, along = (np.indices(shape, dtype=np.float32) / _SPRITE_PX - 0.5) / _BODY_SHARE
    across = (across - rng.uniform(-0.5, 0.5) * np.maximum(along, 0) ** 2) / rng.uniform(0.9, 1.2)
    relief = np.zeros(shape, np.float32)
    for x, y, half_length, half_width, lift in _ANATOMY:
        inside = 1 - ((along - x) / half_length) ** 2 - ((across - y) / half_width) ** 2
        dome = lift + min(half_length, half_width) * np.sqrt(inside.clip(0))
        relief = np.maximum(relief, np.where(inside > 0, dome, 0))
    cover = cv2.GaussianBlur((relief > 0).astype(np.float32), (0, 0), 0.8)
    relief = np.asarray(cv2.GaussianBlur(relief / relief.max(), (0, 0), 1.5), np.float32)
    pattern = noise(rng, shape, 26) + 0.25 * noise(rng, shape, 7) - rng.uniform(0.1, 0.9)
    white = (pattern * 8).clip(0, 1)[..., None]
    coat = (1 - white) * _HIDES[rng.integers(len(_HIDES))] + white * 232
    shading = 0.5 + 0.55 * relief + 0.025 * noise(rng, shape, 2)
    return Sprite((coat * shading[..., None]).astype(np.float32), cover, relief)


def warm(sprite: Sprite, level: float) -> Sprite:
    """The same animal as a white-hot thermal camera sees it."""
    glow = level * (0.8 + 0.2 * sprite.relief)
    return Sprite(np.dstack([glow] * 3).astype(np.float32), sprite.cover, sprite.relief)


def paint(
    picture: NDArray[np.uint8],
    sprite: Sprite,
    centre_px: tuple[float, float],
    length_px: float,
    angle_rad: float,
    shadow_px: tuple[float, float] | None = None,
) -> tuple[float, float, float, float] | None:
    """Draw the animal in place, facing `angle_rad` clockwise from the right.

    Returns its box within the picture, or None if none of it shows.
    """
    reach = length_px + (max(map(abs, shadow_px)) if shadow_px else 0)
    x0, y0 = (max(int(value - reach), 0) for value in centre_px)
    x1, y1 = (max(int(value + reach), 0) for value in centre_px)
    patch = picture[y0:y1, x0:x1]
    if not patch.size:
        return None
    scale = length_px / (_SPRITE_PX * _BODY_SHARE)
    middle = (_SPRITE_PX - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), -np.degrees(angle_rad), scale)
    matrix[:, 2] += np.subtract(centre_px, (x0 + middle + 0.5, y0 + middle + 0.5))
    layers = cv2.GaussianBlur(np.dstack([sprite.colour, sprite.cover]), (0, 0), 0.35 / scale)
    size = patch.shape[1::-1]
    drawn = cv2.warpAffine(layers, matrix, size)
    ground = patch.astype(np.float32)
    if shadow_px:
        matrix[:, 2] += shadow_px
        shade = cv2.GaussianBlur(cv2.warpAffine(sprite.cover, matrix, size), (0, 0), length_px / 50)
        ground *= 1 - 0.55 * shade[..., None]
    cover = drawn[..., 3:]
    patch[:] = np.clip(ground * (1 - cover) + drawn[..., :3] * cover, 0, 255)
    rows, columns = np.nonzero(cover[..., 0] > 0.5)
    if not len(rows):
        return None
    return x0 + columns.min(), y0 + rows.min(), x0 + columns.max() + 1, y0 + rows.max() + 1
