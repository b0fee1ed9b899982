"""A contrast stretch to 8 bits, one per image, so that an animal looks the same in every tile."""

from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array

_COLOUR_PERCENTILES = 0.01, 99.99  # of the values that become black and white. A guess
_THERMAL_PERCENTILES = 0.5, 99, 99.99  # black, the warmest ground, and white. Guesses
_HEADROOM = 3  # a thermal stretch spans at least this many times the ground's range. A guess


@dataclass(frozen=True)
class Stretch:
    low: float
    high: float

    @classmethod
    def of(cls, sample: Array, thermal: bool) -> "Stretch":
        """Fit to a sample of valid values. All bands share one stretch, which preserves colour."""
        if not sample.size:
            return cls(0, 1)
        if not thermal:
            return cls(*np.percentile(sample, _COLOUR_PERCENTILES))
        # Warm bodies are too rare to show in a sample. Keeping the ground in the darker third
        # leaves room for them, and keeps its noise from looking like contrast.
        low, ground, high = np.percentile(sample, _THERMAL_PERCENTILES)
        return cls(low, max(high, low + _HEADROOM * (ground - low)))

    def __call__(self, values: Array) -> Array:
        scaled = (values.astype(np.float32) - self.low) * (255 / (self.high - self.low or 1))
        return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
