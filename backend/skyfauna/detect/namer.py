"""Which of several typed species each animal is: OWL-ViT on a contact sheet of their crops."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from skyfauna.detect.calibration import odd_sizes
from skyfauna.detect.encoder import crops_at
from skyfauna.detect.interface import Boxes
from skyfauna.detect.owlvit import OwlVit
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.imagery.pixels import Pixels
from skyfauna.species import Species

_ACROSS = 4  # crops along a sheet's side, which shows each animal near OWL-ViT's best size
_WORTH_NAMING = 0.05  # a score. Weaker boxes are named by their size alone
# What an odd size takes from the text's logit: little while it is plausible, then much. Guesses.
_SIZE_COST = (0, 0.5, 5), (0, 0.75, 45)


class Namer:
    def __init__(self, species: Sequence[Species], device: str, reporter: Reporter) -> None:
        self._species, self.text_model = species, OwlVit(species, device, reporter)

    def __call__(self, boxes: Boxes, tile: Pixels) -> Array:
        """Each box's place among the species."""
        logits = np.zeros((len(boxes), len(self._species)))
        rows = np.flatnonzero(boxes.scores >= _WORTH_NAMING)
        for sheet in np.split(rows, range(_ACROSS**2, len(rows), _ACROSS**2)) if len(rows) else ():
            logits[sheet] = self._read(tile.rgb, boxes.xyxy[sheet])
        if tile.gsd_m and all(one.has_own_length for one in self._species):
            odd = odd_sizes(longer_sides(boxes.xyxy) * tile.gsd_m, self._species)
            logits -= np.interp(odd, *_SIZE_COST)
        return logits.argmax(1)

    def _read(self, rgb: Array, boxes: Array) -> Array:
        cell_px = self.text_model.tile_px // _ACROSS
        crops = crops_at(rgb, boxes, cell_px)
        cells = np.resize(crops, (_ACROSS, _ACROSS, *crops.shape[1:]))  # repeats fill the sheet
        (seen,) = self.text_model.network.run([np.vstack([np.hstack(row) for row in cells])])
        places = centres(seen.xyxy) / cell_px
        column, row = places.astype(int).clip(0, _ACROSS - 1).T
        crop = (row * _ACROSS + column) % len(boxes)
        # Of the boxes near a crop's middle, those that look most like a body speak for it.
        doubt = ((places - np.column_stack([column, row]) - 0.5) ** 2).sum(1) / 0.15**2
        mine = np.where(crop == np.arange(len(boxes))[:, None], seen.body.max(1) - doubt, -1e9)
        return softmax(mine, 1) @ seen.name
