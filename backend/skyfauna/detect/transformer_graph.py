"""A vision transformer's blocks as an ONNX graph, with their linear layers in 8 bits.

A few channels have far larger activations than the rest. As in SmoothQuant (Xiao et al. 2023), half
of that imbalance is moved into the weights. Inputs are quantised dynamically, so none is clipped.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skyfauna.detect.graph import Graph, quantised
from skyfauna.geometry import Array

_SIGNED = 128  # zero point for per-token quantisation of values of either sign
# Zero point after the activation function, which is seldom very negative. Of 16, 32 and 64, the
# last gave OWL-ViT the least error.
_ACTIVATED = 64

Linear = tuple[Array, Array]
"""A weight, as (output, input), and a bias."""


@dataclass(frozen=True)
class Block:
    """One block's weights. `mix` is attention's output layer. `widen` and `narrow` are the MLP."""

    norms: tuple[Linear, Linear]
    """The gain and shift of the layer norm before attention, and of that before the MLP."""
    attend: tuple[Linear, Linear, Linear]
    """Queries, keys and values."""
    mix: Linear
    widen: Linear
    narrow: Linear


class TransformerGraph(Graph):
    """Tokens are (picture, token, channel)."""

    def __init__(self, axes: int, heads: int, epsilon: float, activation: str) -> None:
        super().__init__(np.float32, axes)
        self._heads, self._epsilon, self._activation = heads, epsilon, activation

    def norm(self, tokens: str, gain: Array, shift: Array) -> str:
        return self("LayerNormalization", tokens, gain, shift, epsilon=self._epsilon)

    def linear(self, values: str, weight: Array, bias: Array) -> str:
        return self("Add", self("MatMul", values, weight.T), bias)

    def block(self, tokens: str, block: Block, ranges: Mapping[str, Array] | None) -> str:
        """Add one block: in 8 bits with `ranges`, and in floats without them.

        For each linear layer's input, `ranges` has every channel's mean on the calibration images
        and its greatest deviation from that mean.
        """
        if ranges is None:
            normal = self.norm(tokens, *block.norms[0])
            mixed = self._attention([self.linear(normal, *one) for one in block.attend])
            tokens = self("Add", tokens, self.linear(mixed, *block.mix))
            wide = self.linear(self.norm(tokens, *block.norms[1]), *block.widen)
            return self("Add", tokens, self.linear(self(self._activation, wide), *block.narrow))

        # Attention averages the values, so shifting and scaling them does the same to its result.
        centre, reach = ranges["mix"]
        gain, (query, key, (weight, bias)) = _gain(block.mix[0], reach), block.attend
        attend = [query, key, (weight * gain[:, None], (bias - centre) * gain)]
        mixed = self._attention(self._after_norm(tokens, block.norms[0], attend, ranges["attend"]))
        mix = _smoothed(block.mix, centre, gain)
        tokens = self("Add", tokens, self._by_token(mixed, mix, _SIGNED, 0 * centre))

        (wide,) = self._after_norm(tokens, block.norms[1], [block.widen], ranges["widen"])
        centre, reach = ranges["narrow"]
        gain = _gain(block.narrow[0], reach + np.abs(centre))
        active = self("Mul", self(self._activation, wide), gain)
        narrow = _smoothed(block.narrow, 0 * centre, gain)
        return self("Add", tokens, self._by_token(active, narrow, _ACTIVATED, centre * gain))

    def _attention(self, parts: list[str]) -> str:
        return self("MultiHeadAttention", *parts, num_heads=self._heads)

    def _after_norm(
        self, tokens: str, norm: Linear, linears: list[Linear], ranges: Array
    ) -> list[str]:
        """A layer norm and quantised linear layers. Normed tokens can share one scale."""
        centre, gain = ranges[0], _gain(np.vstack([one[0] for one in linears]), ranges[1])
        normal = self.norm(tokens, norm[0] * gain, (norm[1] - centre) * gain)
        whole, scale, zero = self.several(3, "DynamicQuantizeLinear", normal)
        results = []
        for linear in linears:
            weight, bias = _smoothed(linear, centre, gain)
            rounded, scales = quantised(weight)
            product = whole, rounded.T, scale, scales, zero, "", bias
            results.append(self("MatMulIntegerToFloat", *product))
        return results

    def _by_token(self, values: str, linear: Linear, zero: int, mean: Array) -> str:
        """A linear layer quantised per token, with its bias corrected at the `mean` input."""
        (weight, bias), (rounded, scales) = linear, quantised(linear[0])
        bias = bias + weight @ mean - (rounded @ mean) * scales
        high = self("Mul", self("ReduceMax", values, [-1]), 1 / (255 - zero))
        low = self("Mul", self("ReduceMin", values, [-1]), -1 / zero)
        steps = self("Max", high, low, 1e-12)
        whole = self("QuantizeLinear", self("Div", values, steps), 1.0, np.uint8(zero))
        product = self("MatMulIntegerToFloat", whole, rounded.T, 1.0, scales, np.uint8(zero))
        return self("Add", self("Mul", product, steps), bias)


def _gain(weight: Array, reach: Array) -> Array:
    """SmoothQuant's factor for each input channel."""
    spread = np.sqrt(np.einsum("oi,oi->i", weight, weight) / len(weight))
    return np.sqrt(spread.clip(1e-9) / reach.clip(1e-3))


def _smoothed(linear: Linear, centre: Array, gain: Array) -> Linear:
    """The same layer, for an input of `(x - centre) * gain`."""
    weight, bias = linear
    return weight / gain, bias + weight @ centre


def ranges_of(ranges: Mapping[str, Array], number: int) -> dict[str, Array]:
    """One block's activation ranges, from a file that benchmarks/calibrate_int8.py wrote."""
    names = "attend", "mix", "widen", "narrow"
    return {name: ranges[f"{number}.{name}"].astype(np.float32) for name in names}
