"""UniReID's pretrained image and text encoders, with access to their layers and tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import open_clip
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.hub import check_inert, fetch, load_pretrained

NAMED = "clip", "siglip", "dinov2"
_FILES = "open_clip_config.json", "open_clip_model.safetensors"


@dataclass(frozen=True)
class _Tower:
    """The parts of a vision transformer, which each library names in its own way."""

    embed: Callable[[Tensor], Tensor]
    blocks: Sequence[nn.Module]
    last_norm: nn.LayerNorm
    leading: int = 1
    pool: Callable[[Tensor], Tensor] = lambda tokens: tokens[:, 0]


def _tower(visual: Any) -> _Tower:
    if hasattr(visual, "embeddings"):  # transformers
        return _Tower(visual.embeddings, [*visual.encoder.layer], visual.layernorm)
    if hasattr(visual, "trunk"):  # timm
        trunk = visual.trunk
        return _Tower(
            lambda values: trunk.norm_pre(trunk._pos_embed(trunk.patch_embed(values))),
            [*trunk.blocks],
            trunk.norm,
            trunk.num_prefix_tokens,
            trunk.pool,
        )
    return _Tower(visual._embeds, [*visual.transformer.resblocks], visual.ln_post)


class Backbone(nn.Module):
    """An open_clip model. DINOv2 has no text encoder, so it is paired with CLIP's."""

    def __init__(self, name: str, side_px: int, reporter: Reporter) -> None:
        super().__init__()
        reader = "clip" if name == "dinov2" else name
        folder = fetch(reader, reporter) if name in NAMED else Path(name)
        if not all((folder / file).is_file() for file in _FILES):
            raise UserError(
                f"The backbone {name} is not {', '.join(NAMED)}, or a folder with "
                f"{' and '.join(_FILES)}."
            )
        check_inert(folder)
        try:
            self.clip = open_clip.create_model(f"local-dir:{folder}", force_image_size=side_px)
            self._tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
            statistics = self.clip.visual.preprocess_cfg
            if name == "dinov2":
                from transformers import Dinov2Model

                self.clip.visual = load_pretrained(fetch(name, reporter), Dinov2Model)
                statistics = {"mean": open_clip.constants.IMAGENET_MEAN}
                statistics["std"] = open_clip.constants.IMAGENET_STD
            self._tower = _tower(self.clip.requires_grad_(False).eval().visual)
        except (OSError, ValueError, RuntimeError, AttributeError, SafetensorError) as error:
            raise UserError(f"{folder} is not an open_clip vision transformer: {error}") from error
        self.depth, self.side_px = len(self._tower.blocks), side_px
        self.width: int = self._tower.last_norm.weight.shape[0]
        self.leading = self._tower.leading
        """How many class and register tokens come before the patches."""
        for statistic in ("mean", "std"):
            values = 255 * torch.tensor(statistics[statistic])[:, None, None]
            self.register_buffer(statistic, values, persistent=False)

    def norms(self, first: int) -> list[nn.Module]:
        """The normalisation layers from a layer on."""
        tower = self._tower
        parts = [self.clip.visual] if first == 0 else [*tower.blocks[first:], tower.last_norm]
        return [one for part in parts for one in part.modules() if isinstance(one, nn.LayerNorm)]

    def values(self, rgb: Tensor) -> Tensor:
        """Normalised network input, from uint8 of shape (picture, row, column, 3)."""
        mean, spread = self.get_buffer("mean"), self.get_buffer("std")
        return (rgb.permute(0, 3, 1, 2).to(mean) - mean) / spread

    def tokens(self, rgb: Tensor, layers: int) -> Tensor:
        """The tokens after the first `layers` layers."""
        tokens = self._tower.embed(self.values(rgb))
        for block in self._tower.blocks[:layers]:
            tokens = block(tokens)
        return tokens

    def finish(self, tokens: Tensor, prompts: Tensor) -> Tensor:
        """Run the last layers, one per row of prompts. Prompts' outputs are dropped (eq. 2)."""
        count, blocks = tokens.shape[1], self._tower.blocks[self.depth - len(prompts) :]
        for block, own in zip(blocks, prompts, strict=True):
            # Attention takes no account of order, so the prompts may as well come last.
            tokens = block(torch.cat([tokens, own.expand(len(tokens), -1, -1)], 1))[:, :count]
        return self._tower.last_norm(tokens)

    def pooled(self, tokens: Tensor) -> Tensor:
        return self._tower.pool(tokens)

    @torch.no_grad()
    def read(self, phrases: Sequence[str]) -> list[Tensor]:
        """Each phrase's features, (token, channel), without the padding."""
        ids = self._tokenizer(list(phrases)).to(self.get_buffer("mean").device)
        (features,) = self.clip.forward_intermediates(
            text=ids, text_indices=1, normalize_intermediates=True, intermediates_only=True
        )["text_intermediates"]
        padding = self._tokenizer([""])[0, -1]
        return [one[row != padding] for one, row in zip(features, ids, strict=True)]
