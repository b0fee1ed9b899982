"""Running OWL-ViT: the prompts are encoded once, and the tiles in batches."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers
from safetensors.numpy import load_file
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from skyfauna.detect.calibration import Logits
from skyfauna.detect.capacity import on_one_thread
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.owlvit_graph import OwlVitGraph
from skyfauna.errors import UserError
from skyfauna.geometry import Array
from skyfauna.hub import load_pretrained, runtime

# A prompt ensemble: the embeddings of these prompts are averaged for each species.
TEMPLATES = ("{}", "a photo of a {}", "an aerial photo of a {}", "a photo of a small {}")
# Negative prompts: things that are mistaken for animals from above.
BACKGROUND = (
    *("rock", "stone", "boulder", "pebble", "sand", "ground", "hole", "shadow"),
    *("ice", "ice floe", "iceberg", "snow", "water", "wave", "foam", "seaweed"),
    *("grass", "tree", "bush", "leaf", "log", "driftwood"),
    *("car", "boat", "roof", "building", "road", "bench", "person"),
)
_NAME_HANDICAP = 1.5  # logits: roughly what the templates add over a bare word. An estimate
_TOKENS = 16  # the longest prompt that OWL-ViT's text encoder takes
_MB_PER_TOKEN = 0.12  # working memory per image token. An estimate


class Network:
    @on_one_thread()
    @torch.no_grad()
    def __init__(self, folder: Path, detector: OwlVit, ranges: Path | None = None) -> None:
        """With `ranges`, from benchmarks/calibrate_int8.py, it runs in 8 bits on a CPU."""
        kind = getattr(transformers, detector.architecture)
        self._model, self._tokenizer = load_pretrained(folder, kind, transformers.CLIPTokenizer)
        self._clip = getattr(self._model, detector.kind)
        self._tile_px, species = detector.tile_px, detector.species
        self._device, self._dtype = runtime(detector.device)

        names = [self._encode(self._prompts(one.label)) for one in species]
        likes = sorted({word for one in species for word in one.looks_like})
        # A word that the user asked for must not also be a negative prompt.
        asked = {one.label.lower().removesuffix("s") for one in species}
        background = [word for word in BACKGROUND if word not in asked]
        queries = torch.cat(
            [torch.stack([n.mean(0) for n in names]), self._encode(likes + background)]
        )
        self._queries = queries.to(self._device)
        self._sections = [len(species), len(likes), len(background)]
        alike = torch.tensor([[word in one.looks_like for word in likes] for one in species])
        self._unlike = torch.where(alike.bool(), 0.0, -torch.inf)

        del self._clip.text_model
        self._model.to(self._device)
        self.tower = self._clip.vision_model
        self._last_norm = self.tower.post_layernorm
        tokens = self.tower.embeddings.num_positions
        if ranges and self._device.type == "cpu":
            self.tower = OwlVitGraph(self.tower, load_file(ranges))
            self._dtype = torch.float32
        else:
            self.tower.to(self._dtype)
        self.tile_mb = _MB_PER_TOKEN * tokens

    def _prompts(self, label: str) -> list[str]:
        """The prompts that fit the text encoder. None is ever truncated."""
        prompts = [template.format(label) for template in TEMPLATES]
        if fitting := [p for p in prompts if len(self._tokenizer(p)["input_ids"]) <= _TOKENS]:
            return fitting
        raise UserError(f"{label!r} is too long for this model, which reads about a dozen words.")

    def _encode(self, texts: list[str]) -> torch.Tensor:
        tokens = self._tokenizer(
            texts, padding="max_length", max_length=_TOKENS, return_tensors="pt"
        )
        text_model = self._clip.text_model
        pooled = text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return torch.nn.functional.normalize(self._clip.text_projection(pooled), dim=-1)

    @torch.inference_mode()
    def run(self, pictures: Sequence[Array]) -> list[Logits]:
        model, side = self._model, self._model.config.vision_config.image_size
        batch = torch.from_numpy(np.stack([self._square(picture, side) for picture in pictures]))
        mean, spread = torch.tensor([OPENAI_CLIP_MEAN, OPENAI_CLIP_STD], device=self._device)
        values = ((batch.to(self._device) / 255 - mean) / spread).permute(0, 3, 1, 2)
        hidden = self._last_norm(self.tower(values.to(self._dtype))[0]).float()
        features = model.layer_norm(hidden[:, 1:] * hidden[:, :1])
        middle, size = (model.box_predictor(features, features).cpu() * self._tile_px).split(2, -1)
        boxes = torch.cat([middle - size / 2, middle + size / 2], -1).double().numpy()
        logits = model.class_predictor(features, self._queries[None])[0].cpu()
        name, likes, background = logits.split(self._sections, -1)
        resemblances = [name[..., None] - _NAME_HANDICAP, likes[:, :, None] + self._unlike]
        body = torch.cat(resemblances, -1).logsumexp(-1)
        results, features = [], features.half().cpu()
        for tile, picture in enumerate(pictures):
            limit = picture.shape[1::-1]
            shown = (middle[tile].numpy() <= limit).all(1)
            parts = (
                part[tile].numpy()[shown]
                for part in (name, body, background.logsumexp(-1), features)
            )
            results.append(Logits(boxes[tile, shown].clip(0, limit * 2), *parts))
        return results

    def _square(self, picture: Array, side: int) -> Array:
        """Pad the picture below and to the right with its mean colour, and resize it to `side`."""
        below, right = (self._tile_px - length for length in picture.shape[:2])
        colour = cv2.mean(picture)
        square = cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_CONSTANT, value=colour)
        return cv2.resize(square, (side, side))
