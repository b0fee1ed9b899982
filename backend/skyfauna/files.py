"""Paths: how they are spelt, stored and checked."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from skyfauna.errors import UserError

Location = str | os.PathLike[str]
"""A path or, for a raster, an http(s) URL."""


def cache_folder() -> Path:
    return Path(os.environ.get("SKYFAUNA_CACHE") or platformdirs.user_cache_dir("skyfauna"))


def is_url(location: Location) -> bool:
    return str(location).lower().startswith(("http://", "https://"))


def absolute(location: Location, folder: Location = ".") -> str:
    """The one spelling by which an image is known in memory.

    Folders are resolved, so that `..` means what it does to the system. A file that is itself a
    link keeps its own name.
    """
    if is_url(location):
        return str(location)
    path = Path(folder, location)
    return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)


def relative(location: str, folder: Path) -> str:
    """How a file in `folder` refers to `location`, so that the two can move together."""
    if is_url(location) or Path(location).anchor != folder.anchor:
        return location
    return Path(os.path.relpath(location, folder)).as_posix()


def existing(location: Location) -> Path:
    path = Path(location)
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_file() and not path.stat().st_size:
        raise UserError(f"{path} is empty.")
    return path


def within_limit(location: Location, megabytes: int) -> Path:
    """An existing file that is small enough to read whole."""
    path = existing(location)
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a file.")
    if path.stat().st_size > megabytes * 1_000_000:
        raise UserError(f"{path} is over the limit of {megabytes} MB. Split it.")
    return path


def hash_of_files(text: str, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(text.encode())
    for file in files:
        with within_limit(file, 10_000).open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def match_images(these: Iterable[str], those: Iterable[str]) -> dict[str, str]:
    """Pair two lists' spellings of the same images: by location, or else by the end of the path.

    The end is the file's name and as many folders as it takes to be unique in both lists.
    """
    ours, theirs = set(these), set(those)
    pairs = {image: image for image in ours & theirs}
    parts = {image: Path(image.casefold()).parts for image in ours ^ theirs}
    for depth in range(1, max(map(len, parts.values()), default=0)):
        tails: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for image, path in parts.items():
            tails[path[-depth:]].append(image)
        for images in tails.values():
            if len(images) == 2 and (images[0] in ours) != (images[1] in ours):
                this, that = images if images[0] in ours else images[::-1]
                pairs[this] = that
                del parts[this], parts[that]
    return pairs
