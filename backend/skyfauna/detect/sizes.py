"""Estimating the animals' sizes from a sample's boxes, as modes of a weighted kernel density.

A size is a box's longer side: in metres if the ground sample distance is known, else in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.interface import Boxes
from skyfauna.detect.tiles import SIZES_PER_PASS
from skyfauna.geometry import Array, longer_sides

# These were set on the development splits of benchmarks/species.py.
_BANDWIDTH = 0.4  # of the Gaussian kernel, in log size
_PRIOR_SPREAD = 1.3  # standard deviation of log(measured size / expected size)
_SAME_MODE = 0.7  # distance in log size within which a box belongs to a mode
_MIN_LOG_ODDS = 0.1  # so that a doubtful box keeps a small weight. A guess
_MAX_LOG_ODDS = 4.0  # a box's weight is half the square of its log odds, capped at this
_FALSE_PER_TILE = 0.25  # the evidence (summed box weights) that empty ground gives per tile
# Numbers of tiles, and the evidence required at each. A small image has few false positives, so it
# needs less.
_LEAST_EVIDENCE = (0, 6), (0.5, 5.0)
_STEPS_PER_DOUBLING = 4  # sizes are rounded to these steps, so that reruns reuse cached tiles
_STEP_ORIGIN = 28  # one of the rounded sizes, from which the steps are counted
_LOG_SIZES = np.arange(-6, 7, 0.05)  # the grid on which the density is evaluated


@dataclass(frozen=True)
class Size:
    value: float
    animals: int
    """The number of boxes measured. If 0, the value is only the expected size."""
    expected: float | None = None
    """From the body length, if that is known."""


@dataclass(frozen=True)
class Evidence:
    boxes: Boxes
    """The higher-scoring boxes, in metres or pixels like the sizes."""
    tiles: float
    """The number of tiles processed per zoom."""

    @property
    def _log_sizes(self) -> Array:
        return np.log(longer_sides(self.boxes.xyxy))

    @property
    def _weights(self) -> Array:
        return as_log_odds(self.boxes.scores).clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS) ** 2 / 2

    def strongest(self, prior: Array | float = 1) -> tuple[float, float]:
        """The size with the highest density, and its evidence beyond what empty ground gives."""
        gaps = (self._log_sizes[:, None] - _LOG_SIZES) / _BANDWIDTH
        support = self._weights @ np.exp(-(gaps**2) / 2) * prior
        least = np.interp(self.tiles, *_LEAST_EVIDENCE)
        excess = support.max() - least - _FALSE_PER_TILE * self.tiles
        return float(np.exp(_LOG_SIZES[support.argmax()])), float(excess)

    def about(self, size: float) -> Array:
        """Which boxes are of about this size."""
        return np.abs(self._log_sizes - np.log(size)) < _SAME_MODE

    def _size(self, roughly: float, expected: float | None = None) -> Size:
        own = self.about(roughly)
        # A low zoom covers more ground, so the sample holds too many of the larger animals.
        weights = (self.boxes.scores / longer_sides(self.boxes.xyxy))[own]
        middle = np.quantile(self._log_sizes[own], 0.5, weights=weights, method="inverted_cdf")
        steps = np.round(_STEPS_PER_DOUBLING * np.log2(np.exp(middle) / _STEP_ORIGIN))
        return Size(
            float(_STEP_ORIGIN * 2 ** (steps / _STEPS_PER_DOUBLING)), int(own.sum()), expected
        )

    def near(self, expected: Sequence[float]) -> list[Size]:
        """Each expected size, corrected by the boxes that are nearer to it than to the others."""
        gaps = _LOG_SIZES[:, None] - np.log(expected)
        nearest, sizes = np.abs(gaps).argmin(1), []
        for number, value in enumerate(expected):
            prior = np.exp(-((gaps[:, number] / _PRIOR_SPREAD) ** 2) / 2) * (nearest == number)
            found, excess = self.strongest(prior)
            sizes.append(self._size(found, value) if excess > 0 else Size(value, 0, value))
        return sizes

    def modes(self, most: int) -> list[Size]:
        """Up to `most` clearly different sizes, the best supported first."""
        sizes: list[Size] = []
        free = np.ones(len(_LOG_SIZES))
        while len(sizes) < most and (best := self.strongest(free))[1] > 0:
            sizes.append(self._size(best[0]))
            free *= np.abs(_LOG_SIZES - np.log(best[0])) > np.log(SIZES_PER_PASS)
        return sizes
