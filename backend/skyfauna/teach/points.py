"""Estimating the size of animals labelled with points, from the general spotter's boxes."""

from collections.abc import Sequence

import numpy as np

from skyfauna.detect.general import General
from skyfauna.detect.sample import SIZES_PX
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.tiles import zoom_for
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.hub import MODELS
from skyfauna.imagery.pixels import Image, Window

_MOST_IMAGES = 8  # images sampled. A guess
_POINTS_PER_IMAGE = 8  # points sampled in each. A guess
_WINDOW_PX = 160  # model pixels per side of the window around a point. A guess
_MIN_SCORE = 0.2  # the raw score that at least one point's box must reach. A guess
_MAX_OFFSET = 0.45  # from a point to its box's centre, as a share of the longer side. A guess


def size_at(marked: Sequence[tuple[Image, Array]], device: str) -> float | None:
    """The score-weighted median box size at the points, in pixels, or None if none is detected.

    `marked` pairs each image with its points, as (point, xy).
    """
    from skyfauna.detect.spotter_inference import SpotterInference

    inference = SpotterInference.load(MODELS / General.kind / SPOTTER_WEIGHTS, 1, device)
    sides, scores = [], []
    for image, points in marked[:: -(-len(marked) // _MOST_IMAGES)]:
        with image.opened() as read:
            for point in points[:: -(-len(points) // _POINTS_PER_IMAGE)]:
                best = [(0.0, 1.0)]
                for zoom in (zoom_for(size, General) for size in SIZES_PX):
                    reach = _WINDOW_PX / 2 / zoom
                    window = Window.covering(point - reach, point + reach, image.whole.size)
                    width, height = (max(round(side * zoom), 1) for side in window.size)
                    pixels = read(window, (width, height))
                    found = inference.spot(pixels.rgb, mirrored=False)
                    boxes = pixels.to_source(found.xyxy)
                    lengths = longer_sides(boxes)
                    on = np.linalg.norm(centres(boxes) - point, axis=1) < _MAX_OFFSET * lengths
                    best += zip(found.scores[on], lengths[on], strict=True)
                scores.append(max(best)[0])
                sides.append(max(best)[1])
    if max(scores) < _MIN_SCORE:
        return None
    return float(np.quantile(sides, 0.5, weights=scores, method="inverted_cdf"))
