"""OWL-ViT's image encoder with its linear layers in 8 bits, but for the first block's."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyfauna.detect.int8 import Int8Linear

_QUICK_GELU = 1.702  # CLIP's activation is x * sigmoid(1.702 x), a scaled swish
_LEAST_SWISH = -0.2785
_FLOAT_LAYERS = 1  # on ground of low contrast, such as ice, the first is the most sensitive


def linears_of(layer: Any) -> dict[str, list[nn.Linear]]:
    """Grouped by the input that they share."""
    attention = layer.self_attn
    return {
        "attend": [attention.q_proj, attention.k_proj, attention.v_proj],
        "mix": [attention.out_proj],
        "widen": [layer.mlp.fc1],
        "narrow": [layer.mlp.fc2],
    }


class _Layer:
    def __init__(self, layer: Any, ranges: Mapping[str, Tensor], levels: int) -> None:
        self._heads = layer.self_attn.num_heads
        made = {}
        for name, linears in linears_of(layer).items():
            weight = torch.cat([one.weight for one in linears])
            bias = torch.cat([one.bias for one in linears])
            own, floor = ranges[name].float(), None
            if name == "narrow":
                weight, own, floor = weight / _QUICK_GELU, own * _QUICK_GELU, _LEAST_SWISH
            made[name] = Int8Linear(weight, bias, own, levels, floor)
        self._attend, self._mix, self._widen, self._narrow = made.values()
        self._before_attention = _folded(layer.layer_norm1, self._attend)
        self._before_widening = _folded(layer.layer_norm2, self._widen)
        # Attention averages the values, so scaling them scales its result.
        kept = torch.ones(2 * len(self._mix.gain))
        self._attend.rescale(
            torch.cat([0 * kept, self._mix.centre]), torch.cat([kept, self._mix.gain])
        )
        self._widen.rescale(0, _QUICK_GELU)

    def __call__(self, tokens: Tensor) -> Tensor:
        parts = self._attend(self._before_attention(tokens)).view(
            1, len(tokens), 3, self._heads, -1
        )
        mixed = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4))
        self._mix.add_to(tokens, mixed[0].transpose(0, 1).flatten(1))
        wide, gain = self._widen(self._before_widening(tokens), "swish"), self._narrow.gain
        self._narrow.add_to(tokens, torch.addcmul(-_LEAST_SWISH * gain, wide, gain, out=wide))
        return tokens


def _folded(norm: nn.LayerNorm, after: Int8Linear) -> nn.LayerNorm:
    norm.weight = nn.Parameter(norm.weight * after.gain)
    norm.bias = nn.Parameter((norm.bias - after.centre) * after.gain)
    return norm


class Int8Tower:
    """It takes the float tower apart, so that the two are never in memory together."""

    def __init__(self, tower: Any, ranges: Mapping[str, Tensor], levels: int) -> None:
        self._tower, self._layers = tower, []
        for number in range(_FLOAT_LAYERS, len(tower.encoder.layers)):
            layer = tower.encoder.layers.pop(_FLOAT_LAYERS)
            own = {name: ranges[f"{number}.{name}"] for name in linears_of(layer)}
            self._layers.append(_Layer(layer, own, levels))

    def __call__(self, values: Tensor) -> tuple[Tensor]:
        """The last hidden state of each picture, as the float tower gives it."""
        results = []
        for picture in values:
            tokens = self._tower.pre_layernorm(self._embedded(picture))
            tokens = self._tower.encoder(tokens[None])[0][0]
            for layer in self._layers:
                tokens = layer(tokens)
            results.append(tokens)
        return (torch.stack(results),)

    def _embedded(self, picture: Tensor) -> Tensor:
        """Patches do not overlap, so their convolution is one product, at twice the speed."""
        parts = self._tower.embeddings
        weight, (side, _) = parts.patch_embedding.weight.flatten(1), parts.patch_embedding.stride
        patches = picture.unfold(1, side, side).unfold(2, side, side).permute(1, 2, 0, 3, 4)
        tokens = functional.linear(patches.reshape(-1, weight.shape[1]), weight)
        return torch.cat([parts.class_embedding[None], tokens]) + parts.position_embedding.weight
