"""Finding an image again by the key that an earlier survey, or a colleague's, gave it."""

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
    return "/" in key


class Keys:
    """Photos are read only to compare a key of format 1 with a later one."""

    def __init__(self, keys: Mapping[str, str], renamed: bool = False) -> None:
        """`keys` are by location. If photos may be `renamed`, all are tried for such a key."""
        self._keys, self._known, self._renamed = keys, set(keys.values()), renamed
        self._named = defaultdict(list)
        for image in keys:
            self._named[Path(image).name].append(image)
        self.now, self._by_other_key = cache(self._now), cache(self._other_keys)

    def _now(self, image: str, key: str) -> str:
        """The key that this picture has now, or the same one if it is not among them."""
        own = self._keys.get(image)
        if own and (is_by_path(key) or picture_of(own) == picture_of(key)):
            return own
        if key in self._known or is_by_path(key):
            return key
        name = None if self._renamed and not is_of_pixels(key) else Path(image).name
        return self._by_other_key(name, is_of_pixels(key)).get(picture_of(key), key)

    def has(self, image: str, key: str) -> bool:
        """An image that was not read, such as one that a search left out, goes by its path."""
        return self.now(image, key) in self._known or is_by_path(self._keys.get(image, ""))

    def _other_keys(self, name: str | None, of_pixels: bool) -> dict[str, str]:
        found = {}
        for image in self._keys if name is None else self._named[name]:
            key = self._keys[image]
            if is_of_pixels(key) != of_pixels and not is_by_path(key) and is_photo(image):
                with suppress(ImageError):
                    found[Photo(image).content_hash() if of_pixels else file_key(image)] = key
        return found
