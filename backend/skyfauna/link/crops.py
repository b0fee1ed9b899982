"""An open_clip embedding of each sighting's picture, the same whichever way the animal faces."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import fetch, runtime
from skyfauna.imagery.pixels import Image, Reader, Window

_CROP_PX = 128
_MARGIN = 1.15
_BATCH = 16


def level_crop(image: Image, read: Reader, box: Array) -> Array:
    """The box's surroundings, turned so that the animal's long axis is level."""
    middle, side = (box[:2] + box[2:]) / 2, max(_MARGIN * (box[2:] - box[:2]).max(), 4)
    size = np.array([image.width, image.height])
    start = np.floor(middle - side).clip(0, size - 1).astype(int)
    end = np.ceil(middle + side).clip(start + 1, size).astype(int)
    shape = np.maximum(np.rint((end - start) * _CROP_PX / side), 1).astype(int)
    pixels = read(Window(*start.tolist(), *end.tolist()), (int(shape[0]), int(shape[1])))
    centre = (middle - start) * pixels.zoom
    # The body is whatever differs from the ground around the box. Its second moments give the axis.
    patch = cv2.getRectSubPix(pixels.rgb, (_CROP_PX, _CROP_PX), centre.tolist()).astype(np.float32)
    radius = np.hypot(*(np.indices(patch.shape[:2]) - _CROP_PX / 2)) / (_CROP_PX / 2)
    body = np.linalg.norm(patch - np.median(patch[radius > 1], 0), axis=2) ** 2 * (radius < 0.9)
    moments = cv2.moments(body.astype(np.float32))
    angle = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    turn = cv2.getRotationMatrix2D(centre.tolist(), angle, 1)
    turn[:, 2] += _CROP_PX / 2 - centre
    return cv2.warpAffine(pixels.rgb, turn, (_CROP_PX, _CROP_PX), borderMode=cv2.BORDER_REPLICATE)


class Embedder:
    def __init__(self, device: str, reporter: Reporter) -> None:
        self._device, self._reporter = device, reporter

    @cached_property
    def _tower(self) -> Any:
        folder = fetch("siglip", self._reporter)
        import open_clip

        model = open_clip.create_model(f"local-dir:{folder}", force_image_size=_CROP_PX)
        return model.visual.eval().to(*runtime(self._device))

    def __call__(self, crops: Sequence[Array]) -> Array:
        """A unit vector a crop: the mean of its two level headings."""
        tower = self._tower
        import torch

        parts = []
        for batch in torch.from_numpy(np.stack(crops)).split(_BATCH):
            values = (batch.permute(0, 3, 1, 2) / 127.5 - 1).to(next(tower.parameters()))
            with torch.inference_mode():
                both = tower(torch.cat([values, values.flip(2, 3)])).float()
            parts.append(torch.nn.functional.normalize(both.unflatten(0, (2, -1)).sum(0)).cpu())
        return torch.cat(parts).numpy()
