"""Swin's forward pass for a CPU, a few windows at a time so that their values stay in cache."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skyfauna.grounding.dense import apply_linear, linear

_CHUNK_VALUES = 600_000  # floats per chunk, 2.4 MB. A guess at what fits a CPU's cache
_MIN_CHUNK_WINDOWS = 12  # a guess
_MASKED = -100.0  # Swin's attention bias between cells that only the cyclic shift brought together


class _Chunk(NamedTuple):
    windows: int
    indices: Tensor
    """The indices of its cells in the flattened feature map."""
    slots: Tensor | None
    """Their indices among the windows' cells. None if no cell is padding."""
    mask: Tensor | None
    """The shifted windows' attention mask, if any of them needs one."""


def feature_maps(backbone: Any, values: Tensor) -> list[Tensor]:
    """The same as transformers' SwinBackbone returns for one image, without gradients."""
    features, shape = backbone.swin.embeddings(values)
    features, maps = features.float().contiguous(), []
    for name, stage in zip(backbone.stage_names[1:], backbone.swin.encoder.layers, strict=True):
        for block in stage.blocks:
            _block(block, features[0], shape)
        if name in backbone.out_features:
            maps.append(backbone.hidden_states_norms[name](features).mT.unflatten(2, shape))
        if stage.downsample:
            features = stage.downsample(features, shape).float()
            shape = (shape[0] + 1) // 2, (shape[1] + 1) // 2
    return maps


def _block(block: Any, features: Tensor, shape: tuple[int, int]) -> None:
    attention, cells, width = block.attention, block.window_size**2, features.shape[1]
    parts = attention.q_proj, attention.k_proj, attention.v_proj
    weight = torch.cat([part.weight for part in parts])
    bias = torch.cat([weight.new_zeros(width) if p.bias is None else p.bias for p in parts])
    position_bias = attention.relative_position_bias()
    at_once = max(_CHUNK_VALUES // (cells * width), _MIN_CHUNK_WINDOWS)
    for chunk in _chunks(shape, block.window_size, block.shift_size, at_once):
        own = features.index_select(0, chunk.indices)
        qkv = linear(block.layernorm_before(own), weight, bias)
        if chunk.slots is not None:
            qkv = bias.to(qkv).repeat(chunk.windows * cells, 1).index_copy_(0, chunk.slots, qkv)
        q, k, v = qkv.view(chunk.windows, cells, 3, -1, attention.head_dim).permute(2, 0, 3, 1, 4)
        scores = position_bias if chunk.mask is None else position_bias + chunk.mask
        attended = functional.scaled_dot_product_attention(q, k, v, scores.to(q))
        attended = attended.transpose(1, 2).reshape(-1, width)
        own += apply_linear(
            attention.o_proj,
            attended if chunk.slots is None else attended.index_select(0, chunk.slots),
        )
        hidden = block.mlp.activation_fn(apply_linear(block.mlp.fc1, block.layernorm_after(own)))
        own += apply_linear(block.mlp.fc2, hidden)
        features.index_copy_(0, chunk.indices, own)


@lru_cache(16)
def _chunks(shape: tuple[int, int], side: int, shift: int, at_once: int) -> list[_Chunk]:
    rows, columns = (length + -length % side for length in shape)

    def windows(grid: Tensor) -> Tensor:
        grid = grid.roll((-shift, -shift), (0, 1)).view(rows // side, side, -1, side)
        return grid.transpose(1, 2).reshape(-1, side * side)

    indices = torch.full((rows, columns), -1)
    indices[: shape[0], : shape[1]] = torch.arange(shape[0] * shape[1]).view(shape)
    wrapped = windows(2 * (torch.arange(rows)[:, None] < shift) + (torch.arange(columns) < shift))
    indices = windows(indices)
    # Interior windows come first, so that most chunks need neither padding nor a mask.
    order = ((indices < 0) | (wrapped > 0)).any(1).int().argsort(stable=True)
    chunks = []
    for some in order.split(at_once):
        own, sides = indices[some].flatten(), wrapped[some]
        slots = (own >= 0).nonzero()[:, 0]
        mask = _MASKED * (sides[:, None, :, None] != sides[:, None, None]) if sides.any() else None
        chunks.append(_Chunk(len(some), own[slots], slots if own.min() < 0 else None, mask))
    return chunks
