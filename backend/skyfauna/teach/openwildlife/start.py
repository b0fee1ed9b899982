"""The network that training starts from, and freezing parts of it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import transformers
from safetensors.torch import load_file
from torch import nn

from skyfauna.detect.spotter import IMAGENET, starting_weights
from skyfauna.events import Reporter
from skyfauna.grounding.network import Network
from skyfauna.grounding.weights import DENOISING, authors_config, load_network, new_network
from skyfauna.hub import fetch
from skyfauna.teach.openwildlife.recipe import SMALL

_DENOISING_LABELS = 256  # label embeddings, as in mmdet's configuration of MM-Grounding-DINO
# ResNet-18's parameter names, from timm's to transformers'.
_FROM_TIMM = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"\.conv{n + 1}": f".layer.{n}.convolution" for n in range(2)},
    **{rf"\.bn{n + 1}": f".layer.{n}.normalization" for n in range(2)},
    **{rf"^layer{n + 1}": f"encoder.stages.{n}.layers" for n in range(4)},
}


def starting_network(start: str | Path, reporter: Reporter) -> tuple[Network, nn.Embedding]:
    """The network, from a model folder or pretrained backbones, and its denoising embeddings."""
    network = load_network(start) if isinstance(start, Path) else _from_backbones(start, reporter)
    labels = nn.Embedding(_DENOISING_LABELS, network.config.d_model)
    if isinstance(start, Path) and (start / DENOISING).exists():
        labels = nn.Embedding.from_pretrained(load_file(start / DENOISING)["labels"], freeze=False)  # nosec B615
    return network, labels


def _from_backbones(start: str, reporter: Reporter) -> Network:
    bert = fetch("bert", reporter)
    text = transformers.BertConfig.from_pretrained(bert)  # nosec B615
    if start == SMALL:
        resnet = transformers.ResNetConfig(
            hidden_sizes=[64, 128, 256], depths=[2, 2, 2], layer_type="basic", out_indices=[2, 3]
        )
        config = authors_config(
            backbone_config=resnet,
            text_config=text,
            d_model=128,
            num_queries=100,
            num_feature_levels=3,
            encoder_n_points=2,
            **{f"{part}_layers": 2 for part in ("encoder", "decoder")},
            **{f"{part}_ffn_dim": 384 for part in ("encoder", "decoder")},
            **{f"{part}_attention_heads": 4 for part in ("encoder", "decoder")},
        )
    else:
        swin = transformers.SwinConfig(out_indices=[2, 3, 4], drop_path_rate=0.2)
        config = authors_config(backbone_config=swin, text_config=text)
    network = new_network(config, bert)
    model = network.detector.model
    for name, value in model.named_parameters():
        # Xavier initialisation, as in mmdet. transformers' smaller weights slow a narrow network.
        pattern = r"(encoder|decoder|text_proj|enc_output|input_proj)(?!.*(offsets|_weights|embed))"
        if value.ndim > 1 and re.match(pattern, name):
            nn.init.xavier_uniform_(value)
    nn.init.normal_(model.query_position_embeddings.weight)
    model.text_backbone = transformers.BertModel.from_pretrained(bert, add_pooling_layer=False)  # nosec B615
    backbone = model.backbone.conv_encoder.model
    if start == SMALL:
        weights = load_file(starting_weights(IMAGENET, reporter))
        for timm_name, hf_name in _FROM_TIMM.items():
            weights = {re.sub(timm_name, hf_name, name): value for name, value in weights.items()}
        backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
    else:
        pretrained = transformers.SwinModel.from_pretrained(fetch("swin", reporter))  # nosec B615
        backbone.swin.load_state_dict(pretrained.state_dict())
    return network


def freeze(network: Network, parts: Collection[str]) -> list[nn.Module]:
    """Freeze the named parts. Returns their modules, which must stay in evaluation mode."""
    network.requires_grad_(True)
    frozen = [module for part in parts for module in _modules(network, part)]
    for module in frozen:
        module.requires_grad_(False)
    return frozen


def _modules(network: Network, part: str) -> Iterator[nn.Module]:
    model = network.detector.model
    backbone = model.backbone.conv_encoder.model
    if part == "stem" and hasattr(backbone, "swin"):
        yield from (backbone.swin.embeddings, backbone.swin.encoder.layers[0])
    elif part == "stem":
        yield from (backbone.embedder, backbone.encoder.stages[0])
    elif part == "text":
        yield model.text_backbone
    elif part == "backbone":
        yield backbone
    elif part == "encoder":
        yield from (model.encoder, model.input_proj_vision, model.text_projection)
