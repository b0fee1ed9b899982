"""A cache of pictures' features, keyed by their pixels, so that each is computed only once."""

import hashlib
from dataclasses import replace

import numpy as np

from skyfauna import __version__
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.profile import QUARTERS, Profile, profile_of
from skyfauna.store import PORTRAITS, Store

MOST_PICTURES = 20_000  # per catalogue. A guess: twice the size in `identifying.py speed`
LIMIT_MB = 3000  # the cache's size on disk. A guess


def key_of(rgb: Array, *maker: object) -> bytes:
    return hashlib.sha256(repr((__version__, *maker, rgb.shape)).encode() + rgb.tobytes()).digest()


class Profiles(Store):
    """The cache of profiles for identify."""

    def __init__(self, device: str, unireid: tuple[Embed, str] | None, reporter: Reporter) -> None:
        """`unireid` is its embedding function and cache key."""
        super().__init__(PORTRAITS, LIMIT_MB, reporter)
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
