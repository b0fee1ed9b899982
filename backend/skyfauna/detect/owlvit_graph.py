"""OWL-ViT's image encoder for the CPU, in 8 bits."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from skyfauna.detect.graph import INPUT
from skyfauna.detect.transformer_graph import Block, Linear, TransformerGraph, ranges_of
from skyfauna.geometry import Array

_FLOAT_BLOCKS = 1  # leading blocks left in floats. With none, AP50 on the ice seals fell by 0.04


def _arrays(*modules: Any) -> Any:
    return tuple((one.weight.detach().numpy(), one.bias.detach().numpy()) for one in modules)


class OwlVitGraph:
    """Replaces transformers' `vision_model`, whose blocks it removes to free their memory."""

    def __init__(self, tower: Any, ranges: Mapping[str, Array]) -> None:
        config, parts = tower.config, tower.embeddings
        graph = TransformerGraph(3, config.num_attention_heads, config.layer_norm_eps, "QuickGelu")
        self._patch_px = config.patch_size
        positions = parts.position_embedding.weight.detach().clone()
        positions[0] += parts.class_embedding.detach()
        patches: Linear = (
            parts.patch_embedding.weight.detach().flatten(1).numpy(),
            positions.numpy(),
        )
        tokens = graph.norm(graph.linear(INPUT, *patches), *_arrays(tower.pre_layernorm)[0])
        for number in range(len(tower.encoder.layers)):
            layer = tower.encoder.layers.pop(0)
            attention = layer.self_attn
            block = Block(
                _arrays(layer.layer_norm1, layer.layer_norm2),
                _arrays(attention.q_proj, attention.k_proj, attention.v_proj),
                *_arrays(attention.out_proj, layer.mlp.fc1, layer.mlp.fc2),
            )
            own = ranges_of(ranges, number) if number >= _FLOAT_BLOCKS else None
            tokens = graph.block(tokens, block, own)
        self._session = graph.session([tokens])

    def __call__(self, values: Tensor) -> tuple[Tensor]:
        """The last hidden state of each picture. An empty patch stands for the class token."""
        side = self._patch_px
        patches = values.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        patches = torch.nn.functional.pad(patches.flatten(3).flatten(1, 2), (0, 0, 1, 0))
        return (
            torch.cat([torch.from_numpy(self._session(one[None].numpy())[0]) for one in patches]),
        )
