"""Convert MM-Grounding-DINO's weights from mmdet's names and layouts to transformers'."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import save_file
from torch import Tensor

from skyfauna.errors import UserError
from skyfauna.events import some
from skyfauna.grounding.checkpoint import read_tensors
from skyfauna.grounding.weights import DENOISING, authors_config, new_network, save_network

# No tensor's shape shows these two.
_POINTS = 4  # sampling points per head and level, as in MM-Grounding-DINO's configuration
_BERT_HEAD = 64  # channels per attention head, as in bert-base-uncased
_BERT = "language_model.language_backbone.body.model."
_LABELS = "dn_query_generator.label_embedding.weight"
_DERIVED = ("relative_position_index", "embeddings.position_ids")
_SWIN = "model.backbone.conv_encoder.model."
_FEED_FORWARD = {"ffn.layers.0.0": "fc1", "ffn.layers.1": "fc2"}

# Each key matches an mmdet prefix. Its value is transformers' prefix, and the renames within that
# part. A * stands for query, key and value, which mmdet keeps in one tensor.
_PARTS: dict[str, tuple[str, dict[str, str]]] = {
    r"backbone\.patch_embed\.": (
        _SWIN + "swin.embeddings.",
        {"projection": "patch_embeddings.projection"},
    ),
    r"backbone\.stages\.(\d+\.\w+\.(?:\d+\.)?)": (
        _SWIN + r"swin.encoder.layers.\1",
        {
            "norm1": "layernorm_before",
            "norm2": "layernorm_after",
            "attn.w_msa.qkv": "attention.*_proj",
            "attn.w_msa.proj": "attention.o_proj",
            "attn.w_msa.relative": "attention.relative_position_bias.relative",
            **{mmdet_name: f"mlp.{hf_name}" for mmdet_name, hf_name in _FEED_FORWARD.items()},
        },
    ),
    r"backbone\.(?=norm)": (
        _SWIN + "hidden_states_norms.",
        {f"norm{n}": f"stage{n + 1}" for n in range(4)},
    ),
    r"neck\.convs\.(\d)\.": (r"model.input_proj_vision.\1.", {"conv": "0", "gn": "1"}),
    re.escape(_BERT): ("model.text_backbone.", {}),
    r"encoder\.layers\.(\d+)\.": (
        r"model.encoder.layers.\1.deformable_layer.",
        {"norms.0": "self_attn_layer_norm", "norms.1": "final_layer_norm", **_FEED_FORWARD},
    ),
    r"encoder\.text_layers\.(\d+)\.": (
        r"model.encoder.layers.\1.text_enhancer_layer.",
        {
            "self_attn.attn.in_proj_": "self_attn.*.",
            "self_attn.attn": "self_attn",
            "norms.0": "layer_norm_before",
            "norms.1": "layer_norm_after",
            **_FEED_FORWARD,
        },
    ),
    r"encoder\.fusion_layers\.(\d+)\.": (
        r"model.encoder.layers.\1.fusion_layer.",
        {
            mmdet_name.format(letter): hf_name.format(word)
            for letter, word in (("v", "vision"), ("l", "text"))
            for mmdet_name, hf_name in (
                ("gamma_{}", "{}_param"),
                *((same, same) for same in ("layer_norm_{}", "attn.{}_proj")),
                *((same, same) for same in ("attn.values_{}_proj", "attn.out_{}_proj")),
            )
        },
    ),
    r"decoder\.layers\.(\d+)\.": (
        r"model.decoder.layers.\1.",
        {
            "self_attn.attn.in_proj_": "self_attn.*.",
            "self_attn.attn": "self_attn",
            "cross_attn_text.attn.in_proj_": "encoder_attn_text.*.",
            "cross_attn_text.attn": "encoder_attn_text",
            "cross_attn": "encoder_attn",
            "norms.0": "self_attn_layer_norm",
            "norms.1": "encoder_attn_text_layer_norm",
            "norms.2": "encoder_attn_layer_norm",
            "norms.3": "final_layer_norm",
            **_FEED_FORWARD,
        },
    ),
    r"decoder\.": (
        "model.decoder.",
        {"ref_point_head": "reference_points_head", "norm": "layer_norm"},
    ),
    r"bbox_head\.cls_branches\.(\d+)\.": (r"class_embed.\1.", {}),
    r"bbox_head\.reg_branches\.(\d+)\.": (r"bbox_embed.\1.layers.", {"2": "1", "4": "2"}),
    "": (
        "model.",
        {
            "query_embedding": "query_position_embeddings",
            "memory_trans_fc": "enc_output",
            "memory_trans_norm": "enc_output_norm",
            "text_feat_map": "text_projection",
        },
    ),
}


def import_checkpoint(path: Path, tokenizer_folder: Path, folder: Path) -> Any:
    """Write the weights into `folder`, and return their configuration."""
    tensors = read_tensors(path)
    try:
        config = _config_of(tensors)
    except (KeyError, ValueError, IndexError) as error:
        raise UserError(
            f"{path} is not an mmdet MM-Grounding-DINO checkpoint with a Swin backbone: "
            f"{error} is missing or misshapen."
        ) from error
    network = new_network(config, tokenizer_folder)
    if config.text_config.vocab_size != len(network.tokenizer):
        raise UserError(f"{path} does not use the vocabulary of bert-base-uncased.")
    unfilled = dict(network.detector.named_parameters())
    del unfilled[_SWIN + "swin.layernorm.weight"], unfilled[_SWIN + "swin.layernorm.bias"]  # unused
    # transformers lists each decoder head under two names.
    unfilled = {
        re.sub(r"model\.decoder\.(?=\w+_embed)", "", name): v for name, v in unfilled.items()
    }
    for mmdet_name, tensor in tensors.items():
        if mmdet_name == _LABELS or mmdet_name.endswith(_DERIVED):
            continue
        for hf_name, value in _converted(mmdet_name, tensor, config):
            if hf_name not in unfilled or unfilled[hf_name].shape != value.shape:
                raise UserError(
                    f"{path} holds {mmdet_name} {tuple(tensor.shape)}, which has no place in "
                    "MM-Grounding-DINO. It was not imported."
                )
            unfilled.pop(hf_name).data.copy_(value)
    if unfilled:
        raise UserError(f"{path} has no weights for {some(list(unfilled))}. It was not imported.")
    save_network(network, folder)
    if _LABELS in tensors:
        save_file({"labels": tensors[_LABELS].contiguous()}, folder / DENOISING)
    return config


def _config_of(tensors: Mapping[str, Tensor]) -> Any:
    """The configuration, with layer counts and widths read from the tensors' names and shapes."""

    def count(prefix: str) -> int:
        pattern = re.compile(re.escape(prefix) + r"\.(\d+)\.")
        return len({match[1] for name in tensors if (match := pattern.match(name))})

    def rows(name: str) -> int:
        return len(tensors[f"{name}.weight"])

    queries, width = tensors["query_embedding.weight"].shape
    stages, levels = range(count("backbone.stages")), len(tensors["level_embed"])
    tables = [
        tensors[f"backbone.stages.{n}.blocks.0.attn.w_msa.relative_position_bias_table"]
        for n in stages
    ]
    swin = transformers.SwinConfig(
        embed_dim=rows("backbone.patch_embed.norm"),
        depths=[count(f"backbone.stages.{n}.blocks") for n in stages],
        num_heads=[table.shape[1] for table in tables],
        window_size=(math.isqrt(len(tables[0])) + 1) // 2,
        drop_path_rate=0.2,
        out_indices=[n + 1 for n in stages if f"backbone.norm{n}.weight" in tensors],
    )
    words, hidden = tensors[_BERT + "embeddings.word_embeddings.weight"].shape
    bert = transformers.BertConfig(
        vocab_size=words,
        hidden_size=hidden,
        num_hidden_layers=count(_BERT + "encoder.layer"),
        num_attention_heads=max(hidden // _BERT_HEAD, 1),
        intermediate_size=rows(_BERT + "encoder.layer.0.intermediate.dense"),
        max_position_embeddings=rows(_BERT + "embeddings.position_embeddings"),
    )
    sizes: dict[str, int] = {}
    for part, attention in (("encoder", "self_attn"), ("decoder", "cross_attn")):
        points = rows(f"{part}.layers.0.{attention}.attention_weights")
        sizes |= {
            f"{part}_layers": count(f"{part}.layers"),
            f"{part}_ffn_dim": rows(f"{part}.layers.0.ffn.layers.0.0"),
            f"{part}_attention_heads": points // (levels * _POINTS),
        }
    return authors_config(
        backbone_config=swin,
        text_config=bert,
        num_queries=queries,
        d_model=width,
        num_feature_levels=levels,
        **sizes,
    )


def _converted(name: str, tensor: Tensor, config: Any) -> Iterator[tuple[str, Tensor]]:
    """One mmdet tensor as transformers' name and value, or three for a fused projection."""
    if extra := re.match(r"neck\.extra_convs\.(\d)", name):
        level = int(extra[1]) + len(config.backbone_config.out_indices)
        name = name.replace(extra[0], f"neck.convs.{level}")
    match, (part, renames) = next((m, v) for k, v in _PARTS.items() if (m := re.match(k, name)))
    rest = name[match.end() :]
    mmdet_name = next((start for start in renames if rest.startswith(start)), "")
    name = match.expand(part) + renames.get(mmdet_name, "") + rest.removeprefix(mmdet_name)
    # In mmdet, the head that follows the last decoder layer's head belongs to the encoder.
    name = re.sub(rf"^(\w+_embed)\.{config.decoder_layers}\b", r"model.encoder_output_\1", name)
    if ".downsample." in name and tensor.ndim and tensor.shape[-1] % 4 == 0:
        # Patch merging: mmdet orders a 2 x 2 block by channel, row and column. transformers
        # orders it by column, row and channel.
        tensor = tensor.unflatten(-1, (-1, 2, 2)).transpose(-1, -3).flatten(-3)
    if "*" in name and tensor.ndim:
        thirds = "qkv" if "*_proj" in name else ("query", "key", "value")
        for third, value in zip(thirds, tensor.tensor_split(3), strict=True):
            yield name.replace("*", third), value
    else:
        yield name, tensor.squeeze() if "class_embed" in name else tensor
