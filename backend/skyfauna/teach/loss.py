"""What the spotter should answer for a crop, and the cost of what it does answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from skyfauna.detect.spotter_network import STRIDE, Maps, cell_boxes
from skyfauna.geometry import Array, areas, centres
from skyfauna.teach.augment import Crop

_SIDES_A_SIGMA = 7
_NEAR_CENTRE = 0.15
_BOX_WEIGHT, _CLASS_WEIGHT = 3.0, 1.5


class Targets(NamedTuple):
    rgb: Tensor
    heat: Tensor
    """1 at each centre, falling away around it."""
    known: Tensor
    boxes: Tensor
    labels: Tensor
    weights: Tensor
    """Over each animal's central cells they sum to 1."""
    trust: Tensor
    """How far to trust the crop's box sizes, and its classes."""


def targets_of(crops: Sequence[Crop]) -> Targets:
    return Targets(
        *(torch.from_numpy(np.stack(part)) for part in zip(*map(_maps, crops), strict=True))
    )


def _maps(crop: Crop) -> tuple[Array, ...]:
    cells = len(crop.rgb) // STRIDE
    heat, weights = np.zeros((2, cells, cells), np.float32)
    boxes, labels = np.zeros((cells, cells, 4), np.float32), np.zeros((cells, cells), np.int64)
    known, at = crop.known[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE], np.arange(cells)
    for row in np.argsort(-areas(crop.boxes)):
        box = crop.boxes[row]
        x, y = np.minimum(centres(box) // STRIDE, cells - 1)
        across, down = np.maximum((box[2:] - box[:2]) / STRIDE / _SIDES_A_SIGMA, 0.6)
        bell = np.exp(-(((at - y) / down)[:, None] ** 2 + ((at - x) / across) ** 2) / 2)
        own = (bell > _NEAR_CENTRE) & (bell >= heat)
        boxes[own], labels[own], weights[own] = box, crop.labels[row], bell[own] / bell[own].sum()
        heat = np.maximum(heat, bell, dtype=np.float32)
    trust = np.array([1 if crop.exact else 0.15, crop.true_to_size], np.float32)
    return crop.rgb, heat, known | (weights > 0), boxes, labels, weights, trust


def loss_of(maps: Maps, targets: Targets) -> Tensor:
    """CenterNet's focal loss on the heat, with GIoU and cross-entropy near each centre."""
    odds, centre = maps.heat[:, 0], targets.heat == 1
    chance = odds.sigmoid()
    missed = -((1 - chance) ** 2) * functional.logsigmoid(odds)
    false = -(chance**2) * functional.logsigmoid(-odds) * (1 - targets.heat) ** 4 * targets.known
    near = targets.weights > 0
    boxes = cell_boxes(maps.reach).permute(0, 2, 3, 1)[near]
    misplaced = generalized_box_iou_loss(boxes, targets.boxes[near])
    trust = targets.trust[near.nonzero()[:, 0]]
    misnamed = functional.cross_entropy(
        maps.classes.permute(0, 2, 3, 1)[near], targets.labels[near], reduction="none"
    )
    details = targets.weights[near] @ (
        _BOX_WEIGHT * trust[:, 0] * misplaced + _CLASS_WEIGHT * trust[:, 1] * misnamed
    )
    return (torch.where(centre, missed, false).sum() + details) / centre.sum().clamp(min=len(odds))
