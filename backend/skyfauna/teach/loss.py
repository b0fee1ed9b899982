"""The spotter's training targets and its loss, after CenterNet (Zhou et al. 2019)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from skyfauna.detect.spotter_graph import STRIDE
from skyfauna.detect.spotter_network import Maps, cell_boxes
from skyfauna.geometry import Array, areas, centres
from skyfauna.teach.augment import Crop

# All are guesses.
_SIGMAS_PER_SIDE = 7  # a box's side, in standard deviations of its Gaussian on the heatmap
_MIN_SIGMA = 0.6  # heatmap cells
_NEAR_CENTRE = 0.15  # heatmap value above which a cell learns its animal's box and class
_BOX_WEIGHT = 3.0  # of the GIoU loss, relative to the heatmap's loss
_CLASS_WEIGHT = 1.5  # of the class loss, likewise
_ROUGH_BOX_WEIGHT = 0.15  # factor on the box loss where the sizes are not exact


class Targets(NamedTuple):
    rgb: Tensor
    heat: Tensor
    """The heatmap: a Gaussian of height 1 at each animal's centre."""
    known: Tensor
    """The cells in which a false positive is penalised."""
    boxes: Tensor
    labels: Tensor
    weights: Tensor
    """Each cell's weight in the box and class losses. They sum to 1 per animal."""
    reliability: Tensor
    """Per crop, the weight of its box sizes and the weight of its classes."""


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
        across, down = np.maximum((box[2:] - box[:2]) / STRIDE / _SIGMAS_PER_SIDE, _MIN_SIGMA)
        gaussian = np.exp(-(((at - y) / down)[:, None] ** 2 + ((at - x) / across) ** 2) / 2)
        own = (gaussian > _NEAR_CENTRE) & (gaussian >= heat)
        boxes[own], labels[own], weights[own] = (
            box,
            crop.labels[row],
            gaussian[own] / gaussian[own].sum(),
        )
        heat = np.maximum(heat, gaussian, dtype=np.float32)
    reliability = np.array([1 if crop.exact else _ROUGH_BOX_WEIGHT, crop.true_to_size], np.float32)
    return crop.rgb, heat, known | (weights > 0), boxes, labels, weights, reliability


def loss_of(maps: Maps, targets: Targets) -> Tensor:
    """CenterNet's focal loss on the heatmap, plus GIoU and cross-entropy near each centre."""
    logits, centre = maps.heat[:, 0], targets.heat == 1
    probability = logits.sigmoid()
    missed = -((1 - probability) ** 2) * functional.logsigmoid(logits)
    false = (
        -(probability**2) * functional.logsigmoid(-logits) * (1 - targets.heat) ** 4 * targets.known
    )
    near = targets.weights > 0
    boxes = cell_boxes(maps.reach).permute(0, 2, 3, 1)[near]
    box_loss = generalized_box_iou_loss(boxes, targets.boxes[near])
    reliability = targets.reliability[near.nonzero()[:, 0]]
    class_loss = functional.cross_entropy(
        maps.classes.permute(0, 2, 3, 1)[near], targets.labels[near], reduction="none"
    )
    box_and_class = targets.weights[near] @ (
        _BOX_WEIGHT * reliability[:, 0] * box_loss + _CLASS_WEIGHT * reliability[:, 1] * class_loss
    )
    return (torch.where(centre, missed, false).sum() + box_and_class) / centre.sum().clamp(
        min=len(logits)
    )
