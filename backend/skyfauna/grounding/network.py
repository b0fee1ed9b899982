"""The whole forward pass (OpenWildlife, section 3), on the weights of transformers' model.

It follows mmdet, in which the paper's model was trained. Unlike transformers' own forward pass, it
takes denoising queries, and it encodes the caption separately so that the result can be cached.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.models.mm_grounding_dino.modeling_mm_grounding_dino import (
    encode_sinusoidal_position_embedding as sines,
)
from transformers.models.mm_grounding_dino.modeling_mm_grounding_dino import (
    generate_masks_with_special_tokens_and_transfer_map as phrases,
)

from skyfauna.grounding import swin
from skyfauna.grounding.blocks import Scene, Text, decoder_layer, encoder_layer
from skyfauna.grounding.dense import infers_on_cpu

_PHRASE_ENDS = ["[CLS]", "[SEP]", ".", "?"]
_ANCHOR_SIDE = 0.05  # of a proposal on the finest level, as a share of the image. From mmdet
_MARGIN = 0.01  # share of the image at its edge where proposals are masked. From mmdet
# Image tokens, above which training uses gradient checkpointing: a 1024 px tile's activations would
# take many GB. A guess.
_CHECKPOINT_ABOVE = 10_000
_MAX_CACHED_CAPTIONS = 1000  # a guess


class Prediction(NamedTuple):
    logits: Tensor
    """(image, query, token)."""
    boxes: Tensor
    """(image, query, centre and size), as shares of the image."""


class Noised(NamedTuple):
    """DINO's denoising queries, which are placed before the ordinary ones."""

    queries: Tensor
    boxes: Tensor
    groups: int


