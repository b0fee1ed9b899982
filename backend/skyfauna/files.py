"""Paths, and outputs that appear whole or not at all."""

import os
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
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


def _held_open(database: Path) -> bool:
    """Whether another program has a write-ahead log, which SQLite would replay into a new file."""
    log = Path(f"{database}-wal")
    if log.exists():
        # A log left by a crash goes away when the last connection closes.
        with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection:
            connection.execute("PRAGMA schema_version")
    return log.exists()


def check_output(output: Path, inputs: Iterable[Location | None]) -> None:
    """Refuse, before work starts, an output that cannot be written or would replace an input."""
    if any(given and Path(given).resolve() == output.resolve() for given in inputs):
        raise UserError(f"{output} is also an input. Choose another name for the output.")
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give a file name.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{output} cannot be written: {folder} is not a writable folder.")
    if _held_open(output):
        raise UserError(
            f"{output} is open in another program. Remove its layers from QGIS, or choose "
            "another name."
        )


@contextmanager
def replacing(output: Path, whole_folder: bool = False) -> Iterator[Path]:
    """Give a scratch path to write; it, and any side files, take the output's place on success."""
    check_output(output / "a" if whole_folder else output, ())
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".skyfauna-", dir=output.parent) as scratch:
            yield Path(scratch, output.name)
            if whole_folder and output.exists():
                output.rmdir()
            for written in sorted(Path(scratch).iterdir(), key=lambda f: f.name == output.name):
                written.replace(output.with_name(written.name))
    except OSError as error:
        raise UserError(f"{output} cannot be written: {error.strerror or error}.") from error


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
