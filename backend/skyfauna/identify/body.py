"""Where the animal is in its picture, how it lies, and its colours."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skyfauna.geometry import Array

_MIDDLE = 0.55  # sigma of the prior that the animal is central, in half sides. A guess
_ROUNDS = 2  # iterations of the mask. Chosen by looking at masks
_PULL = 0.5  # the prior's weight while iterating, in standard deviations. Chosen likewise
_LAST_PULL = 0.3  # the prior's weight in the final mask, in standard deviations. Chosen likewise
_COLOUR_BINS = 4, 8, 8  # histogram bins for CIELAB's L, a and b. A guess
_FAINT_CHROMA = 8  # CIELAB units. Bins are even below this and logarithmic above. A guess


def grid(rows: int, columns: int) -> Array:
    """The cells' centres as (cell, 2) of x and y, from -1 to 1 across the picture."""
    y, x = (np.indices((rows, columns)).reshape(2, -1) + 0.5) / [[rows], [columns]]
    return (2 * np.stack([x, y], 1) - 1).astype(np.float32)


def _standard(values: Array) -> Array:
    return (values - values.mean()) / max(values.std(), 1e-6)


def mask_of(patches: Array) -> Array:
    """A foreground mask, from a network's patch features of shape (row, column, channel).

    It is positive where a patch resembles those in the middle of the picture.
    """
    shape, rows = patches.shape[:2], patches.reshape(-1, patches.shape[2])
    rows = rows - rows.mean(0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
    seed = prior = _standard(np.exp(-(grid(*shape) ** 2).sum(1) / (2 * _MIDDLE**2)))
    for _ in range(_ROUNDS):
        like = _standard(rows @ (seed @ rows))
        seed = np.tanh(like) + _PULL * prior
    return (like + _LAST_PULL * prior).reshape(shape).astype(np.float32)


@dataclass(frozen=True)
class Body:
    grey: Array
    mask: Array
    """A low-resolution foreground mask of the whole picture, positive on the animal."""

    @cached_property
    def axis(self) -> complex:
        """The long axis: twice its angle, with a length from 0 for a disc to 1 for a line."""
        moments = cv2.moments((cv2.resize(self.mask, self.grey.shape[::-1]) > 0).astype(np.uint8))
        xx, yy, xy = (moments[name] for name in ("mu20", "mu02", "mu11"))
        return complex(xx - yy, 2 * xy) / max(xx + yy, 1)

    def points(self, count: int, cover: float) -> Array:
        """As in `grid`, spread evenly over the share of the picture where the mask is highest."""
        shape = np.multiply(self.grey.shape, np.sqrt(count / cover / self.grey.size))
        rows, columns = np.ceil(shape).astype(int).tolist()
        inside = cv2.resize(self.mask, (columns, rows)).ravel()
        return grid(rows, columns)[np.argsort(-inside, kind="stable")[:count]]


def colours_of(rgb: Array, mask: Array) -> Array:
    """The square root of a soft histogram of the animal's colours."""
    lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab).reshape(-1, 3)
    shares = np.c_[lab[:, 0] / 100, np.arcsinh(lab[:, 1:] / _FAINT_CHROMA) / 6 + 0.5]
    light, red, yellow = (
        np.exp(-1.4 * (share[:, None] * bins - np.arange(bins) - 0.5) ** 2)
        for share, bins in zip(shares.T, _COLOUR_BINS, strict=True)
    )
    light = light * weights_of(mask, rgb.shape[:2])[:, None]
    counts = (light[:, :, None] * red[:, None]).reshape(len(lab), -1).T @ yellow
    return np.sqrt(counts / counts.sum()).ravel().astype(np.float32)


def weights_of(mask: Array, shape: tuple[int, ...]) -> Array:
    """The mask as weights that add up to 1, one per cell of a grid of this shape."""
    weights = cv2.resize(np.ascontiguousarray(mask), shape[::-1]).clip(1e-6, 1).ravel()
    return weights / weights.sum()
