"""The cache of a detector's boxes, by tile.

The key is the tile's own pixels with the model and species, so a moved file still hits, an edited
one misses, and no threshold is part of it.
Box features are far larger than boxes and only `teach` needs them, so they are dropped first.
"""

import hashlib

import numpy as np

from skyfauna import __version__
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.events import Reporter
from skyfauna.imagery.pixels import Pixels
from skyfauna.store import RESULTS, Store


def key_of(tile: Pixels, detector: Detector) -> bytes:
    gsd = tile.gsd_m and f"{tile.gsd_m:.4g}"
    shown = tile.rgb.shape, tile.window.size, tile.thermal, gsd, detector.screen_level
    digest = hashlib.sha256(repr((__version__, detector.cache_key, shown)).encode())
    digest.update(np.ascontiguousarray(tile.rgb).data)
    return digest.digest()


class ResultCache(Store):
    def __init__(self, limit_mb: float, reporter: Reporter, enabled: bool = True) -> None:
        super().__init__(RESULTS, limit_mb, reporter, enabled)

    def get(self, key: bytes, with_features: bool = False) -> Boxes | None:
        if (arrays := self.read(key, "boxes")) is None:
            return None
        if with_features and len(arrays["scores"]):
            if (stored := self.read(key, "features")) is None:
                return None
            values = stored["features"]
            arrays["features"] = np.zeros((len(stored["filled"]), values.shape[1]), values.dtype)
            arrays["features"][stored["filled"]] = values
        saturated = bool(arrays.pop("saturated"))
        return Boxes(**arrays, saturated=saturated)

    def put(self, key: bytes, boxes: Boxes) -> None:
        arrays = {name: value for name, value in vars(boxes).items() if value is not None}
        if (features := arrays.pop("features", None)) is not None and len(features):
            filled = features.any(1)  # most weak boxes have none, and would fill the cache
            self.write(key, "features", {"features": features[filled], "filled": filled})
        self.write(key, "boxes", arrays)
