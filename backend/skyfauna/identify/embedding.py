"""DINOv2 embeddings of pictures, and a similarity metric learnt from known individuals."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import fetch, load_pretrained, runtime
from skyfauna.identify.keypoints import with_area

PATCH_PX = 14  # DINOv2's patch size
_LAYERS = 3, 6, 9, 12  # the layers that are pooled, evenly spaced over DINOv2's 12. A guess
_MIDDLE = 0.3  # sigma of the weight on central patches, in sides of the picture. A guess
_MEAN = 123.7, 116.3, 103.5  # ImageNet's mean RGB, from 0 to 255
_SPREAD = 58.4, 57.1, 57.4  # ImageNet's standard deviations
_SHRINKAGE = 1.0  # added to each within-individual variance, in mean variances. A guess

Embed = Callable[[Sequence[Array]], Array]
"""From pictures to embeddings of shape (picture, part, channel). Parts are weighted equally."""


class Dino:
    """DINOv2's class token, and a centre-weighted mean of the patches at four layers."""

    def __init__(self, device: str, reporter: Reporter, side_px: int = 154) -> None:
        self._device, self._reporter, self._side_px = device, reporter, side_px

    @cached_property
    def _model(self) -> Any:
        folder = fetch("dinov2", self._reporter)
        from transformers import Dinov2Model

        return load_pretrained(folder, Dinov2Model).to(*runtime(self._device))

    def __call__(self, pictures: Sequence[Array]) -> Array:
        sized = [with_area(one, self._side_px, step_px=PATCH_PX) for one in pictures]
        vectors: dict[int, Array] = {}
        for shape in {one.shape for one in sized}:
            rows = [n for n, one in enumerate(sized) if one.shape == shape]
            vectors |= dict(zip(rows, self._parts(np.stack([sized[n] for n in rows])), strict=True))
        return np.stack([vectors[n] for n in range(len(sized))])

    def _parts(self, rgb: Array) -> Array:
        whole, patches = self.tokens(rgb)
        grid = np.array(patches.shape[2:4])
        outward = ((np.indices(patches.shape[2:4]).T + 0.5 - grid / 2).T ** 2).sum(0) / grid.prod()
        weights = np.exp(-outward / (2 * _MIDDLE**2))
        middles = np.einsum("plyxc,yx->plc", patches, weights / weights.sum())
        return np.hstack([whole[:, None], middles]).astype(np.float32)

    def tokens(self, rgb: Array) -> tuple[Array, Array]:
        """The last class token of each picture, and (picture, depth, row, column, channel)."""
        model = self._model
        import torch

        values = torch.from_numpy((rgb - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        with torch.inference_mode():
            states = model(values.to(model.device, model.dtype), output_hidden_states=True)
            layers = torch.stack([model.layernorm(states.hidden_states[n]) for n in _LAYERS], 1)
        tokens, grid = layers.float().cpu().numpy(), np.array(rgb.shape[1:3]) // PATCH_PX
        return tokens[:, -1, 0], tokens[:, :, 1:].reshape(len(rgb), len(_LAYERS), *grid, -1)


class Metric:
    """Within-class whitening: shrinks the directions in which one individual's pictures differ."""

    def __init__(self, vectors: Array, individuals: Array) -> None:
        self._mean = vectors.mean(0)
        self._scale = (vectors - self._mean).std((0, 2))[:, None].clip(1e-6)
        rows = pd.DataFrame(self._flat(vectors))
        within = (rows - rows.groupby(individuals).transform("mean")).to_numpy()
        if len(within) > within.shape[1]:
            variances, axes = np.linalg.eigh(within.T @ within)
            self._axes = axes.T
        else:
            _, spreads, self._axes = np.linalg.svd(within, full_matrices=False)
            variances = spreads**2
        floor = max(_SHRINKAGE * variances.sum() / within.shape[1], 1e-9)
        self._less = (1 - np.sqrt(floor / (variances.clip(0) + floor))).astype(np.float32)

    def _flat(self, vectors: Array) -> Array:
        return ((vectors - self._mean) / self._scale).reshape(len(vectors), -1)

    def __call__(self, vectors: Array) -> Array:
        """Unit vectors, whose dot products are cosine similarities."""
        rows = self._flat(vectors)
        rows = rows - (rows @ self._axes.T * self._less) @ self._axes
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
