"""The second look: DINOv2 on a crop of each candidate, and a small head that rejects clutter."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy

from skyfauna.detect.folder import save_arrays, weights_of
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.hub import fetch, load_pretrained, runtime

VERIFIER_WEIGHTS, ENCODER = "verifier.safetensors", "dinov2"
# Six patches a side keep a crop to a few milliseconds. Without the last layer, AP fell by 0.02.
_PATCHES, _LAYERS = 6, (4, 8, 12)
_CROP_PX = 14 * _PATCHES
_CONTEXT, _LEAST_BOX_PX = 2.2, 16  # a crop's side over the box's, and the box assumed at least
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # ImageNet's, as DINOv2 was trained
_BATCH = 32


def crops_at(rgb: Array, boxes: Array, side_px: int = _CROP_PX, zoom: float = 1) -> Array:
    """A square around each box, as (box, row, column, 3). Past the picture's edge it is grey.

    `zoom` is from this picture to the one that the spotter saw.
    """
    crops = np.empty((len(boxes), side_px, side_px, 3), np.uint8)
    steps = _CONTEXT * longer_sides(boxes).clip(_LEAST_BOX_PX / zoom) / side_px
    for crop, middle, step in zip(crops, centres(boxes), steps, strict=True):
        matrix = np.column_stack([step * np.eye(2), middle - 0.5 - step * (side_px - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(rgb, matrix, crop.shape[:2], crop, flags, cv2.BORDER_CONSTANT, _MEAN)
    return crops


class Encoder:
    """The class token, and the mean of the four middle patches at several depths."""

    channels = 384
    width = channels * (1 + len(_LAYERS))

    def __init__(self, device: str, reporter: Reporter) -> None:
        folder = fetch(ENCODER, reporter)
        import torch
        from transformers import Dinov2Model

        self._device, self._dtype = runtime(device)
        self._model = load_pretrained(folder, Dinov2Model).requires_grad_(False)
        # Every crop has one size, so the position embeddings are resampled once.
        embeddings, blank = self._model.embeddings, torch.empty(1, 1 + _PATCHES**2, self.channels)
        positions = embeddings.interpolate_pos_encoding(blank, _CROP_PX, _CROP_PX)
        embeddings.position_embeddings = torch.nn.Parameter(positions, requires_grad=False)
        self._model.to(self._device, self._dtype)

    def __call__(self, crops: Array) -> Array:
        import torch

        parts = [np.empty((0, self.width), np.float32)]
        middle = slice(_PATCHES // 2 - 1, _PATCHES // 2 + 1)
        for first in range(0, len(crops), _BATCH):
            values = torch.from_numpy((crops[first : first + _BATCH] - _MEAN) / _SPREAD)
            values, found = values.permute(0, 3, 1, 2).to(self._device, self._dtype), []
            with torch.inference_mode():
                tokens = self._model.embeddings(values)
                for depth, layer in enumerate(self._model.encoder.layer[: _LAYERS[-1]], 1):
                    tokens = layer(tokens)
                    if depth in _LAYERS:
                        normal = self._model.layernorm(tokens).float()
                        patches = normal[:, 1:].unflatten(1, (_PATCHES, _PATCHES))
                        found.append(patches[:, middle, middle].mean((1, 2)))
                parts.append(torch.cat([*found, normal[:, 0]], 1).cpu().numpy())
        return np.vstack(parts)


@dataclass(frozen=True)
class Verifier:
    """From the encoder's features and the spotter's own opinion to the log odds of an animal."""

    mean: Array
    spread: Array
    hidden: Array
    """(feature and a constant, unit): one hidden layer."""
    output: Array
    mix: Array
    """The weights of `evidence`."""
    probe: Array
    """A linear correction on the features, learnt from one survey's labels. Zeros as shipped."""

    def standardised(self, features: Array) -> Array:
        return (features - self.mean) / self.spread

    def opinion(self, features: Array) -> Array:
        """Log odds from the crop alone."""
        units = self.standardised(features) @ self.hidden[:-1] + self.hidden[-1]
        return units.clip(0) @ self.output

    def evidence(self, spotted: Array, features: Array) -> Array:
        """Columns: the spotter's log odds, this head's, and a constant."""
        return np.column_stack([spotted, self.opinion(features), np.ones(len(spotted))])

    def log_odds(self, spotted: Array, features: Array) -> Array:
        correction = self.standardised(features) @ self.probe
        return self.evidence(spotted, features) @ self.mix + correction

    def looks(self, features: Array) -> Array:
        """Short unit vectors, for comparing candidates with each other."""
        summed = self.standardised(features).reshape(-1, 1 + len(_LAYERS), Encoder.channels).sum(1)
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
