"""The screen: a network of a sixteenth of the spotter's cost, which marks where animals may be.

The spotter then skips the rest of the ground. screen_trial.py decides how strict it is,
and training/screen.py trains it.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from skyfauna.detect.convolution_graph import ConvolutionGraph, Layer, as_squares, steps_for
from skyfauna.geometry import Array

CELL_PX = 16  # its stride, and the spotter's widest
LAYERS = (32, 4, 4), (32, 3, 1), (64, 3, 2), (64, 3, 1), (64, 3, 2), (64, 3, 1), (64, 3, 1)
"""Each convolution's channels, side and stride."""
_ODDS_STEP = 0.1  # the value of one step of its 8-bit output


class Screen:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        graph = ConvolutionGraph()
        first, *rest = (Layer.of(weights, f"{n}.0", f"{n}.1") for n in range(len(LAYERS)))
        values = graph.stem(first, steps_for(first), LAYERS[0][2], 0)
        for layer, (_, _, stride) in zip(rest, LAYERS[1:], strict=True):
            values = graph.convolution(values, layer, stride=stride)
        weight, bias = (weights[f"{len(LAYERS)}.{part}"] for part in ("weight", "bias"))
        self._session = graph.session([graph.head(values, weight, bias, np.array([_ODDS_STEP]))])

    def log_odds(self, rgb: Array) -> Array:
        """For each cell of a picture whose sides are whole cells."""
        return self._session(as_squares(rgb[None], LAYERS[0][2]))[0][0, ..., 0]

    def odds_at(self, rgb: Array, places: Array) -> Array:
        """The highest among the cell of each (x, y) and the eight around it."""
        near = cv2.dilate(self.log_odds(in_whole_cells(rgb)), None)
        x, y = (places // CELL_PX).clip(0, np.subtract(near.shape[::-1], 1)).astype(int).T
        return near[y, x]


def in_whole_cells(rgb: Array) -> Array:
    below, right = (-side % CELL_PX for side in rgb.shape[:2])
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)
