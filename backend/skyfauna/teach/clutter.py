"""Simulated stones and litter, drawn on training crops as negatives.

Labelled tiles are cut where the animals are, so they hold few other objects of the same size. A
network trained on those alone takes any lone object for an animal. Every number here is a guess.
"""

import cv2
import numpy as np

from skyfauna.geometry import Array, shared_areas

_MAX_OBJECTS = 7  # per crop
_RADIUS_PX = 6, 26  # least and greatest
_SUPERSAMPLING = 2  # objects are drawn this many times larger and then shrunk, for smooth edges


def with_clutter(rgb: Array, animals: Array, rng: np.random.Generator) -> Array:
    """The crop with a few objects added where they overlap no animal's box."""
    picture, sun = rgb.astype(np.float32), rng.normal(0, 0.3, 2)
    for _ in range(rng.integers(1, _MAX_OBJECTS + 1)):
        radius = np.exp(rng.uniform(*np.log(_RADIUS_PX)))
        side = int(3 * radius)
        x, y = rng.integers(0, len(rgb) - side, 2)
        if not shared_areas(np.array([x, y, x + side, y + side]), animals).any():
            ground = picture[y : y + side, x : x + side]
            ground[:] = _with_object(ground, sun, rng)
    return picture.clip(0, 255).astype(np.uint8)


def _with_object(ground: Array, sun: Array, rng: np.random.Generator) -> Array:
    """The ground with one object: a shadow offset by `sun`, then a faceted, grainy surface."""
    side = _SUPERSAMPLING * len(ground)
    radius, outline = side / 3, _outline(rng)

    def filled(corners: Array) -> Array:
        points = [(side / 2 + radius * corners).astype(np.int32)]
        mask = cv2.fillPoly(np.zeros((side, side), np.float32), points, 1)
        mask = cv2.resize(mask, ground.shape[:2], interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.3, 0.9))[..., None]

    if rng.random() < 0.7:
        shadow = np.maximum(filled(outline + sun.clip(-0.5, 0.5)), filled(outline + sun / 2))
        ground = ground * (1 - rng.uniform(0.3, 0.8) * shadow)
    grey = rng.uniform(30, 220) * np.exp(rng.normal(0, 0.3 if rng.random() < 0.3 else 0.06, 3))
    mix = rng.uniform(0, 0.6)
    surface = np.ones_like(ground) * (mix * ground.mean((0, 1)) + (1 - mix) * grey)
    for _ in range(rng.integers(0, 4)):
        facet = 1.6 * np.vstack(
            [outline[rng.integers(len(outline), size=2)], rng.normal(0, 0.4, 2)]
        )
        surface *= 1 + filled(facet) * rng.uniform(-0.6, 0.4)
    for cells in (4, len(ground) // 2):
        grain = cv2.resize(rng.normal(0, rng.uniform(0.02, 0.14), (cells, cells)), ground.shape[:2])
        surface *= 1 + grain[..., None]
    return ground + (surface - ground) * filled(outline)


def _outline(rng: np.random.Generator) -> Array:
    """An angular or ragged polygon within the unit circle, unlike the smooth outline of a body."""
    corners = rng.integers(3, 8) if rng.random() < 0.7 else rng.integers(12, 24)
    angles = 2 * np.pi * (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) / corners
    radii = rng.uniform(0.6, 1, corners)
    points = radii * (np.cos(angles) + 1j * rng.uniform(0.3, 1) * np.sin(angles))
    points *= np.exp(2j * np.pi * rng.random())
    return np.column_stack([points.real, points.imag])
