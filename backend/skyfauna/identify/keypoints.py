"""SIFT keypoints of a coat, and the geometric verification of their matches."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.imagery.pixels import resized

# Tolerances of the geometric verification, chosen on the five sets of `identifying.py accuracy`.
_SLACK = 0.03  # error in position, in sides of the picture
_STRETCH = 0.35  # further error, as a share of the distance between two matches
_TURN = 0.6  # relative difference between two matches' turn and zoom; about radians
_LOG_ZOOM = 0.8  # the greatest zoom, as a natural logarithm
_APART = 0.02  # the least distance between two matches, in sides of the picture


@dataclass(frozen=True)
class Scale:
    side_px: int
    """The picture is resized to the area of a square with this side."""
    most: int
    """Keypoints kept per picture."""
    windows: tuple[float, ...]
    """Descriptors are pooled over these multiples of SIFT's own window."""
    size_power: float
    """How much large points are preferred."""


# Both were chosen on the five sets of `identifying.py accuracy`.
PATCHES = Scale(176, 300, (0.9, 1.6), 0.5)
STRIPES = Scale(256, 500, (0.8,), 0.0)


@dataclass(frozen=True)
class Keypoints:
    frames: Array
    """Complex (point, 2): its place, and its size and direction, in sides of the picture."""
    descriptors: Array
    """(point, 128) of uint8."""

    def mirrored(self) -> "Keypoints":
        """The keypoints of the same picture flipped left to right."""
        cells = self.descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)]
        return Keypoints(-self.frames.conj(), cells.reshape(-1, 128))

    @staticmethod
    def arrays(scales: "Sequence[Keypoints]") -> dict[str, Array]:
        frames = {f"frames {n}": one.frames.view(np.float32) for n, one in enumerate(scales)}
        return frames | {f"descriptors {n}": one.descriptors for n, one in enumerate(scales)}

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> "list[Keypoints]":
        return [
            cls(arrays[f"frames {n}"].view(np.complex64), arrays[f"descriptors {n}"])
            for n in range(sum(name.startswith("frames") for name in arrays))
        ]


def with_area(rgb: Array, side_px: int, step_px: int = 1) -> Array:
    aspect = np.clip(rgb.shape[1] / rgb.shape[0], 1 / 6, 6)
    width, height = (max(round(side_px * aspect**way / step_px), 2) for way in (0.5, -0.5))
    return resized(rgb, (width * step_px, height * step_px))


def keypoints_of(rgb: Array, scale: Scale) -> Keypoints:
    """The strongest keypoints, with central ones preferred, since the edges are mostly ground."""
    grey = cv2.cvtColor(with_area(rgb, scale.side_px), cv2.COLOR_RGB2GRAY)
    sift = cv2.SIFT_create(contrastThreshold=0.005, edgeThreshold=20)
    if not (found := sift.detect(grey, None)):
        return Keypoints(np.empty((0, 2), np.complex64), np.empty((0, 128), np.uint8))
    x, y, size, angle, response = np.array([(*p.pt, p.size, p.angle, p.response) for p in found]).T
    outward = (2 * x / grey.shape[1] - 1) ** 2 + (2 * y / grey.shape[0] - 1) ** 2
    merit = response * size**scale.size_power * np.exp(-outward)
    best = np.argsort(-merit, kind="stable")[: scale.most]
    windows = [
        cv2.KeyPoint(x[n], y[n], size[n] * times, angle[n], 0, found[n].octave)
        for times in scale.windows
        for n in best
    ]
    pooled = sift.compute(grey, windows)[1].reshape(len(scale.windows), -1, 128).mean(0)
    frames = np.stack([x + 1j * y, size * np.exp(1j * np.radians(angle))], 1)[best] / scale.side_px
    return Keypoints(frames.astype(np.complex64), pooled.round().astype(np.uint8))


class Whitening:
    """RootSIFT and then PCA whitening, which shrinks what is common to the whole species."""

    def __init__(self, examples: Array, channels: int, power: float) -> None:
        """Fit to example descriptors. A power of 0.5 whitens fully."""
        rows = _root(examples)
        self._mean = rows.sum(0) / max(len(rows), 1)
        rows = rows - self._mean
        variances, axes = np.linalg.eigh(rows.T @ rows / max(len(rows), 1))
        self._axes = axes[:, -channels:] / variances[-channels:].clip(1e-5) ** power

    def __call__(self, descriptors: Array) -> Array:
        rows = (_root(descriptors) - self._mean) @ self._axes
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)


def _root(descriptors: Array) -> Array:
    values = descriptors.astype(np.float32)
    return np.sqrt(values / values.sum(1, keepdims=True).clip(1))


def agreement(ours: Array, theirs: Array, partner: Array, weight: Array) -> float:
    """Geometric verification: the weight of the pairs of matches that agree with each other.

    `ours` and `theirs` are frames. Each of ours has a partner among theirs, and a weight. Two
    matches agree if each one's turn and zoom carry the other to about its place.
    """
    kept = np.argsort(-weight, kind="stable")[: int((weight > 0).sum())]
    kept = kept[np.unique(partner[kept], return_index=True)[1]]
    ours, theirs, weight = ours[kept], theirs[partner[kept]], np.sqrt(weight[kept])
    change = (theirs[:, 1] / ours[:, 1])[:, None]
    here, there = (frames[None, :, 0] - frames[:, None, 0] for frames in (ours, theirs))
    agree = np.abs(there - change * here) < _SLACK + _STRETCH * np.abs(there)
    agree &= (np.abs(change.T / change - 1) < _TURN) & (np.abs(np.log(np.abs(change))) < _LOG_ZOOM)
    return float(np.sqrt(weight @ (agree & agree.T & (np.abs(here) > _APART)) @ weight))
