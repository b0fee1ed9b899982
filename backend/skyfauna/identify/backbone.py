"""An open_clip model as UniReID needs it: layer by layer, and text token by token."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.hub import check_inert, fetch

NAMED = "clip", "siglip"
_FILES = "open_clip_config.json", "open_clip_model.safetensors"


class Backbone(nn.Module):
    """OpenAI's CLIP has a class token. SigLIP has none, and pools by attention."""

    def __init__(self, name: str, side_px: int, reporter: Reporter) -> None:
        super().__init__()
        folder = fetch(name, reporter) if name in NAMED else Path(name)
        if not all((folder / file).is_file() for file in _FILES):
            raise UserError(
                f"The backbone {name} is not {' or '.join(NAMED)}, or a folder with "
                f"{' and '.join(_FILES)}."
            )
        check_inert(folder)
        try:
            self.clip = open_clip.create_model(f"local-dir:{folder}", force_image_size=side_px)
            self._tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
            visual = self.clip.requires_grad_(False).eval().visual
            self._timm: Any = [visual.trunk] if hasattr(visual, "trunk") else None
            self._blocks = list(visual.trunk.blocks if self._timm else visual.transformer.resblocks)
        except (OSError, ValueError, RuntimeError, AttributeError, SafetensorError) as error:
            raise UserError(f"{folder} is not an open_clip vision transformer: {error}") from error
        self.depth, self.side_px = len(self._blocks), side_px
        self.width: int = self._last_norm.weight.shape[0]
        self.leading = visual.trunk.num_prefix_tokens if self._timm else 1
        """Tokens before the patches."""
        for statistic in ("mean", "std"):
            values = 255 * torch.tensor(visual.preprocess_cfg[statistic])[:, None, None]
            self.register_buffer(statistic, values, persistent=False)

    @property
    def _last_norm(self) -> Any:
        return self._timm[0].norm if self._timm else self.clip.visual.ln_post

    def norms(self, first: int) -> list[nn.Module]:
        """The normalisation layers from a layer on."""
        parts = [self.clip.visual] if first == 0 else [*self._blocks[first:], self._last_norm]
        return [one for part in parts for one in part.modules() if isinstance(one, nn.LayerNorm)]

    def values(self, rgb: Tensor) -> Tensor:
        """From (picture, row, column, 3) of uint8."""
        mean, spread = self.get_buffer("mean"), self.get_buffer("std")
        return (rgb.permute(0, 3, 1, 2).to(mean) - mean) / spread

    def tokens(self, rgb: Tensor, layers: int) -> Tensor:
        """The input of the layer that follows the first few."""
        if self._timm:
            trunk = self._timm[0]
            tokens = trunk.norm_pre(trunk._pos_embed(trunk.patch_embed(self.values(rgb))))
        else:
            tokens = self.clip.visual._embeds(self.values(rgb))
        for block in self._blocks[:layers]:
            tokens = block(tokens)
        return tokens

    def finish(self, tokens: Tensor, prompts: Tensor) -> Tensor:
        """The last layers, one for each row of prompts, whose own outputs are dropped (eq. 2)."""
        count = tokens.shape[1]
        for block, own in zip(self._blocks[self.depth - len(prompts) :], prompts, strict=True):
            # Attention takes no account of order, so the prompts may as well come last.
            tokens = block(torch.cat([tokens, own.expand(len(tokens), -1, -1)], 1))[:, :count]
        return self._last_norm(tokens)

    def pooled(self, tokens: Tensor) -> Tensor:
        return self._timm[0].pool(tokens) if self._timm else tokens[:, 0]

    @torch.no_grad()
    def read(self, phrases: Sequence[str]) -> list[Tensor]:
        """Each phrase's features, (token, channel), without the padding."""
        ids = self._tokenizer(list(phrases)).to(self.get_buffer("mean").device)
        (features,) = self.clip.forward_intermediates(
            text=ids, text_indices=1, normalize_intermediates=True, intermediates_only=True
        )["text_intermediates"]
        padding = self._tokenizer([""])[0, -1]
        return [one[row != padding] for one, row in zip(features, ids, strict=True)]
