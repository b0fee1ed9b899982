"""The verifier, or second look: a classifier on DINOv2 features that rejects false positives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from skyfauna.detect.encoder import Encoder
from skyfauna.detect.folder import save_arrays, weights_of
from skyfauna.geometry import Array

VERIFIER_WEIGHTS = "verifier.safetensors"


@dataclass(frozen=True)
class Verifier:
    """Gives the log odds of an animal from a crop's features and the spotter's log odds."""

    mean: Array
    spread: Array
    hidden: Array
    """(features + 1, units): the hidden layer's weights, with its bias as the last row."""
    output: Array
    mix: Array
    """The weight of each column of `evidence`."""
    probe: Array
    """A linear correction on the features, learnt from one survey's labels. Zeros as shipped."""

    def standardised(self, features: Array) -> Array:
        return (features - self.mean) / self.spread

    def opinion(self, features: Array) -> Array:
        """Log odds from the crop alone."""
        units = self.standardised(features) @ self.hidden[:-1] + self.hidden[-1]
        return units.clip(0) @ self.output

    def evidence(self, spotted: Array, features: Array) -> Array:
        """Three columns: the spotter's log odds, the verifier's own, and a constant."""
        return np.column_stack([spotted, self.opinion(features), np.ones(len(spotted))])

    def log_odds(self, spotted: Array, features: Array) -> Array:
        correction = self.standardised(features) @ self.probe
        return self.evidence(spotted, features) @ self.mix + correction

    def looks(self, features: Array) -> Array:
        """Short embeddings of unit length, for the cosine similarity between candidates."""
        parts = Encoder.width // Encoder.channels
        summed = self.standardised(features).reshape(-1, parts, Encoder.channels).sum(1)
        return (summed / np.linalg.norm(summed, axis=1, keepdims=True)).astype(np.float16)

    def save(self, path: Path) -> None:
        save_arrays(self, np.float16, path)

    @classmethod
    def load(cls, path: Path) -> "Verifier":
        with weights_of("a verifier", path):
            arrays = safetensors.numpy.load_file(path)
            verifier = cls(**{name: value.astype(np.float32) for name, value in arrays.items()})
            verifier.log_odds(np.zeros(1), np.zeros((1, Encoder.width)))
        return verifier
