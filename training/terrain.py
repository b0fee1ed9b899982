"""Simulated water, snow, boulders and man-made objects, drawn on crops of real ground.

They supply hard negatives of kinds that the real imagery lacks. All probabilities, sizes and
colours here are guesses.
"""

import cv2
import numpy as np
from numpy.random import Generator

from skyfauna.geometry import Array
from skyfauna.simulate.pictures import noise

# Base colours of water and of open ground, in RGB.
_WATERS = np.array(
    [(25, 35, 45), (45, 75, 95), (55, 85, 70), (110, 100, 75), (105, 115, 125), (60, 130, 140)]
)
_SOILS = np.array(
    [(85, 115, 55), (110, 130, 70), (125, 105, 70), (165, 140, 100), (215, 190, 150), (80, 82, 85)]
)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _streaks(rng: Generator, side: int, grain_px: float, stretch: float, angle: float) -> Array:
    """Smooth noise with a grain of `grain_px`, stretched along `angle` in degrees."""
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1 / grain_px) / [[stretch], [1]]
    field = rng.standard_normal((96, 96), np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(field, turn, (side, side), flags=flags, borderMode=cv2.BORDER_WRAP)


def flooded(ground: Array, rng: Generator) -> Array:
    """The ground partly or wholly under water, with waves, glints and sometimes reeds."""
    side, angle, stretch = len(ground), rng.uniform(0, 180), rng.uniform(1, 5)
    colour = _WATERS[rng.integers(len(_WATERS))] * np.exp(
        rng.normal(0, 0.25) + rng.normal(0, 0.07, 3)
    )
    grain = log_uniform(rng, 1.3, 7)
    waves = _streaks(rng, side, grain, stretch, angle) + _streaks(
        rng, side, 4 * grain, stretch, angle + 20
    )
    water = (
        colour + (log_uniform(rng, 0.7, 12) * waves + 4 * noise(rng, (side, side), 70))[..., None]
    )
    if rng.random() < 0.3:
        glints = waves + _streaks(rng, side, rng.uniform(1, 2), 1.5, angle) - rng.uniform(2, 4)
        water += rng.uniform(80, 300) * glints.clip(0, 1)[..., None]
    water = water.astype(np.float32)
    if rng.random() < 0.25:
        straw = (np.array([150, 135, 95]) * rng.uniform(0.2, 1.4)).tolist()
        clumps = rng.uniform(0, side, (rng.integers(1, 14), 2))
        roots = np.repeat(clumps, rng.integers(1, 14), 0)
        roots += rng.normal(0, log_uniform(rng, 1, 16), roots.shape)
        stems = np.stack([roots, roots + rng.normal(0, rng.uniform(2, 9), roots.shape)], 1)
        cv2.polylines(water, stems.astype(np.int32), False, straw)
        water = cv2.GaussianBlur(water, (0, 0), 0.6)
    # Hollows fill first, so that the shore follows the real ground's own pattern.
    relief = cv2.GaussianBlur(ground.mean(2, dtype=np.float32), (0, 0), 1.5)
    relief = (relief - relief.mean()) / (relief.std() + 1) * 0.6 + noise(rng, (side, side), 80)
    depth = (
        ((rng.uniform(0, 4) - relief) * rng.uniform(1, 5)).clip(0, rng.uniform(0.8, 1.3)).clip(0, 1)
    )
    return (ground + (water - ground) * depth[..., None]).clip(0, 255).astype(np.uint8)


def plain(ground: Array, rng: Generator) -> Array:
    """The ground as pasture, steppe or sand, where herds live and our sources have few images."""
    grey = ground.mean(2, dtype=np.float32)
    relief = (grey - grey.mean()) / (grey.std() + 4) * log_uniform(rng, 0.02, 0.14)
    colour = _SOILS[rng.integers(len(_SOILS))] * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.05, 3))
    tint = (ground - grey[..., None]) * rng.uniform(0, 0.4)
    return (
        (colour * (1 + relief[..., None]) + tint - tint.mean((0, 1))).clip(0, 255).astype(np.uint8)
    )


