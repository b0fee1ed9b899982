"""UniReID (Jiao et al., 2023, section 3): one network for the individuals of any species."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.files import within_limit
from skyfauna.geometry import Array
from skyfauna.hub import runtime
from skyfauna.identify.backbone import Backbone

DESIGN, WEIGHTS = "unireid.json", "unireid.safetensors"
FORMAT_VERSION = 1
_PROMPTS = 20  # per layer, from the paper
_HEAD_WIDTH = 64  # channels per attention head, as in ViT
_BATCH = 16  # pictures embedded at once. A guess


@dataclass(frozen=True)
class Design:
    """The defaults are the paper's. The last two switch off its parts, as in its table 2."""

    backbone: str = "clip"
    side_px: int = 224
    layers: int | None = None
    """How many of the last layers take prompts and learn their norms. None is all."""
    prompts: str = "adaptive"
    """Or static, or none."""
    attention: bool = True


class PromptGenerator(nn.Module):
    """Section 3.3. Without a triplet, the learnable vectors are themselves static prompts."""

    def __init__(self, width: int, layers: int, kind: str) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.02 * torch.randn(layers, _PROMPTS * (kind != "none"), width))
        self._adaptive = kind == "adaptive"
        if self._adaptive:
            stages = (
                nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.GroupNorm(8, b), nn.GELU())
                for a, b in pairwise((3, 32, 64, 128, 256, width))
            )
            self.encoder, self.mixer = nn.Sequential(*stages), _transformer_layer(width)

    def forward(self, triplet: Tensor) -> Tensor:
        """Equation 1, for every layer at once."""
        if not self._adaptive:
            return self.vectors
        features = self.encoder(triplet).permute(0, 2, 3, 1).flatten(0, 2)
        both = torch.cat([self.vectors, features.expand(len(self.vectors), -1, -1)], 1)
        return self.mixer(both)[:, :_PROMPTS]


class GuidedAttention(nn.Module):
    """Sections 3.4 and 3.5."""

    def __init__(self, text_width: int, width: int) -> None:
        super().__init__()
        self.text = nn.Sequential(nn.Linear(text_width, width), _transformer_layer(width))
        self.guided, self.own = (
            nn.MultiheadAttention(width, max(width // _HEAD_WIDTH, 1), batch_first=True)
            for _ in range(2)
        )
        # The paper gives no initial values. These pass the patches on unchanged, so that training
        # starts from their mean, and not from a random projection of it.
        for attention in self.guided, self.own:
            nn.init.eye_(attention.in_proj_weight[2 * width :])
            nn.init.eye_(attention.out_proj.weight)

    def forward(self, patches: Tensor, phrases: Sequence[Tensor]) -> Tensor:
        """A feature for each (picture, phrase): equations 3 and 4, self-attention, max pooling."""
        queries = torch.cat([self.text(phrase[None]) for phrase in phrases], 1)
        seen = self.guided(queries.expand(len(patches), -1, -1), patches, patches)[0]
        parts = seen.split([len(phrase) for phrase in phrases], 1)
        return torch.stack([self.own(part, part, part)[0].amax(1) for part in parts], 1)


def _transformer_layer(width: int) -> nn.Module:
    heads = max(width // _HEAD_WIDTH, 1)
    return nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0, "gelu", batch_first=True)


class UniReid(nn.Module):
    def __init__(self, design: Design, backbone: Backbone) -> None:
        super().__init__()
        self.design, self.backbone = design, backbone
        layers = min(design.layers or backbone.depth, backbone.depth)
        self.frozen_layers = backbone.depth - layers
        for norm in backbone.norms(self.frozen_layers):
            norm.requires_grad_(True)
        self.generator = PromptGenerator(backbone.width, layers, design.prompts)
        if design.attention:
            self.attention = GuidedAttention(backbone.read(["a"])[0].shape[1], backbone.width)

    def pixels(self, pictures: Sequence[Array]) -> Tensor:
        size = self.design.side_px, self.design.side_px
        squares = [cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in pictures]
        return torch.from_numpy(np.stack(squares)).to(self.generator.vectors.device)

    def _fast(self) -> torch.autocast:
        """bf16 for training, where the processor has it. A stored model's features stay exact."""
        wanted = self.training and runtime("cpu")[1] == torch.bfloat16
        return torch.autocast("cpu", torch.bfloat16, wanted)

    def early(self, pictures: Sequence[Array]) -> Tensor:
        """The pictures' tokens after the frozen layers, which take no prompts."""
        with self._fast():
            return self.backbone.tokens(self.pixels(pictures), self.frozen_layers).float()

    def prompts(self, triplet: Sequence[Array]) -> Tensor:
        """Prompts from a support triplet: two pictures of one individual, and one of another."""
        return self.generator(self.backbone.values(self.pixels(triplet)))

    def forward(self, early: Tensor, prompts: Tensor, phrases: Sequence[Tensor]) -> Tensor:
        """(picture, phrase, channel). Without attention, the backbone's own pooled feature."""
        with self._fast():
            tokens = self.backbone.finish(early, prompts)
            if not self.design.attention:
                return self.backbone.pooled(tokens)[:, None].float()
            return self.attention(tokens[:, self.backbone.leading :], phrases).float()

    def learning(self) -> dict[str, nn.Parameter]:
        return {name: one for name, one in self.named_parameters() if one.requires_grad}

    def save(self, folder: Path) -> None:
        """Save the trained parameters and the backbone's name."""
        save_file({name: one.data.cpu() for name, one in self.learning().items()}, folder / WEIGHTS)
        design = {"format": FORMAT_VERSION, **asdict(self.design)}
        (folder / DESIGN).write_text(json.dumps(design, indent=2) + "\n", encoding="utf-8")


def load_unireid(folder: Path, reporter: Reporter) -> UniReid:
    try:
        values = json.loads(within_limit(folder / DESIGN, 1).read_bytes())
        if values.pop("format") > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer Skyfauna. Upgrade to use it.")
        design = Design(**values)
        network = UniReid(design, Backbone(design.backbone, design.side_px, reporter))
        weights = load_file(folder / WEIGHTS)
        for name, one in network.learning().items():
            one.data.copy_(weights[name])
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError, OSError) as error:
        raise UserError(f"The UniReID model in {folder} is damaged: {error}.") from error
    except SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS} is damaged: {error}.") from error
    return network.eval()


def joined(features: Tensor) -> Array:
    """The phrases' features side by side, as one unit vector per picture."""
    units = nn.functional.normalize(features.float(), dim=2)
    return (units.flatten(1) / units.shape[1] ** 0.5).cpu().numpy()


class Guided:
    """A trained network, set for one species by its clues and a triplet."""

    @torch.no_grad()
    def __init__(self, network: UniReid, clues: Sequence[str], triplet: Sequence[Array]) -> None:
        self._network = network
        self._guidance = network.prompts(triplet), network.backbone.read(clues)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Array]) -> Array:
        batches = (pictures[start : start + _BATCH] for start in range(0, len(pictures), _BATCH))
        network = self._network
        return np.vstack([joined(network(network.early(one), *self._guidance)) for one in batches])
