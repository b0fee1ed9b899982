"""Decoding MM-Grounding-DINO's queries into one box per animal, as OpenWildlife's authors do."""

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

_SAME_BOX_IOU = 0.5  # IoU for non-maximum suppression, as in the authors' evaluation
_FAINTEST = 0.01  # the lowest raw score that becomes a box. A guess
# Each animal takes up two or three queries, so a tile is full well before all queries are animals.
_FULL_SHARE = 0.4  # share of the queries that must be confident boxes for a full tile. A guess
_FULL_SCORE = 0.3  # raw score of a confident box: the authors' threshold
_PART = 0.6  # the side of each part of a full tile, as a share of the tile's. A guess
_PART_OVERLAP = 0.3  # tile overlap of those parts, as a share of their side. A guess
_MOST_SPLITS = 2  # times that a tile may be split recursively. A guess


class Grounder:
    """Runs the network on tiles. The captions are encoded once and reused."""

    def __init__(
        self, network: Network, captions: Sequence[Caption], dtype: torch.dtype, padded_px: int = 0
    ) -> None:
        """Smaller tiles are padded to `padded_px`, for a network trained at only that size."""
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
        """One tile's boxes. A full tile is run again in four parts, at the same scale."""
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