def as_thermal(ground: Array, rng: Generator) -> Array:
    """The ground as a simulated thermal image: grey, blurred, and inverted half the time."""
    grey = cv2.GaussianBlur(ground.mean(2, dtype=np.float32), (0, 0), rng.uniform(0.5, 2))
    relief = rng.choice([-1, 1]) * log_uniform(rng, 2, 28) / (grey.std() + 4)
    grey = rng.uniform(35, 135) + (grey - grey.mean()) * relief
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def patchy(ground: Array, length_px: float, rng: Generator) -> Array:
    """The ground under melting snow, foam or mud, with holes and remnants the size of animals."""
    side, stretch, angle = len(ground), rng.uniform(1, 2.2), rng.uniform(0, 180)
    scales = (2.5, 0.8), (0.6, 1), (0.22, rng.uniform(0.45, 0.8)), (0.1, rng.uniform(0.1, 0.3))
    field = sum(
        share * _streaks(rng, side, max(size * length_px, 1.3), stretch, angle)
        for size, share in scales
    )
    cover = ((field + rng.choice([-1, 1]) * rng.uniform(0.5, 1.5)) * rng.uniform(3, 12)).clip(0, 1)
    snow = rng.uniform(170, 255) * np.exp(rng.normal(0, 0.03, 3))
    colour = snow if rng.random() < 0.7 else ground.mean((0, 1)) * log_uniform(rng, 0.3, 1.9)
    top = (
        colour
        + rng.uniform(0, 0.5) * (ground - ground.mean((0, 1)))
        + 4 * noise(rng, (side, side), 20)[..., None]
    )
    return (ground + (top - ground) * cover[..., None]).clip(0, 255).astype(np.uint8)


def with_boulders(ground: Array, length_px: float, rng: Generator) -> Array:
    """Rounded stones of every size, lit from one side."""
    side, tall = len(ground), np.zeros(ground.shape[:2], np.float32)
    tone = np.ones_like(tall)
    for _ in range(int(log_uniform(rng, 14, 120))):
        size = length_px * log_uniform(rng, 0.15, 1.3)
        outline = (
            rng.uniform(0, side, 2).tolist(),
            (size, size * rng.uniform(0.55, 1)),
            rng.uniform(0, 180),
        )
        cv2.ellipse(tall, outline, 1, -1)
        cv2.ellipse(tone, outline, rng.uniform(0.7, 1.25), -1)
    grid = np.indices((side, side), np.float32)[::-1]
    x, y = (
        along + np.float32(length_px / 22) * noise(rng, (side, side), max(length_px / 3, 2))
        for along in grid
    )
    tall, tone = (
        cv2.remap(one, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for one in (tall, tone)
    )
    sun = rng.normal(0, length_px / 10, 2).astype(np.float32)
    shadow = cv2.remap(tall, grid[0] - sun[0], grid[1] - sun[1], cv2.INTER_LINEAR)
    dy, dx = np.gradient(cv2.GaussianBlur(tall, (0, 0), length_px / 10))
    grain = 1 + rng.uniform(0.02, 0.12) * (
        noise(rng, (side, side), 2) + noise(rng, (side, side), 6)
    )
    colour = rng.uniform(95, 220) * (ground.mean((0, 1)) / (ground.mean() + 1)) ** rng.uniform(
        0, 0.8
    )
    stone = (tone * grain * (1 - 0.8 * (dx * sun[0] + dy * sun[1])))[..., None] * colour
    under = ground * (1 - rng.uniform(0.2, 0.75) * shadow[..., None])
    picture = under + (stone - under) * tall[..., None]
    return cv2.GaussianBlur(picture.clip(0, 255).astype(np.uint8), (0, 0), 0.5)


def with_structures(ground: Array, length_px: float, rng: Generator) -> Array:
    """Vehicles, troughs, sheets and paint."""
    picture, side, sun = ground.copy(), len(ground), rng.normal(0, 0.1, 2)
    for _ in range(rng.integers(1, 5)):
        length, middle, angle = (
            length_px * log_uniform(rng, 0.5, 2.2),
            rng.uniform(0, side, 2),
            rng.uniform(0, 180),
        )
        colour = (
            rng.uniform(20, 255, 3)
            if rng.random() < 0.3
            else np.full(3, rng.choice([30, 130, 200, 245, 245]))
        )
        kind, width = rng.choice(4, p=[0.4, 0.25, 0.25, 0.1]), length * rng.uniform(0.36, 0.48)
        shade, glass = ground.mean((0, 1)) * rng.uniform(0.3, 0.8), np.full(3, rng.uniform(15, 70))
        layers = [
            [
                (sun, 1, 1, shade),
                (0, 1, 0.84, colour),
                (0, 0.9, 1, colour),
                (0, 0.58, 0.86, glass),
                (0, 0.3, 0.76, colour),
            ],
            [
                (sun * rng.integers(2), 1, tall := rng.uniform(0.6, 2.3), shade),
                (0, 1, tall, colour),
            ],
            [(0, 1, rng.uniform(0.1, 0.45), colour)],
            [],
        ][kind]
        for shift, long, wide, paint in layers:
            box = (middle + shift * length).tolist(), (long * length, wide * width), angle
            corners = (16 * cv2.boxPoints(box)).astype(np.int32)
            cv2.fillConvexPoly(picture, corners, paint.tolist(), cv2.LINE_AA, 4)
        if not layers:
            strokes = (middle + rng.normal(0, length / 4, (rng.integers(2, 7), 2, 2))).astype(
                np.int32
            )
            cv2.polylines(
                picture, strokes, False, colour.tolist(), int(rng.integers(1, 4)), cv2.LINE_AA
            )
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 0.8))
