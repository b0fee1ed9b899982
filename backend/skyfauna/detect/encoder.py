"""DINOv2's features of a small crop around each candidate, for the verifier."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy

from skyfauna.detect.folder import weights_of
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.hub import MODELS, fetch, load_pretrained, registry, runtime, uses_gpu

ENCODER = "dinov2"
_PATCHES = 6  # patches per side of a crop. Six keep a crop to a few milliseconds
# The transformer blocks whose output is used. Without the last, average precision on the
# development splits fell by 0.02.
_DEPTHS = (4, 8, 12)
_PATCH_PX = 14  # pixels per side of a patch, in DINOv2-small
_HEADS = 6  # attention heads, in DINOv2-small
_EPSILON = 1e-6  # of the layer norms, in DINOv2-small
_MEAN = (123.7, 116.3, 103.5)  # ImageNet's mean RGB, with which DINOv2 was trained
_SPREAD = (58.4, 57.1, 57.4)  # ImageNet's standard deviations, likewise
_CROP_PX = _PATCH_PX * _PATCHES
_CONTEXT = 2.2  # a crop's side over its box's. A guess
_LEAST_BOX_PX = 16  # a smaller box is cropped as if it were this long. A guess
_BATCH = 16  # crops per batch, few enough to fit in a core's cache. A guess

Tokens = Callable[[Array], list[Array]]
"""From normalised crops to their layer-normed (crop, token, channel) at each of the depths."""


def crops_at(rgb: Array, boxes: Array, side_px: int = _CROP_PX, zoom: float = 1) -> Array:
    """A square crop around each box, as (box, row, column, 3), padded with grey.

    `zoom` is the spotter's pixels per pixel of `rgb`.
    """
    crops = np.empty((len(boxes), side_px, side_px, 3), np.uint8)
    steps = _CONTEXT * longer_sides(boxes).clip(_LEAST_BOX_PX / zoom) / side_px
    for crop, middle, step in zip(crops, centres(boxes), steps, strict=True):
        matrix = np.column_stack([step * np.eye(2), middle - 0.5 - step * (side_px - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(rgb, matrix, crop.shape[:2], crop, flags, cv2.BORDER_CONSTANT, _MEAN)
    return crops


class Encoder:
    """A crop's features: the mean of its four central patches per depth, and the class token."""

    channels = 384
    width = channels * (1 + len(_DEPTHS))

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    @classmethod
    def load(cls, device: str, reporter: Reporter, threads: int = 1) -> "Encoder":
        folder = fetch(ENCODER, reporter)
        if uses_gpu(device):
            return cls(TorchTokens(folder, device))
        with weights_of("DINOv2", folder / "model.safetensors"):
            return cls(_in_8_bits(folder, threads))

    def __call__(self, crops: Array) -> Array:
        parts = [np.empty((0, self.width), np.float32)]
        middle = slice(_PATCHES // 2 - 1, _PATCHES // 2 + 1)
        mean, spread = np.array([_MEAN, _SPREAD], np.float32)
        for first in range(0, len(crops), _BATCH):
            depths = self._tokens((crops[first : first + _BATCH] - mean) / spread)
            grids = (one[:, 1:].reshape(len(one), _PATCHES, _PATCHES, -1) for one in depths)
            means = [grid[:, middle, middle].mean((1, 2)) for grid in grids]
            parts.append(np.hstack([*means, depths[-1][:, 0]]))
        return np.vstack(parts)


class TorchTokens:
    """DINOv2 in torch: used on a GPU, and as the reference for the CPU's 8-bit graph."""

    def __init__(self, folder: Path, device: str) -> None:
        from transformers import Dinov2Model

        self._device, self._dtype = runtime(device)
        self.model = load_pretrained(folder, Dinov2Model).requires_grad_(False)
        self.model.to(self._device, self._dtype)

    def __call__(self, values: Array) -> list[Array]:
        import torch

        given = torch.from_numpy(values).permute(0, 3, 1, 2).to(self._device, self._dtype)
        hidden = self.model(given, output_hidden_states=True).hidden_states
        return [self.model.layernorm(hidden[depth]).float().cpu().numpy() for depth in _DEPTHS]


def _in_8_bits(folder: Path, threads: int) -> Tokens:
    from skyfauna.detect.graph import INPUT
    from skyfauna.detect.transformer_graph import Block, Linear, TransformerGraph, ranges_of

    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    ranges = safetensors.numpy.load_file(MODELS / registry()[ENCODER]["ranges"])

    def pair(name: str, scaled_by: str = "") -> Linear:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        gain = weights[f"{scaled_by}.lambda1"] if scaled_by else None
        return (weight, bias) if gain is None else (weight * gain[:, None], bias * gain)

    graph = TransformerGraph(4, _HEADS, _EPSILON, "Gelu")
    patches = graph("Reshape", INPUT, [0, _PATCHES, _PATCH_PX, _PATCHES, 3 * _PATCH_PX])
    patches = graph("Transpose", patches, perm=[0, 1, 3, 2, 4])
    # An empty first patch is the placeholder for the class token.
    patches = graph("Pad", graph("Reshape", patches, [0, _PATCHES**2, -1]), [0, 1, 0, 0, 0, 0])
    weight, bias = pair("embeddings.patch_embeddings.projection")
    first, grid = np.split(weights["embeddings.position_embeddings"][0], [1])
    grid = grid.reshape(*[round(len(grid) ** 0.5)] * 2, -1).transpose(2, 0, 1)
    grid = np.stack(
        [cv2.resize(one, (_PATCHES,) * 2, interpolation=cv2.INTER_CUBIC) for one in grid]
    )
    first = first + weights["embeddings.cls_token"][0]
    offsets = np.vstack([first, grid.reshape(len(grid), -1).T + bias])
    tokens = graph.linear(patches, weight.transpose(0, 2, 3, 1).reshape(len(weight), -1), offsets)
    outputs = []
    for number in range(_DEPTHS[-1]):
        at = f"encoder.layer.{number}"
        query, key, value = (
            pair(f"{at}.attention.attention.{n}") for n in ("query", "key", "value")
        )
        block = Block(
            (pair(f"{at}.norm1"), pair(f"{at}.norm2")),
            (query, key, value),
            pair(f"{at}.attention.output.dense", f"{at}.layer_scale1"),
            pair(f"{at}.mlp.fc1"),
            pair(f"{at}.mlp.fc2", f"{at}.layer_scale2"),
        )
        tokens = graph.block(tokens, block, ranges_of(ranges, number))
        if number + 1 in _DEPTHS:
            outputs.append(graph.norm(tokens, *pair("layernorm")))
    return graph.session(outputs, threads)
