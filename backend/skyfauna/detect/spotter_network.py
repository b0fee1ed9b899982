"""The spotter: a small network that predicts a heatmap of animal centres, with boxes and classes.

It is ResNet-18 up to stride 16, with a feature pyramid back down to stride 4. This torch version is
used for training and on a GPU. spotter_graph.py is the same network for the CPU.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from skyfauna.detect.convolution_graph import MEAN, SPREAD
from skyfauna.detect.spotter_graph import LONGEST_REACH, STRIDE, USUAL_REACH_PX
from skyfauna.geometry import Array
from skyfauna.hub import runtime

_WIDTH = 64  # channels of the pyramid. A guess


class Maps(NamedTuple):
    """(picture, channel, row, column) at a quarter of the picture's size."""

    heat: Tensor
    """The heatmap: log odds that an animal's centre is in the cell."""
    reach: Tensor
    """Pixels from the cell's middle to the box's left, top, right and bottom."""
    classes: Tensor


def _block(inputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))


class SpotterNetwork(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone = resnet18()
        del self.backbone.layer4, self.backbone.fc
        self.lateral = nn.ModuleList(_block(inputs, 1) for inputs in (64, 128, 256))
        self.mix = nn.ModuleList(_block(_WIDTH, 3) for _ in range(3))
        self.place = nn.Conv2d(_WIDTH, 5, 3, padding=1)
        self.classify = nn.Conv2d(_WIDTH, classes, 1)
        nn.init.normal_(self.place.weight, std=0.005)
        self.place.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))

    def raw_maps(self, rgb: Tensor) -> Tensor:
        """Channels: the heat, the logarithms of four reaches, and the classes.

        `rgb` is (picture, row, column, 3) of uint8.
        """
        net, values = self.backbone, (rgb.permute(0, 3, 1, 2) - float(MEAN)) / SPREAD
        fine = net.layer1(net.maxpool(net.relu(net.bn1(net.conv1(values)))))
        middle = net.layer2(fine)
        merged = self.mix[2](self.lateral[2](net.layer3(middle)))
        for level, features in ((1, middle), (0, fine)):
            above = functional.interpolate(merged, size=features.shape[2:])
            merged = self.mix[level](self.lateral[level](features) + above)
        return torch.cat([self.place(merged), self.classify(merged)], 1).float()

    def forward(self, rgb: Tensor) -> Maps:
        heat, reach, classes = self.raw_maps(rgb).tensor_split([1, 5], 1)
        return Maps(heat, reach.clamp(max=LONGEST_REACH).exp() * USUAL_REACH_PX, classes)

    def take(self, weights: Mapping[str, Tensor]) -> None:
        """Load a backbone's weights, or another spotter's except for its class head."""
        own = self.state_dict()
        named = {name if name in own else f"backbone.{name}": v for name, v in weights.items()}
        fitting = {n: v for n, v in named.items() if n in own and not n.startswith("classify")}
        self.load_state_dict(fitting, strict=False)

    def save(self, path: Path) -> None:
        # Vectors stay in single precision, since batch norm variances can overflow half precision.
        state = {name: v.half() if v.ndim > 1 else v for name, v in self.state_dict().items()}
        path.write_bytes(save({name: value.cpu().contiguous() for name, value in state.items()}))

    def arrays(self) -> dict[str, Array]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}


def in_torch(weights: Mapping[str, Array], device: str) -> Callable[[Array], Array]:
    """The equivalent of `SpotterGraph` for a GPU."""
    (where, dtype), network = runtime(device), SpotterNetwork(len(weights["classify.bias"]))
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    network.eval().to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def maps(rgb: Array) -> Array:
        with torch.autocast(where.type, dtype, enabled=dtype != torch.float32):
            raw = network.raw_maps(torch.tensor(rgb, device=where))
        return raw.permute(0, 2, 3, 1).contiguous().cpu().numpy()

    return maps


def cell_boxes(reach: Tensor) -> Tensor:
    """Each cell's box in pixels, as (..., x0 y0 x1 y1, row, column)."""
    rows, columns = (torch.arange(side, device=reach.device) for side in reach.shape[-2:])
    x, y = ((cells + 0.5) * STRIDE for cells in torch.meshgrid(columns, rows, indexing="xy"))
    left, top, right, bottom = reach.unbind(-3)
    return torch.stack([x - left, y - top, x + right, y + bottom], -3)
