"""From MM-Grounding-DINO's queries to one box an animal, as the paper's authors read them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert

from skyfauna.detect.interface import Boxes
from skyfauna.detect.seams import merge
from skyfauna.detect.suppression import suppress
from skyfauna.detect.tiles import Tiling
from skyfauna.errors import UserError
from skyfauna.geometry import Array
from skyfauna.grounding.captions import Caption
from skyfauna.grounding.network import Network

_SAME_BOX_IOU, _FAINTEST = 0.5, 0.01
# An animal draws two or three proposals, so queries run short well before each holds its own.
_FULL_SHARE, _FULL_SCORE = 0.4, 0.3
_PART, _PART_OVERLAP, _MOST_SPLITS = 0.6, 0.3, 2


class Grounder:
    """The captions are read once, for every tile."""

    def __init__(
        self, network: Network, captions: Sequence[Caption], dtype: torch.dtype, padded_px: int = 0
    ) -> None:
        """A smaller picture is padded to `padded_px`, for a network that knows only that size."""
        self._network, self._dtype, self._padded_px = network, dtype, padded_px
        self._species = np.concatenate([caption.species for caption in captions])
        with torch.inference_mode():
            self._texts = [network.read([caption.text]) for caption in captions]
        self._shares = [caption.tokens.T / caption.tokens.sum(1) for caption in captions]

    @torch.inference_mode()
    def queries(self, rgb: Array) -> list[tuple[Array, Array]]:
        """For each caption, each query's box, and the mean sigmoid over each name's tokens."""
        network, device, answers = self._network, self._network.detector.device, []
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            scene = network.see(torch.tensor(np.ascontiguousarray(rgb), device=device)[None])
            for text, shares in zip(self._texts, self._shares, strict=True):
                logits, boxes = (part[0].cpu().double() for part in network(scene, text)[-1])
                xyxy = box_convert(boxes, "cxcywh", "xyxy").numpy() * (rgb.shape[1::-1] * 2)
                answers.append((xyxy, logits.sigmoid().numpy() @ shares))
        if all(np.isfinite(part).all() for answer in answers for part in answer):
            return answers
        if self._dtype == torch.float32:
            raise UserError("The model gives no numbers for a tile. Its weights may be damaged.")
        self._dtype = torch.float32  # half precision overflowed
        return self.queries(rgb)

    def tile(self, rgb: Array, splits: int = 0, canvas: Sequence[int] = ()) -> Boxes:
        """A tile that fills the queries is looked at again in four parts, at the same scale."""
        height, width = rgb.shape[:2]
        canvas = canvas or (max(height, self._padded_px), max(width, self._padded_px))
        spare = 0, canvas[0] - height, 0, canvas[1] - width
        padded = cv2.copyMakeBorder(rgb, *spare, cv2.BORDER_CONSTANT, value=cv2.mean(rgb))
        parts, first, full = [], 0, False
        for xyxy, scores in self.queries(padded):
            labels = self._species[first + scores.argmax(1)]
            boxes = Boxes(xyxy.clip(0, (width, height) * 2), scores.max(1), labels)
            parts.append(boxes := _distinct(boxes[boxes.scores > _FAINTEST]))
            full |= bool((boxes.scores > _FULL_SCORE).sum() >= _FULL_SHARE * len(scores))
            first += scores.shape[1]
        if not full or splits == _MOST_SPLITS:
            return replace(_distinct(Boxes.joined(parts)), saturated=full)
        size = round(_PART * width), round(_PART * height)
        return self.tiled(rgb, size, _PART_OVERLAP, splits + 1, canvas)

    def tiled(
        self,
        rgb: Array,
        size: tuple[int, int],
        overlap: float,
        splits: int = 0,
        canvas: Sequence[int] = (),
    ) -> Boxes:
        found, whole = [], (rgb.shape[1], rgb.shape[0])
        for tile in Tiling(whole, size, overlap, max(size)):
            x0, y0, x1, y1 = tile.window
            boxes = self.tile(rgb[y0:y1, x0:x1], splits, canvas)
            found.append((tile, replace(boxes, xyxy=boxes.xyxy + np.tile((x0, y0), 2))))
        return merge(found, whole)


def _distinct(boxes: Boxes) -> Boxes:
    return boxes[suppress(boxes.xyxy, boxes.scores, _SAME_BOX_IOU)]
