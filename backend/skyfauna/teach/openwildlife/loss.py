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

_L1_WEIGHT, _GIOU_WEIGHT, _MATCHING_FOCAL_WEIGHT = 5.0, 2.0, 2.0
_RELABELLED = 0.25


class Truth(NamedTuple):
    """One picture's animals."""

    boxes: Tensor
    """Centre and size, as shares of the picture."""
    labels: Tensor
    """Places among the caption's species."""
    tokens: Tensor
    """(animal, token): 1 for the tokens of its name."""


Pairs = Sequence[tuple[Tensor, Tensor]]
"""For each picture, some queries and the animal that each should find."""


def losses(
    answers: Sequence[Prediction], truths: Sequence[Truth], noised: Noised | None, animals: float
) -> dict[str, Tensor]:
    """Each layer's three losses, under mmdet's names. `animals` is how many share the batch."""
    extra = noised.boxes.shape[1] if noised else 0
    named: dict[str, Tensor] = {}
    for layer, answer in enumerate(answers):
        prefix = "enc_" if not layer else "" if layer == len(answers) - 1 else f"d{layer - 1}."
        if layer and noised:
            starts = torch.arange(0, extra, extra // noised.groups)[:, None]
            rows = [torch.arange(len(truth.boxes)) for truth in truths]
            pairs = [((starts + own).flatten(), own.repeat(noised.groups)) for own in rows]
            parts = _losses(Prediction(*(part[:, :extra] for part in answer)), truths, pairs)
            named |= {f"{prefix}dn_{k}": v / (animals * noised.groups) for k, v in parts.items()}
            answer = Prediction(*(part[:, extra:] for part in answer))
        pairs = [_matched(*own) for own in zip(*answer, truths, strict=True)]
        named |= {prefix + k: v / animals for k, v in _losses(answer, truths, pairs).items()}
    return named


def _losses(answer: Prediction, truths: Sequence[Truth], pairs: Pairs) -> dict[str, Tensor]:
    wanted, found, true = torch.zeros_like(answer.logits), [], []
    for picture, (truth, (queries, animals)) in enumerate(zip(truths, pairs, strict=True)):
        wanted[picture, queries, : truth.tokens.shape[1]] = truth.tokens[animals]
        found.append(answer.boxes[picture, queries])
        true.append(truth.boxes[animals])
    boxes, real = (torch.cat(found), torch.cat(true)), ~answer.logits.isneginf()
    return {
        "loss_cls": sigmoid_focal_loss(answer.logits[real], wanted[real], reduction="sum"),
        "loss_bbox": _L1_WEIGHT * (boxes[0] - boxes[1]).abs().sum(),
        "loss_iou": _GIOU_WEIGHT * generalized_box_iou_loss(*map(_corners, boxes), "sum"),
    }


@torch.no_grad()
def _matched(logits: Tensor, boxes: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """Bipartite matching. The cost of a query's other tokens is the same for every animal."""
    logits = logits[:, : truth.tokens.shape[1]]
    named, unnamed = (sigmoid_focal_loss(logits, torch.full_like(logits, v)) for v in (1, 0))
    naming = (named - unnamed) @ truth.tokens.T + unnamed.sum(1, keepdim=True)
    cost = (
        _MATCHING_FOCAL_WEIGHT * naming
        + _L1_WEIGHT * torch.cdist(boxes, truth.boxes, p=1)
        - _GIOU_WEIGHT * generalized_box_iou(_corners(boxes), _corners(truth.boxes))
    )
    queries, animals = map(torch.from_numpy, linear_sum_assignment(cost.nan_to_num(0, 0, 0).cpu()))
    return queries, animals


def noised_queries(truths: Sequence[Truth], labels: nn.Embedding, about: int) -> Noised:
    """Groups of each true box moved a little, to be mended, and moved far, to be refused."""
    most = max(1, *(len(truth.boxes) for truth in truths))
    groups, weight = max(about // most, 1), labels.weight
    queries = weight.new_zeros(len(truths), groups, 2, most, labels.embedding_dim)
    boxes = weight.new_full((len(truths), groups, 2, most, 4), 0.5)
    far = torch.arange(2, device=weight.device)[:, None, None]
    for picture, truth in enumerate(truths):
        names = truth.labels.expand(groups, 2, -1) % len(weight)
        swapped = torch.rand(names.shape, device=weight.device) < _RELABELLED
        names = torch.randint_like(names, len(weight)).where(swapped, names)
        noise = 2 * torch.rand(*names.shape, 4, device=weight.device) - 1
        moves = (noise + far * noise.sign()) * truth.boxes[:, 2:].repeat(1, 2) / 2
        moved = box_convert((_corners(truth.boxes) + moves).clamp(0, 1), "xyxy", "cxcywh")
        own = picture, slice(None), slice(None), slice(len(truth.boxes))
        queries[own], boxes[own] = labels(names), moved.clamp(1e-3, 1 - 1e-3)
    return Noised(queries.flatten(1, 3), boxes.flatten(1, 3), groups)


def _corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")
