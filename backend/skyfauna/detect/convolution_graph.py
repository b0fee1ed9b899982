"""Quantised convolutional layers for an ONNX graph, in 8 bits from the image to the last layer.

Each channel's range comes from its batch norm (Nagel et al. 2019, data-free quantization). So a
taught model needs no calibration images, and no tile's result depends on other tiles.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from skyfauna.detect.graph import INPUT, Graph, quantised
from skyfauna.geometry import Array

MEAN = 115  # ImageNet's mean grey level, for normalising images
SPREAD = 58  # ImageNet's standard deviation, in grey levels
SIGNED = 128  # the zero point of values that may be negative
# Standard deviations that 8 bits span. On train tiles, 7 and 10 gave less error than 5 and 14.
_RANGE_SPREADS = 9
_NORM_EPSILON = 1e-5  # the default of torch's batch norm
_LARGEST_BIAS = 2**30  # in quantisation steps, since a bias is added as a 32-bit integer


@dataclass(frozen=True)
class Bytes:
    """A quantised tensor of (image, channel, row, column), worth (byte - zero) * step."""

    name: str
    steps: Array
    """The quantisation step, or scale, of each channel."""
    zero: int = 0


@dataclass(frozen=True)
class Layer:
    """A convolution, with any batch norm folded in."""

    weight: Array
    bias: Array
    mean: Array
    """The mean of each output channel, according to its batch norm."""
    variance: Array

    @classmethod
    def of(cls, weights: Mapping[str, Array], convolution: str, norm: str) -> "Layer":
        gain, shift, mean, variance = (
            weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + _NORM_EPSILON)
        weight = weights[f"{convolution}.weight"] * scale[:, None, None, None]
        return cls(weight, shift - mean * scale, shift, variance * scale**2)


def steps_for(*summed: Layer) -> Array:
    """Quantisation steps that cover the range of these layers' sum after a ReLU."""
    spread = np.sqrt(sum(one.variance for one in summed))
    highest = sum(one.mean.clip(0) for one in summed) + _RANGE_SPREADS * spread
    return np.maximum(highest, 1e-6) / 255


class ConvolutionGraph(Graph):
    """Its input is (picture, row, column, RGB) of uint8."""

    def __init__(self) -> None:
        super().__init__(np.uint8, 4)

    def stem(self, layer: Layer, steps: Array, stride: int, padding: int) -> Bytes:
        """The first convolution, on an input rearranged by `as_squares` (space-to-depth).

        ONNX Runtime's kernels are four times slower on an input of only three channels.
        """
        side, before = layer.weight.shape[-1], -padding % stride
        cells = -(-(before + side) // stride)
        margins = (before, cells * stride - side - before)
        weight = np.pad(layer.weight, [(0, 0), (0, 0), margins, margins])
        weight = weight.reshape(-1, 3, cells, stride, cells, stride).transpose(0, 3, 5, 1, 2, 4)
        weight = weight.reshape(len(weight), -1, cells, cells)
        squares = Bytes(
            self("Transpose", INPUT, perm=[0, 3, 1, 2]), np.full(3 * stride**2, 1 / SPREAD), MEAN
        )
        first = (padding + before) // stride
        pads = [first, first, cells - 1 - first, cells - 1 - first]
        return self.convolution(squares, replace(layer, weight=weight), steps, pads=pads)

    def convolution(
        self,
        given: Bytes,
        layer: Layer,
        steps: Array | None = None,
        stride: int = 1,
        zero: int = 0,
        pads: list[int] | None = None,
    ) -> Bytes:
        """A quantised convolution. With a zero point of 0, clipping to uint8 acts as the ReLU."""
        steps = steps_for(layer) if steps is None else steps
        weight = layer.weight * given.steps[:, None, None].astype(np.float32)
        whole, scales = quantised(weight, np.abs(layer.bias) / _LARGEST_BIAS + 1e-12)
        name = self(
            "QLinearConv",
            *(given.name, 1.0, np.uint8(given.zero)),
            *(whole, scales / steps, np.zeros(len(whole), np.int8)),
            *(1.0, np.uint8(zero), np.rint(layer.bias / scales).astype(np.int32)),
            strides=[stride] * 2,
            pads=pads or [weight.shape[-1] // 2] * 4,
        )
        return Bytes(name, steps, zero)

    def head(self, given: Bytes, weight: Array, bias: Array, steps: Array) -> str:
        """A last convolution, as floats in (picture, row, column, channel)."""
        spare = 0, -len(weight) % 16  # the fast kernel works on 16 channels at a time
        padded = np.pad(bias, spare)
        layer = Layer(np.pad(weight, [spare, (0, 0), (0, 0), (0, 0)]), padded, padded, padded)
        out = self.convolution(given, layer, np.pad(steps, spare, "edge"), zero=SIGNED).name
        out = self("Slice", self("Transpose", out, perm=[0, 2, 3, 1]), [0], [len(weight)], [3])
        return self("Mul", self("DequantizeLinear", out, 1.0, np.uint8(SIGNED)), steps)

    def sum(self, first: Bytes, second: Bytes, steps: Array) -> Bytes:
        """Add two tensors and apply a ReLU. The three sets of steps must be proportional."""
        parts = [
            part
            for one in (first, second)
            for part in (one.name, float(one.steps[0] / steps[0]), np.uint8(one.zero))
        ]
        return Bytes(self("QLinearAdd", *parts, 1.0, np.uint8(0)), steps)


def as_squares(rgb: Array, stride: int) -> Array:
    """Space-to-depth: each square of `stride` pixels becomes one cell. It must divide the sides."""
    count, height = rgb.shape[:2]
    rows = np.ascontiguousarray(rgb).reshape(count, height // stride, stride, -1)
    squares = rows.view(f"V{3 * stride}").swapaxes(2, 3)
    return np.ascontiguousarray(squares).view(np.uint8)
