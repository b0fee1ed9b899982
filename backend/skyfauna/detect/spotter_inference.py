"""Running a spotter: at the device's fastest, with a second look wherever it has a hint."""

import copy
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skyfauna.detect.capacity import Capacity
from skyfauna.detect.int8 import Int8Conv, Int8Stem, weight_levels
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter_network import MEAN, SPREAD, STRIDE, Maps, SpotterNetwork, cell_boxes
from skyfauna.detect.suppression import suppress
from skyfauna.geometry import Array
from skyfauna.hub import runtime

_TILE_MB = 110
_STEM_SPREADS = 6  # standard deviations of the first layer that its 8 bits span
_FAINTEST, _HINT = 0.01, 0.3
_OVER_FLOOR = 1.35  # times the median score. From the yak and sheep train splits
_CONTEXT_CELLS, _RIM_CELLS = 18, 12
_SAME_BOX_IOU = 0.6  # peaks are already apart, and a pup's box may lie mostly in its mother's
# The axes that each mirror image flips, and where its left, top, right and bottom then are.
_MIRRORS = {(1,): [0, 3, 2, 1], (2,): [2, 1, 0, 3], (1, 2): [2, 3, 0, 1]}


class SpotterInference:
    """It works on a copy of the network, as that is now."""

    def __init__(self, network: SpotterNetwork, device: str, faintest: float = _FAINTEST) -> None:
        self._faintest = faintest
        self._device, self._dtype = runtime(device)
        self._network = copy.deepcopy(network).eval().to(self._device)
        norm = network.backbone.bn1
        highest = float((norm.bias + _STEM_SPREADS * norm.weight.abs()).max().detach())
        _fold_norms(self._network)
        if levels := weight_levels(self._device):
            _to_int8(self._network, levels)
            stem = Int8Stem(self._network.backbone.conv1, levels, MEAN, SPREAD, highest)
            self._network.stem = stem.forward  # type: ignore[method-assign]
            self._dtype = torch.float32
        self._network.to(memory_format=torch.channels_last)
        self.capacity = Capacity.of(device, _TILE_MB)

    def spot(self, picture: Array, mirrored: bool = True) -> Boxes:
        return self.spot_all([picture], mirrored)[0]

    @torch.inference_mode()
    def spot_all(self, pictures: Sequence[Array], mirrored: bool = True) -> list[Boxes]:
        """Raw scores, before calibration. Neighbours of one size make a batch."""
        found, numbered = [], enumerate(pictures)
        batches = groupby(numbered, lambda one: (one[0] // self.capacity.batch_size, one[1].shape))
        for (_, (height, width, _)), batch in batches:
            rgb = torch.from_numpy(np.stack([picture for _, picture in batch])).to(self._device)
            rgb = functional.pad(rgb, (0, 0, 0, -width % STRIDE, 0, -height % STRIDE), "replicate")
            for one, *parts in zip(rgb, *self._maps(rgb), strict=True):
                if mirrored:
                    _look_again(Maps(*parts), one, self._maps)
                found.append(_decoded(Maps(*parts), (width, height), self._faintest))
        return found

    def _maps(self, rgb: Tensor) -> Maps:
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            return Maps(*(part.cpu() for part in self._network(rgb)))


def _fold_norms(network: nn.Module) -> None:
    for module in list(network.modules()):
        for (name, first), (next_name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                setattr(module, name, nn.utils.fuse_conv_bn_eval(first, second))
                setattr(module, next_name, nn.Identity())


def _to_int8(network: nn.Module, levels: int) -> None:
    """The 3 x 3 convolutions, which all follow a ReLU and do most of the work."""
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, nn.Conv2d) and child.kernel_size == (3, 3):
                setattr(module, name, Int8Conv(child, levels))


def _look_again(maps: Maps, rgb: Tensor, maps_of: Callable[[Tensor], Maps]) -> None:
    """Around any hint of an animal, take the mean over four mirror images.

    That steadies the scores, and costs nothing on the empty ground that is most of a survey.
    """
    hints = (maps.heat[0].sigmoid() > _HINT).numpy().view(np.uint8)
    around, near = (
        cv2.dilate(hints, np.ones((2 * cells + 1,) * 2))
        for cells in (_CONTEXT_CELLS, _CONTEXT_CELLS - _RIM_CELLS)
    )
    _, regions, extents, _ = cv2.connectedComponentsWithStats(around)
    for number, (x, y, width, height, _) in enumerate(extents[1:], 1):
        cells = np.s_[..., y : y + height, x : x + width]
        crop = rgb[None, STRIDE * y : STRIDE * (y + height), STRIDE * x : STRIDE * (x + width)]
        views = [Maps(*(part[cells] for part in maps))]
        for axes, sides in _MIRRORS.items():
            seen = Maps(*(part[0].flip(axes) for part in maps_of(crop.flip(axes))))
            views.append(seen._replace(reach=seen.reach[sides]))
        own = torch.from_numpy((regions[cells] == number) & (near[cells] > 0))
        for parts in zip(*views, strict=True):
            parts[0][:, own] = torch.stack(parts).mean(0)[:, own]


def _decoded(maps: Maps, size: tuple[int, ...], faintest: float) -> Boxes:
    heat = maps.heat.sigmoid()
    # Some textures lift the whole map, and each of their ripples would be a peak.
    least = max(faintest, _OVER_FLOOR * float(heat[:, ::3, ::3].median()))
    peaks = ((heat == functional.max_pool2d(heat, 3, 1, 1)) & (heat > least))[0]
    if not peaks.any():
        return Boxes()
    # A peak's box and class are those of the cells around it, weighted by their heat.
    votes = torch.cat([cell_boxes(maps.reach), maps.classes.softmax(0), torch.ones_like(heat)])
    around = functional.avg_pool2d(votes * heat, 3, 1, 1)[:, peaks].T.double().numpy()
    boxes = Boxes(
        (around[:, :4] / around[:, -1:]).clip(0, size * 2),
        heat[0, peaks].double().numpy(),
        around[:, 4:-1].argmax(1),
    )
    return boxes[suppress(boxes.xyxy, boxes.scores, _SAME_BOX_IOU)]
