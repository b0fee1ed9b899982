"""OWL-ViT's image encoder with its linear layers in 8 bits. Attention stays in floats."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyfauna.detect.int8 import Int8Linear

_QUICK_GELU = 1.702  # CLIP's activation is x * sigmoid(1.702 x), a scaled swish
_LEAST_SWISH = -0.2785


def _linears(layer: Any) -> dict[str, list[nn.Linear]]:
    """Grouped by the input that they share."""
    attention = layer.self_attn
    return {
        "attend": [attention.q_proj, attention.k_proj, attention.v_proj],
        "mix": [attention.out_proj],
        "widen": [layer.mlp.fc1],
        "narrow": [layer.mlp.fc2],
    }


def measured_ranges(encoder: Any, run: Callable[[], object]) -> dict[str, Tensor]:
    """The mean of each linear layer's input channels while `run` runs, and their reach from it."""
    seen: dict[str, list[Tensor]] = {}

    def recorder(name: str) -> Callable[[nn.Module, tuple[Tensor]], None]:
        def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
            tokens = inputs[0].flatten(0, 1).float()
            seen.setdefault(name, []).append(torch.stack([tokens.mean(0), *tokens.aminmax(dim=0)]))

        return record

    for number, layer in enumerate(encoder.layers):
        for name, (first, *_) in _linears(layer).items():
            first.register_forward_pre_hook(recorder(f"{number}.{name}"))
    run()
    ranges = {}
    for name, batches in seen.items():
        rows = torch.stack(batches)
        centre = rows[:, 0].mean(0)
        ranges[name] = torch.stack([centre, (rows - centre).abs().amax((0, 1))]).half()
    return ranges


class _Layer:
    def __init__(self, layer: Any, ranges: Mapping[str, Tensor], levels: int) -> None:
        self._heads = layer.self_attn.num_heads
        made = {}
        for name, linears in _linears(layer).items():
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
        tokens = self._mix(mixed[0].transpose(0, 1).flatten(1)).add_(tokens)
        wide = self._widen(self._before_widening(tokens), "swish")
        gain = self._narrow.gain
        return self._narrow(torch.addcmul(-_LEAST_SWISH * gain, wide, gain, out=wide)).add_(tokens)


def _folded(norm: nn.LayerNorm, after: Int8Linear) -> nn.LayerNorm:
    norm.weight = nn.Parameter(norm.weight * after.gain)
    norm.bias = nn.Parameter((norm.bias - after.centre) * after.gain)
    return norm


class Int8Tower:
    """It takes the float tower apart, so that the two are never in memory together."""

    def __init__(self, tower: Any, ranges: Mapping[str, Tensor], levels: int) -> None:
        self._tower, self._layers = tower, []
        for number in range(len(tower.encoder.layers)):
            layer = tower.encoder.layers.pop(0)
            own = {name: ranges[f"{number}.{name}"] for name in _linears(layer)}
            self._layers.append(_Layer(layer, own, levels))

    def __call__(self, values: Tensor) -> tuple[Tensor]:
        """The last hidden state of each picture, as the float tower gives it."""
        results = []
        for picture in values:
            tokens = self._tower.pre_layernorm(self._embedded(picture))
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
