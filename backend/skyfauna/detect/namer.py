"""Choosing each box's species among those requested, by OWL-ViT on a contact sheet of crops."""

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

_CROPS_PER_SIDE = 4  # of a contact sheet. It shows each animal near OWL-ViT's best size
_MIN_SCORE = 0.05  # a box with a lower score gets its species from its size alone. A guess
_CENTRE_SPREAD = 0.15  # share of a crop's side over which an off-centre box loses weight. A guess
# Size penalties, and the logits subtracted at each: few for a plausible size, then many. Guesses.
_SIZE_COST = (0, 0.5, 5), (0, 0.75, 45)


class Namer:
    def __init__(self, species: Sequence[Species], device: str, reporter: Reporter) -> None:
        self._species, self.text_model = species, OwlVit(species, device, reporter)

    def __call__(self, boxes: Boxes, tile: Pixels) -> Array:
        """The index of each box's species."""
        logits = np.zeros((len(boxes), len(self._species)))
        rows = np.flatnonzero(boxes.scores >= _MIN_SCORE)
        for sheet in (
            np.split(rows, range(_CROPS_PER_SIDE**2, len(rows), _CROPS_PER_SIDE**2))
            if len(rows)
            else ()
        ):
            logits[sheet] = self._name_logits(tile.rgb, boxes.xyxy[sheet])
        if tile.gsd_m and all(one.has_own_length for one in self._species):
            odd = odd_sizes(longer_sides(boxes.xyxy) * tile.gsd_m, self._species)
            logits -= np.interp(odd, *_SIZE_COST)
        return logits.argmax(1)

    def _name_logits(self, rgb: Array, boxes: Array) -> Array:
        cell_px = self.text_model.tile_px // _CROPS_PER_SIDE
        crops = crops_at(rgb, boxes, cell_px)
        cells = np.resize(
            crops, (_CROPS_PER_SIDE, _CROPS_PER_SIDE, *crops.shape[1:])
        )  # repeats fill the sheet
        (seen,) = self.text_model.network.run([np.vstack([np.hstack(row) for row in cells])])
        places = centres(seen.xyxy) / cell_px
        column, row = places.astype(int).clip(0, _CROPS_PER_SIDE - 1).T
        crop = (row * _CROPS_PER_SIDE + column) % len(boxes)
        # Average each crop's boxes, favouring those near its centre that look most like a body.
        doubt = ((places - np.column_stack([column, row]) - 0.5) ** 2).sum(1) / _CENTRE_SPREAD**2
        mine = np.where(crop == np.arange(len(boxes))[:, None], seen.body.max(1) - doubt, -1e9)
        return softmax(mine, 1) @ seen.name
