"""A photo in memory: one copy, as it is stored, and no larger than is needed."""

import math
from itertools import pairwise

import numpy as np
import PIL.Image

from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Window
from skyfauna.imagery.stretch import Stretch

_BLACK = 12  # of 255: nothing in a photo taken through a lens cap is brighter
_SAMPLED_PX = 2000  # the side of the sample that sets a 16-bit photo's contrast. A guess
# The EXIF orientations whose upright picture runs against the stored one, across and down.
_MIRRORED_X, _MIRRORED_Y = (2, 3, 6, 7), (3, 4, 7, 8)


class Decoded:
    def __init__(
        self, picture: PIL.Image.Image, zoom: float, turn: int, thermal: bool, inverted: bool
    ) -> None:
        """A JPEG decodes at a half, a quarter or an eighth of its size, if `zoom` allows."""
        self._picture, self._turn, self._inverted = picture, turn, inverted
        full = picture.size
        drafted = picture.draft("RGB", (math.ceil(full[0] * zoom), math.ceil(full[1] * zoom)))
        picture.load()
        self._scale = drafted[1][2] / full[0] if drafted else 1
        self._upright = (full if drafted else picture.size)[:: -1 if turn > 4 else 1]
        self._stretch = None
        if picture.mode[0] in "IF":
            values = np.asarray(self._sample(picture))
            self._stretch = Stretch.of(values[np.isfinite(values)], thermal)

    @staticmethod
    def _sample(picture: PIL.Image.Image) -> PIL.Image.Image:
        width, height = (min(side, _SAMPLED_PX) for side in picture.size)
        return picture.resize((width, height), PIL.Image.Resampling.NEAREST)

    def is_black(self) -> bool:
        strips = np.unique(np.linspace(0, self._upright[1], 17).astype(int)).tolist()
        return all(
            self.part(Window(0, top, self._upright[0], bottom)).max() <= _BLACK
            for top, bottom in pairwise(strips)
        )

    def part(self, window: Window) -> Array:
        """RGB of a window of the upright photo, at the scale that it was decoded at."""
        spans, steps = [], []
        for axis, mirrored in enumerate((_MIRRORED_X, _MIRRORED_Y)):
            span = np.array(window[axis::2])
            steps.append(-1 if self._turn in mirrored else 1)
            span = span if steps[-1] > 0 else self._upright[axis] - span[::-1]
            start, end = np.floor(span * self._scale + 0.5).astype(int).tolist()
            start = min(start, math.ceil(self._upright[axis] * self._scale) - 1)
            spans.append((start, max(end, start + 1)))
        (x0, x1), (y0, y1) = spans[::-1] if self._turn > 4 else spans
        crop = self._picture.crop((x0, y0, x1, y1))
        if self._stretch:
            rgb = np.dstack([self._stretch(np.asarray(crop))] * 3)
        else:
            rgb = np.asarray(crop if crop.mode == "RGB" else crop.convert("RGB"))
        rgb = (rgb.swapaxes(0, 1) if self._turn > 4 else rgb)[:: steps[1], :: steps[0]]
        return np.ascontiguousarray(255 - rgb if self._inverted else rgb)
