"""The layers of the encoder and decoder, as functions of transformers' modules."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skyfauna.grounding.dense import infers_on_cpu, linear, through
from skyfauna.grounding.samplers import GatherSampler, PlainSampler, Shapes

Sampler = GatherSampler | PlainSampler

_PLACES_AT_ONCE = 2048  # on a CPU, so that the wide hidden layer stays in cache


class Text(NamedTuple):
    """(caption, token, ...), padded to the longest caption."""

    features: Tensor
    positions: Tensor
    real: Tensor
    together: Tensor
    """Whether two tokens are of one phrase."""


class Scene(NamedTuple):
    """(picture, place, channel), with the places of every level in one row."""

    features: Tensor
    positions: Tensor
    centres: Tensor
    """(place, xy), as shares of the picture."""
    shapes: Shapes


def encoder_layer(layer: Any, scene: Scene, text: Text) -> tuple[Scene, Text]:
    """The feature enhancer (section 3.2): fusion, then attention within each of the two."""
    vision, words = fused(layer.fusion_layer, scene.features, text)
    own = layer.text_enhancer_layer
    asking = words + text.positions
    words = words + _attention(own.self_attn, asking, asking, words, text.together[:, None])
    words = own.layer_norm_before(words)
    words = own.layer_norm_after(words + own.fc2(own.activation(own.fc1(words))))

    own = layer.deformable_layer
    sampler = _sampler(own.self_attn, vision, scene.shapes)
    parts, step = [], _PLACES_AT_ONCE if infers_on_cpu(vision) else vision.shape[1]
    for start in range(0, vision.shape[1], step):
        some = slice(start, start + step)
        asking = vision[:, some] + scene.positions[:, some]
        seen = _deformable(own.self_attn, asking, scene.centres[None, some], sampler, scene.shapes)
        parts.append(_feed_forward(own, own.self_attn_layer_norm(vision[:, some] + seen)))
    return scene._replace(features=torch.cat(parts, 1)), text._replace(features=words)


def fused(layer: Any, vision: Tensor, text: Text) -> tuple[Tensor, Tensor]:
    """Attention from the picture to the words and back.

    A tile has 21,760 places and a caption a few tokens, so the three wide projections of the
    places are applied to the tokens instead. That is exact, and a third of the network's work.
    """
    own, heads = layer.attn, layer.attn.num_heads
    vision, words = layer.layer_norm_vision(vision), layer.layer_norm_text(text.features)

    def by_head(values: Tensor, axis: int) -> Tensor:
        return values.unflatten(axis, (heads, -1))

    keys = by_head(own.text_proj(words), 2) * own.scale
    folded = torch.einsum("bthk,hkc->bhtc", keys, by_head(own.vision_proj.weight, 0))
    offsets = torch.einsum("bthk,hk->bht", keys, by_head(own.vision_proj.bias, 0))
    scores = folded.flatten(1, 2) @ vision.mT

    offsets = offsets.masked_fill(~text.real[:, None], -torch.inf)
    to_words = (by_head(scores, 1) + offsets[..., None]).softmax(2).flatten(1, 2)
    told = torch.einsum(
        "bthk,chk->bhtc",
        by_head(own.values_text_proj(words), 2),
        by_head(own.out_vision_proj.weight, 1),
    )
    # Each head's weights sum to one, so the bias can travel with the values.
    told = (told + own.out_vision_proj.bias / heads).flatten(1, 2) * layer.vision_param

    pooled = by_head(scores.softmax(2) @ vision, 1)
    seen = torch.einsum("bhtc,hkc->bthk", pooled, by_head(own.values_vision_proj.weight, 0))
    seen = own.out_text_proj(seen.flatten(2) + own.values_vision_proj.bias)
    return vision + to_words.mT @ told, words + layer.text_param * seen


def decoder_layer(
    layer: Any,
    queries: Tensor,
    positions: Tensor,
    boxes: Tensor,
    scene: Scene,
    text: Text,
    may_see: Tensor | None,
) -> Tensor:
    """Section 3.4: queries attend to each other, to the words, and to the picture at their box."""
    asking = queries + positions
    queries = queries + _attention(layer.self_attn, asking, asking, queries, may_see)
    queries = layer.self_attn_layer_norm(queries)
    words, real = text.features, text.real[:, None, None]
    queries = queries + _attention(layer.encoder_attn_text, queries + positions, words, words, real)
    queries = layer.encoder_attn_text_layer_norm(queries)
    sampler = _sampler(layer.encoder_attn, scene.features, scene.shapes)
    seen = _deformable(layer.encoder_attn, queries + positions, boxes, sampler, scene.shapes)
    return _feed_forward(layer, layer.encoder_attn_layer_norm(queries + seen))


def _attention(own: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    q, k, v = (
        projection(values).unflatten(2, (own.num_attention_heads, -1)).transpose(1, 2)
        for projection, values in ((own.query, query), (own.key, key), (own.value, value))
    )
    seen = functional.scaled_dot_product_attention(q, k, v, mask)
    return own.out_proj(seen.transpose(1, 2).flatten(2))


def _feed_forward(own: Any, values: Tensor) -> Tensor:
    return own.final_layer_norm(values + through(own.fc2, through(own.fc1, values).relu_()))


def _sampler(own: Any, features: Tensor, shapes: Shapes) -> Sampler:
    kind = GatherSampler if features.device.type == "cpu" else PlainSampler
    return kind(through(own.value_proj, features).unflatten(2, (own.n_heads, -1)), shapes)


def _deformable(own: Any, asking: Tensor, at: Tensor, sampler: Sampler, shapes: Shapes) -> Tensor:
    """`at` is a point for each query, whose offsets are in cells, or a box, which scales them."""
    points = own.n_heads, own.n_levels, own.n_points
    weights = (
        through(own.attention_weights, asking).unflatten(2, (own.n_heads, -1)).float().softmax(-1)
    )
    sizes = at.new_tensor(shapes).flip(1).T[:, None, :, None].expand(2, *points).flatten(1)
    cells = []
    for axis, size in enumerate(sizes):
        moves = own.sampling_offsets
        offsets = linear(asking, moves.weight[axis::2], moves.bias[axis::2]).float()
        if at.shape[-1] == 4:
            offsets = offsets * size * at[..., 2 + axis, None] / (2 * own.n_points)
        cells.append(torch.addcmul(offsets, at[..., axis, None], size).unflatten(2, points))
    return through(own.output_proj, sampler(cells[0], cells[1], weights.view_as(cells[0])))
