"""Find the image that a label file names, even if it has moved since it was labelled."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from skyfauna.errors import UserError
from skyfauna.files import absolute, files_under, folded_parts, is_url, shared_tail
from skyfauna.imagery.folders import images_among

_IMAGE_FOLDERS = ("images", "JPEGImages")
_LABEL_FOLDER = re.compile(r"annotations?|labels?", re.IGNORECASE)
_UPLOADED = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name
_LONGEST_NAME_BYTES = 255  # the limit of common file systems


class Locator:
    """Finds the images for a folder of labels: `among` the given imagery, or else nearby."""

    def __init__(self, folder: Path, among: Sequence[str] = ()) -> None:
        self._folder, self._given = folder, _by_stem(map(Path, among))

    def as_named(self, name: str, folder: Path) -> str | None:
        """Look for the name beside the labels, or in a folder of images as exporters lay out."""
        name = self._checked(name)
        bases = (folder / up / images for up in (".", "..") for images in (".", *_IMAGE_FOLDERS))
        base = next((base for base in bases if os.path.isfile(base / name)), None)  # noqa: PTH113
        return absolute(name, base) if base else None

    def search(
        self, name: str, labels: Path, hints: Collection[str] = ()
    ) -> tuple[int, str | None]:
        """How many trailing parts of `name` the best image's path shares, and that image.

        A tie goes by the label file's path: instances_Train.json goes with images/Train.
        """
        text = self._checked(name)
        for spelling in dict.fromkeys((text, _from_server(text))):
            parts = folded_parts(spelling)
            if found := self._given.get(parts[-1]) or self._nearby.get(parts[-1]):
                break
        else:
            return 0, None
        own = folded_parts(os.path.relpath(labels, self._folder))
        words = {
            *own,
            *re.split(r"[\W_]+", own[-1]),
            own[-1].partition("_")[2],
            *map(str.lower, hints),
        }
        suffix = PurePosixPath(spelling).suffix.lower()
        fits = {
            absolute(file): (
                shared_tail(parts, folded_parts(str(file))),
                len(words.intersection(folded_parts(str(file))[:-1])),
                file.suffix.lower() == suffix,
            )
            for file in found
        }
        best = [file for file, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            raise UserError(
                f"{labels} names {name}, which may be {best[0]} or {best[1]}. Add its folder to "
                "the name."
            )
        return fits[best[0]][0], best[0]

    def all_of(self, names: Iterable[str], labels: Path) -> dict[str, str]:
        """The image for each name. A file goes only to its best match. Others stay as named."""
        direct = {name: self.as_named(name, labels.parent) for name in names}
        searched = {name: self.search(name, labels) for name, file in direct.items() if not file}
        claims = defaultdict(list)
        for fit, file in searched.values():
            claims[file].append(fit)
        taken = set(direct.values())
        for name, (fit, file) in searched.items():
            if file not in taken and fit == max(claims[file]) and claims[file].count(fit) == 1:
                direct[name] = file
        return {
            name: file or absolute(self._checked(name), labels.parent)
            for name, file in direct.items()
        }

    @cached_property
    def _nearby(self) -> dict[str, list[Path]]:
        parent = self._folder.resolve().parent
        roots = [self._folder, *(parent / name for name in _IMAGE_FOLDERS)]
        if _LABEL_FOLDER.fullmatch(self._folder.resolve().name):
            roots = [parent]
        return _by_stem(
            file for root in filter(Path.is_dir, roots) for file in images_among(files_under(root))
        )

    def _checked(self, name: str) -> str:
        name = name.replace("\\", "/")
        longest = max(len(part.encode(errors="replace")) for part in name.split("/"))
        if "\0" in name or (longest > _LONGEST_NAME_BYTES and not is_url(name)):
            raise UserError(
                f"The labels in {self._folder} name an image that cannot exist: {name[:80]!r}."
            )
        return name


def _by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for file in files:
        found[folded_parts(file.name)[-1]].append(file)
    return found


def _from_server(name: str) -> str:
    """The path within a URL, such as /data/local-files/?d=flight/a.jpg."""
    path = PurePosixPath(unquote(name.rpartition("?d=")[2].partition("?")[0]).replace("\\", "/"))
    return f"{path.parent}/{_UPLOADED.sub('', path.name)}"
