"""One mapping to 8 bits for a whole image, so that an animal looks the same in every tile."""

from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array


@dataclass(frozen=True)
class Stretch:
    low: float
    high: float

    @classmethod
    def of(cls, sample: Array, thermal: bool) -> "Stretch":
        """From a sample of valid values. All bands share it, which keeps the colours."""
        if not sample.size:
            return cls(0, 1)
        if not thermal:
            return cls(*np.percentile(sample, [0.01, 99.99]))
        # Warm bodies are too rare to show in a sample. Keeping the ground in the darker third
        # leaves room for them, and keeps its noise from looking like contrast.
        low, ground, high = np.percentile(sample, [0.5, 99, 99.99])
        return cls(low, max(high, low + 3 * (ground - low)))

    def __call__(self, values: Array) -> Array:
        scaled = (values.astype(np.float32) - self.low) * (255 / (self.high - self.low or 1))
        return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
