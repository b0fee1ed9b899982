"""The size of animals that were marked with points, from the general spotter's boxes on them."""

from collections.abc import Sequence

import numpy as np

from skyfauna.detect.general import General
from skyfauna.detect.sample import SIZES_PX
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.tiles import zoom_for
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.hub import MODELS
from skyfauna.imagery.pixels import Image, Window

_MOST_IMAGES, _POINTS_PER_IMAGE = 8, 8
_WINDOW_PX = 160  # as the network sees it
_SEEN = 0.2  # a raw score, which some marked animal must reach
_NEAR = 0.45  # of a box's longer side: how far from its middle a click may be


def size_at(marked: Sequence[tuple[Image, Array]], device: str) -> float | None:
    """In pixels, for images that each come with their (point, xy). None if no animal is seen."""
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
                    on = np.linalg.norm(centres(boxes) - point, axis=1) < _NEAR * lengths
                    best += zip(found.scores[on], lengths[on], strict=True)
                scores.append(max(best)[0])
                sides.append(max(best)[1])
    if max(scores) < _SEEN:
        return None
    return float(np.quantile(sides, 0.5, weights=scores, method="inverted_cdf"))
