"""Load and save the network, in a folder that stock transformers can also load."""

from pathlib import Path
from typing import Any

import torch
import transformers

from skyfauna.errors import UserError
from skyfauna.grounding.network import Network
from skyfauna.hub import load_pretrained

DENOISING = "denoising.safetensors"
"""The file for the denoising queries' label embeddings, which transformers' model lacks."""


def authors_config(**sizes: Any) -> Any:
    """A configuration with mmdet's values wherever transformers' defaults differ."""
    return transformers.MMGroundingDinoConfig(
        decoder_bbox_embed_share=False,
        decoder_cls_embed_share=False,
        auxiliary_loss=True,
        dropout=0.0,
        fusion_droppath=0.0,
        **sizes,
    )


def load_network(folder: Path) -> Network:
    detector, tokenizer = load_pretrained(
        folder, transformers.MMGroundingDinoForObjectDetection, transformers.BertTokenizer
    )
    config = detector.config
    standard = config.two_stage and config.embedding_init_target
    if not standard or config.activation_function != "relu":
        raise UserError(f"{folder} holds a variant of MM-Grounding-DINO that is not supported.")
    return Network(detector, tokenizer).eval()


def new_network(config: Any, tokenizer_folder: Path) -> Network:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.BertTokenizer.from_pretrained(tokenizer_folder, local_files_only=True)  # nosec B615
    return Network(transformers.MMGroundingDinoForObjectDetection(config), tokenizer).eval()


@torch.no_grad()
def save_network(network: Network, folder: Path) -> None:
    network.detector.save_pretrained(folder)
    # The stock processor would resize a tile to 800 pixels.
    pictures = transformers.GroundingDinoImageProcessor(do_resize=False)
    transformers.GroundingDinoProcessor(pictures, network.tokenizer).save_pretrained(folder)
