"""The features of pictures, kept by their pixels, so that a catalogue is indexed only once."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skyfauna import __version__
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.keypoints import Keypoints
from skyfauna.identify.profile import QUARTERS, Profile, profile_of
from skyfauna.store import PORTRAITS, Store

MOST_PICTURES = 20_000
_LIMIT_MB = 3000


def key_of(rgb: Array, *maker: object) -> bytes:
    return hashlib.sha256(repr((__version__, *maker, rgb.shape)).encode() + rgb.tobytes()).digest()


class Index(Store):
    """For link."""

    def __init__(self, embed: Embed, model: str, reporter: Reporter) -> None:
        """`model` is everything beside the picture that decides the embedding."""
        super().__init__(PORTRAITS, _LIMIT_MB, reporter)
        self._embed, self._model = embed, model

    def made_by(self, rgb: Array, make: Callable[[Array, Embed], Features]) -> Features:
        key = key_of(rgb, self._model, make.__name__)
        if kept := self.read(key, "portrait"):
            return Features(Keypoints.of(kept), kept["vectors"])
        made = make(rgb, self._embed)
        self.write(key, "portrait", {"vectors": made.vectors} | Keypoints.arrays(made.keypoints))
        return made


class Profiles(Store):
    """For identify."""

    def __init__(self, device: str, unireid: tuple[Embed, str] | None, reporter: Reporter) -> None:
        """With UniReID's embedding goes a text that changes whenever its vectors would."""
        super().__init__(PORTRAITS, _LIMIT_MB, reporter)
        self._dino, self._unireid = Dino(device, reporter), unireid

    def of(self, rgb: Array) -> Profile:
        key = key_of(rgb, registry()["dinov2"]["revision"], "profile")
        if not (arrays := self.read(key, "portrait")):
            self.write(key, "portrait", arrays := profile_of(rgb, self._dino).arrays())
        profile = Profile.of(arrays)
        if not self._unireid:
            return profile
        embed, model = self._unireid
        if not (arrays := self.read(key := key_of(rgb, model, "vectors"), "portrait")):
            turned = [np.ascontiguousarray(np.rot90(rgb, n)) for n in range(QUARTERS)]
            self.write(key, "portrait", arrays := {"unireid": embed(turned).mean(0)})
        return replace(profile, vectors=profile.vectors | arrays)
