"""Match the image hashes in an earlier survey, or a colleague's, to this survey's images."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from skyfauna.errors import ImageError
from skyfauna.imagery.folders import is_photo
from skyfauna.imagery.keys import file_key, is_of_pixels, picture_of
from skyfauna.imagery.photo import Photo


def is_by_path(key: str) -> bool:
    """Whether the key is the end of a path, as for an image whose content was not hashed."""
    return "/" in key


class Keys:
    """A survey's image keys. Photos are read only to compare a format 1 hash with a later one."""

    def __init__(self, keys: Mapping[str, str], renamed: bool = False) -> None:
        """`keys` is keyed by path. If photos may be `renamed`, a format 1 hash is tried on all."""
        self._keys, self._known, self._renamed = keys, set(keys.values()), renamed
        self._named = defaultdict(list)
        for image in keys:
            self._named[Path(image).name].append(image)
        self.now, self._by_other_key = cache(self._now), cache(self._other_keys)

    def _now(self, image: str, key: str) -> str:
        """The image's key in this survey, or the given key if the image is not in it."""
        own = self._keys.get(image)
        if own and (is_by_path(key) or picture_of(own) == picture_of(key)):
            return own
        if key in self._known or is_by_path(key):
            return key
        name = None if self._renamed and not is_of_pixels(key) else Path(image).name
        return self._by_other_key(name, is_of_pixels(key)).get(picture_of(key), key)

    def has(self, image: str, key: str) -> bool:
        """Whether the survey has this image. One that was never read is matched by its path."""
        return self.now(image, key) in self._known or is_by_path(self._keys.get(image, ""))

    def _other_keys(self, name: str | None, of_pixels: bool) -> dict[str, str]:
        found = {}
        for image in self._keys if name is None else self._named[name]:
            key = self._keys[image]
            if is_of_pixels(key) != of_pixels and not is_by_path(key) and is_photo(image):
                with suppress(ImageError):
                    found[Photo(image).content_hash() if of_pixels else file_key(image)] = key
        return found
