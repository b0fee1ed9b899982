"""The features of pictures, kept by their pixels, so that a catalogue is indexed only once."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np

from skyfauna import __version__
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.identify.embedding import Embed
from skyfauna.identify.gallery import Features, features_of
from skyfauna.identify.keypoints import Keypoints
from skyfauna.store import PORTRAITS, Store

MOST_PICTURES = 20_000
_LIMIT_MB = 3000


class Index(Store):
    def __init__(self, embed: Embed, model: str, reporter: Reporter) -> None:
        """`model` is everything beside the picture that decides the embedding."""
        super().__init__(PORTRAITS, _LIMIT_MB, reporter)
        self._embed, self._model = embed, model

    def features(self, rgb: Array, headings: int) -> Features:
        return self._kept(rgb, headings, partial(features_of, headings=headings))

    def made_by(self, rgb: Array, make: Callable[[Array, Embed], Features]) -> Features:
        return self._kept(rgb, make.__name__, make)

    def _kept(self, rgb: Array, kind: object, make: Callable[[Array, Embed], Features]) -> Features:
        shown = repr((__version__, self._model, kind, rgb.shape)).encode()
        key = hashlib.sha256(shown + rgb.tobytes()).digest()
        if kept := self.read(key, "portrait"):
            points = [
                Keypoints(kept[f"frames {n}"].view(np.complex64), kept[f"descriptors {n}"])
                for n in range(len(kept) // 2)
            ]
            return Features(points, kept["vectors"])
        made = make(rgb, self._embed)
        arrays = {"vectors": made.vectors}
        for n, one in enumerate(made.keypoints):
            arrays[f"frames {n}"] = one.frames.view(np.float32)
            arrays[f"descriptors {n}"] = one.descriptors
        self.write(key, "portrait", arrays)
        return made
