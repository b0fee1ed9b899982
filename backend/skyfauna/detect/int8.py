"""Layers that multiply in 8-bit integers, on the oneDNN kernels that torch carries for x86.

Weights have a scale an output channel. Inputs have one scale a picture or a token, taken from the
picture itself, so that no imagery is clipped and no result depends on the rest of a batch.
"""

import torch
from torch import Tensor, nn

_VNNI = "avx512_vnni", "avx_vnni", "amx_int8"


def weight_levels(device: torch.device) -> int:
    """The largest weight that this device multiplies exactly, or 0 if it should use floats."""
    has = torch.cpu.get_capabilities()
    if device.type != "cpu" or not has.get("avx2") or not torch.backends.mkldnn.is_available():
        return 0
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
    return 127 if any(map(has.get, _VNNI)) else 63


def _rounded(weight: Tensor, levels: int) -> tuple[Tensor, Tensor, Tensor]:
    """The integers, and each output's scale and zero point."""
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-12) / levels
    whole = (weight / scales.view(-1, *[1] * (weight.ndim - 1))).round().to(torch.int8)
    return whole, scales, torch.zeros(len(weight), dtype=torch.long)


def _bytes(values: Tensor, low: float, high: float) -> tuple[Tensor, float, int]:
    """Unsigned, since oneDNN has only a very slow reference kernel for signed inputs."""
    scale = max(max(high, 0) - min(low, 0), 1e-12) / 254
    zero = -int(min(low, 0) // scale)
    shifted = torch.add(torch.tensor(zero + 0.5), values, alpha=1 / scale)
    return shifted.to(torch.uint8), scale, zero


class Int8Linear:
    """For the tokens of one picture, as (token, channel).

    A few channels of a transformer are far larger than the rest. As in SmoothQuant (Xiao et al.,
    2023), half of that imbalance moves into the weights. The caller gives `(x - centre) * gain`,
    which it can often fold into the layer before.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor, ranges: Tensor, levels: int, floor: float | None = None
    ) -> None:
        """`ranges` are each input channel's mean on calibration pictures, and its reach from it.

        Inputs that have a `floor` are measured from there, and so use all 256 steps.
        """
        (mean, reach), self._floored = ranges, floor is not None
        self.centre = mean if floor is None else torch.full_like(mean, floor)
        reach = (reach + mean - self.centre).clamp(min=1e-3)
        self.gain = (weight.square().mean(0).sqrt() / reach).sqrt()
        whole, self._scales, self._zeros = _rounded(weight / self.gain, levels)
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        # The mean input gives exactly its true output, however the weights were rounded.
        rounded = whole.float() @ ((mean - self.centre) * self.gain) * self._scales
        self._bias = bias + weight @ mean - rounded

    def rescale(self, centre: Tensor | float, gain: Tensor | float) -> None:
        """From now on, answer with `(y - centre) * gain`."""
        self._scales, self._bias = self._scales * gain, (self._bias - centre) * gain

    def __call__(self, smoothed: Tensor, then: str = "none") -> Tensor:
        low, high = torch.aminmax(smoothed)
        return self._product(*_bytes(smoothed, float(low), float(high)), self._bias, then)

    def add_to(self, tokens: Tensor, smoothed: Tensor) -> None:
        """With a scale for each token, which costs nothing where the result joins a sum."""
        if self._floored:
            scales, zero = smoothed.amax(1, keepdim=True) / 254, 0
        else:
            scales, zero = smoothed.abs().amax(1, keepdim=True) / 127, 128
        scales.clamp_(min=1e-12)
        shifted = torch.addcmul(torch.tensor(zero + 0.5), smoothed, 1 / scales, out=smoothed)
        product = self._product(shifted.to(torch.uint8), 1, zero, None, "none")
        tokens.addcmul_(product, scales).add_(self._bias)

    def _product(
        self, whole: Tensor, scale: float, zero: int, bias: Tensor | None, then: str
    ) -> Tensor:
        weights = self._packed, self._scales, self._zeros, bias
        return torch.ops.onednn.qlinear_pointwise(
            whole, scale, zero, *weights, 1, 0, torch.float32, then, [], ""
        )


class Int8Conv(nn.Module):
    """For values that are not negative, as after a ReLU."""

    def __init__(self, convolution: nn.Conv2d, levels: int) -> None:
        super().__init__()
        whole, self._scales, self._zeros = _rounded(convolution.weight.detach(), levels)
        self._bias = torch.zeros(len(whole)) if convolution.bias is None else convolution.bias.data
        self._shape = convolution.stride, convolution.padding, convolution.dilation, 1
        self._packed = torch.ops.onednn.qconv_prepack(whole, self._scales, 1, 0, *self._shape)

    def forward(self, values: Tensor) -> Tensor:
        """One picture, since a batch would share its scale."""
        (picture,) = values
        weights = self._packed, self._scales, self._zeros, self._bias, *self._shape
        return torch.ops.onednn.qconv2d_pointwise(
            *_bytes(values, 0, float(picture.amax())), *weights, 1, 0, torch.float32, "none", [], ""
        )


class Int8Stem(Int8Conv):
    """A ResNet's first convolution, ReLU and pooling, on the picture's own bytes.

    Its output is the network's largest, and stays in bytes until it is pooled.
    """

    def __init__(
        self, convolution: nn.Conv2d, levels: int, mean: int, spread: float, highest: float
    ) -> None:
        """Outputs over `highest` are clipped. A picture's sides must be multiples of 4."""
        super().__init__(convolution, levels)
        self._input, self._step = (1 / spread, mean), highest / 255

    def forward(self, rgb: Tensor) -> Tensor:
        weights = self._packed, self._scales, self._zeros, self._bias, *self._shape
        whole = torch.ops.onednn.qconv2d_pointwise(
            rgb, *self._input, *weights, self._step, 0, None, "relu", [], ""
        )
        # torch's own pooling refuses bytes in this memory layout.
        for _ in range(2):
            pooled = torch.maximum(whole[..., 0::2], whole[..., 1::2])
            torch.maximum(pooled[..., 1:], whole[..., 1:-1:2], out=pooled[..., 1:])
            whole = pooled.transpose(2, 3)
        return whole * self._step
