"""The losses of OpenWildlife's section 3.5, with mmdet's weights, and DINO's denoising queries."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torchvision.ops import (
    box_convert,
    generalized_box_iou,
    generalized_box_iou_loss,
    sigmoid_focal_loss,
)

from skyfauna.grounding.network import Noised, Prediction

# From mmdet's configuration of MM-Grounding-DINO. Weights are relative to the focal loss.
_L1_WEIGHT = 5.0  # in the loss and in the matching cost
_GIOU_WEIGHT = 2.0  # likewise
_MATCHING_FOCAL_WEIGHT = 2.0  # in the matching cost only
_LABEL_NOISE = 0.25  # the share of denoising queries that get a random label


class Truth(NamedTuple):
    """The ground truth of one image."""

    boxes: Tensor
    """Centre and size, as shares of the image."""
    labels: Tensor
    """Indices into the caption's species."""
    tokens: Tensor
    """(animal, token): 1 for the tokens of its name."""


Pairs = Sequence[tuple[Tensor, Tensor]]
"""For each image, query indices and the index of the animal that each is matched to."""


def losses(
    predictions: Sequence[Prediction],
    truths: Sequence[Truth],
    noised: Noised | None,
    animals: float,
) -> dict[str, Tensor]:
    """Each layer's three losses, under mmdet's names, divided by the batch's `animals`."""
    extra = noised.boxes.shape[1] if noised else 0
    by_name: dict[str, Tensor] = {}
    for layer, prediction in enumerate(predictions):
        prefix = "enc_" if not layer else "" if layer == len(predictions) - 1 else f"d{layer - 1}."
        if layer and noised:
            starts = torch.arange(0, extra, extra // noised.groups)[:, None]
            rows = [torch.arange(len(truth.boxes)) for truth in truths]
            pairs = [((starts + own).flatten(), own.repeat(noised.groups)) for own in rows]
            parts = _losses(Prediction(*(part[:, :extra] for part in prediction)), truths, pairs)
            by_name |= {f"{prefix}dn_{k}": v / (animals * noised.groups) for k, v in parts.items()}
            prediction = Prediction(*(part[:, extra:] for part in prediction))
        pairs = [_matched(*own) for own in zip(*prediction, truths, strict=True)]
        by_name |= {prefix + k: v / animals for k, v in _losses(prediction, truths, pairs).items()}
    return by_name


def _losses(prediction: Prediction, truths: Sequence[Truth], pairs: Pairs) -> dict[str, Tensor]:
    targets, found, true = torch.zeros_like(prediction.logits), [], []
    for image, (truth, (queries, animals)) in enumerate(zip(truths, pairs, strict=True)):
        targets[image, queries, : truth.tokens.shape[1]] = truth.tokens[animals]
        found.append(prediction.boxes[image, queries])
        true.append(truth.boxes[animals])
    boxes, real = (torch.cat(found), torch.cat(true)), ~prediction.logits.isneginf()
    return {
        "loss_cls": sigmoid_focal_loss(prediction.logits[real], targets[real], reduction="sum"),
        "loss_bbox": _L1_WEIGHT * (boxes[0] - boxes[1]).abs().sum(),
        "loss_iou": _GIOU_WEIGHT * generalized_box_iou_loss(*map(_corners, boxes), "sum"),
    }


@torch.no_grad()
def _matched(logits: Tensor, boxes: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """Bipartite (Hungarian) matching. Tokens outside the names cost all animals the same."""
    logits = logits[:, : truth.tokens.shape[1]]
    positive, negative = (sigmoid_focal_loss(logits, torch.full_like(logits, v)) for v in (1, 0))
    class_cost = (positive - negative) @ truth.tokens.T + negative.sum(1, keepdim=True)
    cost = (
        _MATCHING_FOCAL_WEIGHT * class_cost
        + _L1_WEIGHT * torch.cdist(boxes, truth.boxes, p=1)
        - _GIOU_WEIGHT * generalized_box_iou(_corners(boxes), _corners(truth.boxes))
    )
    queries, animals = map(torch.from_numpy, linear_sum_assignment(cost.nan_to_num(0, 0, 0).cpu()))
    return queries, animals


def noised_queries(truths: Sequence[Truth], labels: nn.Embedding, about: int) -> Noised:
    """DINO's contrastive denoising queries, in groups, `about` so many positive ones in all.

    Each true box is jittered a little as a positive, and further as a negative.
    """
    most = max(1, *(len(truth.boxes) for truth in truths))
    groups, weight = max(about // most, 1), labels.weight
    queries = weight.new_zeros(len(truths), groups, 2, most, labels.embedding_dim)
    boxes = weight.new_full((len(truths), groups, 2, most, 4), 0.5)
    far = torch.arange(2, device=weight.device)[:, None, None]
    for image, truth in enumerate(truths):
        names = truth.labels.expand(groups, 2, -1) % len(weight)
        swapped = torch.rand(names.shape, device=weight.device) < _LABEL_NOISE
        names = torch.randint_like(names, len(weight)).where(swapped, names)
        noise = 2 * torch.rand(*names.shape, 4, device=weight.device) - 1
        moves = (noise + far * noise.sign()) * truth.boxes[:, 2:].repeat(1, 2) / 2
        moved = box_convert((_corners(truth.boxes) + moves).clamp(0, 1), "xyxy", "cxcywh")
        own = image, slice(None), slice(None), slice(len(truth.boxes))
        queries[own], boxes[own] = labels(names), moved.clamp(1e-3, 1 - 1e-3)
    return Noised(queries.flatten(1, 3), boxes.flatten(1, 3), groups)


def _corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")
