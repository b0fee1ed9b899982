"""File paths: how they are spelt, stored and checked."""

import ctypes
import hashlib
import os
import re
import shutil
import sys
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import platformdirs

from skyfauna.errors import UserError

Location = str | os.PathLike[str]
"""A path or, for a raster, an http(s) URL."""

# Python decodes a non-UTF-8 byte in a file name to a surrogate, which UTF-8 cannot store. In our
# files, a private-use character replaces it.
_TO_PRIVATE_USE = {0xDC00 + byte: 0xF700 + byte for byte in range(0x80, 0x100)}
_TO_SURROGATE = {private: surrogate for surrogate, private in _TO_PRIVATE_USE.items()}
# pyogrio parses a path with no drive letter as a URL, in which these have a meaning or are dropped.
_URL_SYNTAX = re.compile(r"(?![A-Za-z]:).*[!;?\t\r\n]", re.DOTALL)
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def several(given: Any) -> list[Any]:
    """Accept None, one path or a list of paths, and return a list."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def allow_long_paths() -> None:
    """Lift Windows' limit of 260 characters for this process, and so for GDAL and SQLite too.

    The setting for it needs an administrator. This sets the bit that the setting would set,
    IsLongPathAwareProcess, as every program written in Go does.
    """
    if sys.platform == "win32":
        process_block = ctypes.windll.ntdll.RtlGetCurrentPeb
        process_block.restype = ctypes.POINTER(ctypes.c_uint8)
        process_block()[3] |= 0x80


def cache_folder() -> Path:
    return Path(os.environ.get("SKYFAUNA_CACHE") or platformdirs.user_cache_dir("skyfauna"))


def is_url(location: Location) -> bool:
    return str(location).lower().startswith(("http://", "https://"))


def absolute(location: Location, folder: Location = ".") -> str:
    """The absolute path by which an image is identified in memory.

    Links to folders are resolved, so that `..` means what it does to the system. A file that is
    itself a link keeps its own name.
    """
    if is_url(location):
        return str(location)
    path = Path(folder, location)
    if (raw := str(path).translate(_TO_SURROGATE)) != str(path) and not path.exists():
        path = Path(raw)
    return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)


def relative(location: str, folder: Path) -> str:
    """The path of `location` relative to `folder`, so that the two can be moved together."""
    if is_url(location) or Path(location).anchor != folder.anchor:
        return storable(location)
    return storable(Path(os.path.relpath(location, folder)).as_posix())


def storable(text: str) -> str:
    """Make text that may hold a file name safe to write as UTF-8. `absolute` reverses this."""
    return text.translate(_TO_PRIVATE_USE)


@contextmanager
def gdal_path(location: Location, vector: bool = False) -> Iterator[str]:
    """A name under which GDAL reads or creates this file. Every path reaches GDAL this way.

    A path that GDAL would misread gets a plain temporary alias, as do the files that share its
    stem.
    """
    name = str(location if is_url(location) else Path(location).absolute())
    if storable(name) == name and not (vector and _URL_SYNTAX.match(name)):
        yield name
        return
    path = Path(name)
    with tempfile.TemporaryDirectory(prefix="skyfauna-") as folder:
        for file in path.parent.iterdir():
            if file.name.startswith(f"{path.stem}.") or file == path:
                link = Path(folder, "alias" + file.name.removeprefix(path.stem))
                try:
                    link.symlink_to(file)
                except OSError:  # Windows lets few users make links
                    shutil.copyfile(file, link)
        alias = Path(folder, f"alias{path.suffix}")
        yield str(alias)
        if alias.exists() and not os.path.lexists(path):
            shutil.move(alias, path)


def files_under(folder: Path) -> list[Path]:
    """Every file below a folder, sorted. It follows links, and skips hidden and system files."""
    found: list[Path] = []
    seen, waiting = set(), [folder]
    while waiting:
        here = waiting.pop()
        if (real := here.resolve()) in seen:
            continue
        seen.add(real)
        try:
            for entry in sorted(filter(is_visible, here.iterdir()), reverse=True):
                # A broken link with no extension most likely led to a folder on another drive.
                is_folder = entry.is_dir() or not (entry.suffix or entry.exists())
                (waiting if is_folder else found).append(entry)
        except OSError as error:
            raise UserError(
                f"{here} cannot be read ({error.strerror}), so any images in it would be missed. "
                "Make it readable, or move it out of the folder."
            ) from error
    return sorted(found)


def is_visible(path: Path) -> bool:
    return not (path.name.startswith(".") or path.name.lower() in _SYSTEM_FOLDERS)


def folded_parts(name: str) -> tuple[str, ...]:
    """A path's folders and stem in lower case, whichever system wrote it."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).strip().lower().replace("\\", "/"))
    return (*path.parts[:-1], re.sub(r"\.[a-z]\w{1,3}$", "", path.name))


def shared_tail(a: Sequence[str], b: Sequence[str]) -> int:
    """The number of trailing parts that two paths have in common."""
    pairs = zip(a[::-1], b[::-1], strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


def existing(location: Location) -> Path:
    path = Path(location)
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_file() and not path.stat().st_size:
        raise UserError(f"{path} is empty.")
    return path


def within_limit(location: Location, megabytes: int) -> Path:
    """The path, after checking that the file exists and is small enough to read whole."""
    path = existing(location)
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a file.")
    if path.stat().st_size > megabytes * 1_000_000:
        raise UserError(f"{path} is over the limit of {megabytes} MB. Split it.")
    return path


def hash_of_files(text: str, files: Iterable[Path]) -> str:
    """The SHA-256 of the text and the files' contents."""
    digest = hashlib.sha256(text.encode())
    for file in files:
        with within_limit(file, 10_000).open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def match_images(these: Iterable[str], those: Iterable[str]) -> dict[str, str]:
    """Match the images in two lists: by full path, or else by the end of the path.

    The end is the file name and as many folders as make it unique in both lists.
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