class Network(nn.Module):
    def __init__(self, detector: Any, tokenizer: Any) -> None:
        super().__init__()
        self.detector, self.tokenizer, self.config = detector, tokenizer, detector.config
        self._cached: dict[str, Tensor] = {}

    def read(self, captions: Sequence[str]) -> Text:
        """Encode the captions. While BERT is frozen, its output is cached per caption."""
        model, device = self.detector.model, self.detector.device
        tokens = self.tokenizer(list(captions), padding=True, return_tensors="pt").to(device)
        ends = torch.tensor(self.tokenizer.convert_tokens_to_ids(_PHRASE_ENDS), device=device)
        ids, real = tokens["input_ids"], tokens["attention_mask"].bool()
        same_phrase, position_ids = phrases(ids, ends)
        frozen = not next(model.text_backbone.parameters()).requires_grad
        rows = []
        for row, caption in enumerate(captions):
            words, count = self._cached.get(caption), int(real[row].sum())
            if words is None:
                own = slice(row, row + 1), slice(count)
                mask = same_phrase[row, :count, :count][None, None]
                words = model.text_backbone(ids[own], mask, position_ids=position_ids[own])[0][0]
                if frozen and len(self._cached) < _MAX_CACHED_CAPTIONS:
                    self._cached[caption] = words
            rows.append(words)
        features = model.text_projection(nn.utils.rnn.pad_sequence(rows, batch_first=True))
        positions = sines(position_ids[..., None].float(), self.config.d_model)
        return Text(features.float(), positions, real, same_phrase)

    def see(self, rgb: Tensor) -> Scene:
        """Run the image backbone and neck. `rgb` is (image, row, column, 3) of uint8."""
        model = self.detector.model
        mean, std = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD]).to(rgb.device)
        values = ((rgb / 255 - mean) / std).permute(0, 3, 1, 2)
        backbone = model.backbone.conv_encoder.model
        if backbone.config.model_type == "swin" and infers_on_cpu(rgb) and len(rgb) == 1:
            maps = swin.feature_maps(backbone, values)
        else:
            maps = backbone(values).feature_maps
        levels: list[Tensor] = []
        for number, projection in enumerate(model.input_proj_vision):
            source = levels[-1] if number > len(maps) else maps[min(number, len(maps) - 1)]
            levels.append(projection(source))
        positions, centres = [], []
        for level, embedding in zip(levels, model.level_embed, strict=True):
            shown = torch.ones(1, *level.shape[2:], dtype=torch.bool, device=rgb.device)
            encoding = model.backbone.position_embedding(level, shown)
            positions.append(encoding.flatten(2).mT + embedding)
            y, x = (
                (torch.arange(side, device=rgb.device) + 0.5) / side for side in shown.shape[1:]
            )
            centres.append(torch.cartesian_prod(y, x).flip(1))
        features = torch.cat([level.flatten(2).mT for level in levels], 1).float()
        shapes = [(level.shape[2], level.shape[3]) for level in levels]
        return Scene(features, torch.cat(positions, 1), torch.cat(centres), shapes)

    def forward(self, scene: Scene, text: Text, noised: Noised | None = None) -> list[Prediction]:
        """The encoder's proposals, then each decoder layer's prediction. The last is the output."""
        model = self.detector.model
        for layer in model.encoder.layers:
            if torch.is_grad_enabled() and len(scene.centres) > _CHECKPOINT_ABOVE:
                scene, text = checkpoint(encoder_layer, layer, scene, text, use_reentrant=False)
            else:
                scene, text = encoder_layer(layer, scene, text)
        predictions = [self._proposals(scene, text)]
        boxes, attention_mask = predictions[0].boxes.detach(), None
        queries = model.query_position_embeddings.weight[: boxes.shape[1]]
        queries = queries.expand(len(boxes), -1, -1)
        if noised:
            queries = torch.cat([noised.queries, queries], 1)
            boxes = torch.cat([noised.boxes, boxes], 1)
            group = torch.arange(boxes.shape[1], device=boxes.device) * noised.groups
            group = (group // noised.boxes.shape[1]).clamp(max=noised.groups)
            attention_mask = (group[:, None] == group) | (group == noised.groups)
        heads = zip(self.detector.class_embed, self.detector.bbox_embed, strict=True)
        for layer, (class_head, box_head) in zip(model.decoder.layers, heads, strict=True):
            # DINO's "look forward twice": a box's gradient goes back one layer only.
            reference = boxes.detach()
            positions = model.decoder.reference_points_head(
                sines(reference, self.config.d_model // 2)
            )
            queries = decoder_layer(
                layer, queries, positions, reference, scene, text, attention_mask
            )
            with torch.autocast(reference.device.type, enabled=False):
                state = model.decoder.layer_norm(queries.float())
                predicted = (box_head(state) + boxes.logit(1e-5)).sigmoid()
                predictions.append(Prediction(_logits(class_head, state, text), predicted))
                boxes = (box_head(queries.float()) + reference.logit(1e-3)).sigmoid()
        return predictions

    def _proposals(self, scene: Scene, text: Text) -> Prediction:
        """Language-guided query selection (section 3.3)."""
        model, centres = self.detector.model, scene.centres
        sizes = [
            centres.new_full((rows * columns, 2), _ANCHOR_SIDE * 2**level)
            for level, (rows, columns) in enumerate(scene.shapes)
        ]
        anchors = torch.cat([centres, torch.cat(sizes)], 1)
        inside = ((anchors > _MARGIN) & (anchors < 1 - _MARGIN)).all(1, keepdim=True)
        with torch.autocast(centres.device.type, enabled=False):
            state = model.enc_output_norm(model.enc_output(scene.features.float() * inside))
            logits = _logits(model.encoder_output_class_embed, state, text)
            best = torch.topk(logits.amax(2), min(self.config.num_queries, len(anchors)))[1]
            chosen = torch.arange(len(best), device=best.device)[:, None], best
            start = anchors.logit().where(inside, torch.inf)[best]
            boxes = (model.encoder_output_bbox_embed(state[chosen]) + start).sigmoid()
        return Prediction(logits[chosen], boxes)


def _logits(head: Any, state: Tensor, text: Text) -> Tensor:
    logits = state @ text.features.float().mT / state.shape[-1] ** 0.5 + head.bias
    return logits.masked_fill(~text.real[:, None], -torch.inf)
