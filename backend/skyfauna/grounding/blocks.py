"""The encoder's and decoder's layers, as functions over transformers' modules."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skyfauna.grounding.dense import apply_linear, infers_on_cpu, linear
from skyfauna.grounding.samplers import GatherSampler, PlainSampler, Shapes

Sampler = GatherSampler | PlainSampler

_CPU_CHUNK = 2048  # image tokens at a time, so that the wide hidden layer stays in cache. A guess


class Text(NamedTuple):
    """Encoded captions, as (caption, token, ...), padded to the longest."""

    features: Tensor
    positions: Tensor
    real: Tensor
    """The attention mask: False for padding."""
    same_phrase: Tensor
    """Whether two tokens belong to the same phrase."""


class Scene(NamedTuple):
    """Encoded images, as (image, position, channel), with every level's positions in one row."""

    features: Tensor
    positions: Tensor
    centres: Tensor
    """(position, xy), as shares of the image's width and height."""
    shapes: Shapes


def encoder_layer(layer: Any, scene: Scene, text: Text) -> tuple[Scene, Text]:
    """The feature enhancer (section 3.2): fusion, then self-attention in text and in image."""
    vision, words = fused(layer.fusion_layer, scene.features, text)
    module = layer.text_enhancer_layer
    query = words + text.positions
    words = words + _attention(module.self_attn, query, query, words, text.same_phrase[:, None])
    words = module.layer_norm_before(words)
    words = module.layer_norm_after(words + module.fc2(module.activation(module.fc1(words))))

    module = layer.deformable_layer
    sampler = _sampler(module.self_attn, vision, scene.shapes)
    parts, step = [], _CPU_CHUNK if infers_on_cpu(vision) else vision.shape[1]
    for start in range(0, vision.shape[1], step):
        chunk = slice(start, start + step)
        query = vision[:, chunk] + scene.positions[:, chunk]
        attended = _deformable(
            module.self_attn, query, scene.centres[None, chunk], sampler, scene.shapes
        )
        parts.append(
            _feed_forward(module, module.self_attn_layer_norm(vision[:, chunk] + attended))
        )
    return scene._replace(features=torch.cat(parts, 1)), text._replace(features=words)


def fused(layer: Any, vision: Tensor, text: Text) -> tuple[Tensor, Tensor]:
    """Bidirectional cross-attention between the image and the text.

    A tile has 21,760 positions and a caption only a few tokens, so the three wide projections of
    the positions are folded into the tokens instead. That is exact, and saves a third of the
    network's work.
    """
    module, heads = layer.attn, layer.attn.num_heads
    vision, words = layer.layer_norm_vision(vision), layer.layer_norm_text(text.features)

    def by_head(values: Tensor, axis: int) -> Tensor:
        return values.unflatten(axis, (heads, -1))

    keys = by_head(module.text_proj(words), 2) * module.scale
    folded = torch.einsum("bthk,hkc->bhtc", keys, by_head(module.vision_proj.weight, 0))
    offsets = torch.einsum("bthk,hk->bht", keys, by_head(module.vision_proj.bias, 0))
    scores = folded.flatten(1, 2) @ vision.mT

    offsets = offsets.masked_fill(~text.real[:, None], -torch.inf)
    to_words = (by_head(scores, 1) + offsets[..., None]).softmax(2).flatten(1, 2)
    text_values = torch.einsum(
        "bthk,chk->bhtc",
        by_head(module.values_text_proj(words), 2),
        by_head(module.out_vision_proj.weight, 1),
    )
    # Each head's weights sum to one, so the bias can be added to the values.
    text_values = (text_values + module.out_vision_proj.bias / heads).flatten(
        1, 2
    ) * layer.vision_param

    pooled = by_head(scores.softmax(2) @ vision, 1)
    attended = torch.einsum("bhtc,hkc->bthk", pooled, by_head(module.values_vision_proj.weight, 0))
    attended = module.out_text_proj(attended.flatten(2) + module.values_vision_proj.bias)
    return vision + to_words.mT @ text_values, words + layer.text_param * attended


def decoder_layer(
    layer: Any,
    queries: Tensor,
    positions: Tensor,
    boxes: Tensor,
    scene: Scene,
    text: Text,
    attention_mask: Tensor | None,
) -> Tensor:
    """Section 3.4: self-attention, then attention to the text, then to the image at each box."""
    query = queries + positions
    queries = queries + _attention(layer.self_attn, query, query, queries, attention_mask)
    queries = layer.self_attn_layer_norm(queries)
    words, real = text.features, text.real[:, None, None]
    queries = queries + _attention(layer.encoder_attn_text, queries + positions, words, words, real)
    queries = layer.encoder_attn_text_layer_norm(queries)
    sampler = _sampler(layer.encoder_attn, scene.features, scene.shapes)
    attended = _deformable(layer.encoder_attn, queries + positions, boxes, sampler, scene.shapes)
    return _feed_forward(layer, layer.encoder_attn_layer_norm(queries + attended))


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> Tensor:
    q, k, v = (
        projection(values).unflatten(2, (module.num_attention_heads, -1)).transpose(1, 2)
        for projection, values in ((module.query, query), (module.key, key), (module.value, value))
    )
    attended = functional.scaled_dot_product_attention(q, k, v, mask)
    return module.out_proj(attended.transpose(1, 2).flatten(2))


def _feed_forward(module: Any, values: Tensor) -> Tensor:
    return module.final_layer_norm(
        values + apply_linear(module.fc2, apply_linear(module.fc1, values).relu_())
    )


def _sampler(module: Any, features: Tensor, shapes: Shapes) -> Sampler:
    kind = GatherSampler if features.device.type == "cpu" else PlainSampler
    return kind(
        apply_linear(module.value_proj, features).unflatten(2, (module.n_heads, -1)), shapes
    )


def _deformable(
    module: Any, query: Tensor, reference: Tensor, sampler: Sampler, shapes: Shapes
) -> Tensor:
    """Deformable attention around a reference point or box per query.

    Offsets from a point are in cells. Offsets from a box are scaled by its size.
    """
    points = module.n_heads, module.n_levels, module.n_points
    weights = (
        apply_linear(module.attention_weights, query)
        .unflatten(2, (module.n_heads, -1))
        .float()
        .softmax(-1)
    )
    sizes = reference.new_tensor(shapes).flip(1).T[:, None, :, None].expand(2, *points).flatten(1)
    cells = []
    for axis, size in enumerate(sizes):
        projection = module.sampling_offsets
        offsets = linear(query, projection.weight[axis::2], projection.bias[axis::2]).float()
        if reference.shape[-1] == 4:
            offsets = offsets * size * reference[..., 2 + axis, None] / (2 * module.n_points)
        cells.append(torch.addcmul(offsets, reference[..., axis, None], size).unflatten(2, points))
    return apply_linear(module.output_proj, sampler(cells[0], cells[1], weights.view_as(cells[0])))
