"""The sizes of animal that a sample's boxes show.

A size is a box's longer side: in metres for images with a ground resolution, and else in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.detect.calibration import as_log_odds
from skyfauna.detect.interface import Boxes
from skyfauna.detect.tiles import SIZES_PER_PASS
from skyfauna.geometry import Array, longer_sides

# These were set on the development splits of benchmarks/species.py.
_BANDWIDTH = 0.4  # of the logarithm of a size
_PRIOR_SPREAD = 1.3  # of the logarithm of a measured size over the expected one
_SAME_KIND = 0.7  # of the logarithm of a size, either side of the commonest
_SUREST_ODDS = 4.0  # a box counts by half the square of its log odds, up to these
# Evidence is a sum of those weights. Empty ground gives some, in step with the tiles seen.
_FALSE_PER_TILE = 0.25
_LEAST_EVIDENCE = (0, 6), (0.5, 5.0)  # by tiles: a small picture has little room for clutter
_STEPS_PER_DOUBLING, _A_STEP = 4, 28  # sizes are rounded, so that a like survey reuses cached tiles
_LOG_SIZES = np.arange(-6, 7, 0.05)


@dataclass(frozen=True)
class Size:
    value: float
    animals: int
    """How many boxes it rests on. With none, the value is only what was expected."""
    expected: float | None = None
    """From the body length, if that is known."""


@dataclass(frozen=True)
class Evidence:
    boxes: Boxes
    """The likelier ones, in the unit of the sizes."""
    tiles: float
    """How many were seen at each zoom."""

    @property
    def _log_sizes(self) -> Array:
        return np.log(longer_sides(self.boxes.xyxy))

    @property
    def _weights(self) -> Array:
        return as_log_odds(self.boxes.scores).clip(0.1, _SUREST_ODDS) ** 2 / 2

    def strongest(self, prior: Array | float = 1) -> tuple[float, float]:
        """The best supported size, and its evidence beyond what empty ground gives."""
        gaps = (self._log_sizes[:, None] - _LOG_SIZES) / _BANDWIDTH
        support = self._weights @ np.exp(-(gaps**2) / 2) * prior
        least = np.interp(self.tiles, *_LEAST_EVIDENCE)
        excess = support.max() - least - _FALSE_PER_TILE * self.tiles
        return float(np.exp(_LOG_SIZES[support.argmax()])), float(excess)

    def about(self, size: float) -> Array:
        """Which boxes are of about this size."""
        return np.abs(self._log_sizes - np.log(size)) < _SAME_KIND

    def _size(self, roughly: float, expected: float | None = None) -> Size:
        own = self.about(roughly)
        # A low zoom covers more ground, so the sample holds too many of the larger animals.
        weights = (self.boxes.scores / longer_sides(self.boxes.xyxy))[own]
        middle = np.quantile(self._log_sizes[own], 0.5, weights=weights, method="inverted_cdf")
        steps = np.round(_STEPS_PER_DOUBLING * np.log2(np.exp(middle) / _A_STEP))
        return Size(float(_A_STEP * 2 ** (steps / _STEPS_PER_DOUBLING)), int(own.sum()), expected)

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
        """Up to so many clearly different sizes, the best supported first."""
        sizes: list[Size] = []
        free = np.ones(len(_LOG_SIZES))
        while len(sizes) < most and (best := self.strongest(free))[1] > 0:
            sizes.append(self._size(best[0]))
            free *= np.abs(_LOG_SIZES - np.log(best[0])) > np.log(SIZES_PER_PASS)
        return sizes
