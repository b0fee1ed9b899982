"""Captioned training crops, read from the imagery on demand so that any amount fits in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import box_convert

from skyfauna.geometry import Array
from skyfauna.grounding.captions import Captioner
from skyfauna.teach.augment import Variety, crop_of
from skyfauna.teach.openwildlife.loss import Truth
from skyfauna.teach.patches import Example, marks_in, patch_tiles, read_patch, shares_of

# Captions leave out some species that are present, so that a name learns to find only its own
# animals. Both probabilities are guesses.
_NAMED_IF_PRESENT = 0.85  # that the caption names a species that is in the crop
_NAMED_IF_ABSENT = 0.5  # that it names one that is not


class Sample(NamedTuple):
    rgb: Array
    caption: str
    truth: Truth


class Crops:
    def __init__(
        self,
        examples: Sequence[Example],
        zooms: Sequence[float],
        tile_px: int,
        captioner: Captioner,
    ) -> None:
        self._captioner = captioner
        # The strengths of the augmentation are guesses.
        self._variety = Variety(tile_px, zoom=(0.8, 1.25), colour=0.7, any_angle=0.1)
        self._places, marks = [], []
        for example, zoom in zip(examples, zooms, strict=True):
            tiles = patch_tiles(example, zoom, tile_px)
            self._places += [(example, zoom, tile) for tile in tiles]
            marks.append(marks_in(tiles, example))
        sources = np.array([example.source for example, *_ in self._places])
        self._shares = shares_of(np.concatenate(marks), sources)
        self.tiles = sum(
            int(np.ceil(np.multiply(one.image.whole.size, zoom) / tile_px).prod())
            for one, zoom in zip(examples, zooms, strict=True)
        )
        """The number of tiles that cover the images, which is the length of one epoch."""

    def draw(self, seed: Sequence[int]) -> Sample:
        rng = np.random.default_rng(seed)
        example, zoom, tile = self._places[rng.choice(len(self._places), p=self._shares)]
        with example.image.opened() as read:
            crop = crop_of(read_patch(example, zoom, tile, read), self._variety, rng)
        order = rng.permutation(len(self._captioner.names))
        chance = np.where(np.isin(order, crop.labels), _NAMED_IF_PRESENT, _NAMED_IF_ABSENT)
        named = order[rng.random(len(order)) < chance].tolist() or order[:1].tolist()
        captions = self._captioner.split(named)
        caption = max(captions, key=lambda one: np.isin(crop.labels, one.species).sum())
        rows, labels = np.nonzero(crop.labels[:, None] == caption.species)
        boxes = torch.tensor(crop.boxes[rows] / len(crop.rgb), dtype=torch.float32)
        tokens = torch.tensor(caption.tokens[labels], dtype=torch.float32)
        truth = Truth(box_convert(boxes, "xyxy", "cxcywh"), torch.from_numpy(labels), tokens)
        return Sample(crop.rgb, caption.text, truth)
