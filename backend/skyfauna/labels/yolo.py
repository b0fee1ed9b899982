"""Read YOLO labels: one text file per image, with a box or an outline on each line."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import yaml

from skyfauna.errors import ImageError, UserError
from skyfauna.files import absolute, match_images, within_limit
from skyfauna.imagery.folders import images_among
from skyfauna.labels.boxes import MAX_LABEL_MB, WHOLE_SHARE, Labels, Rows, around, as_table, size_of
from skyfauna.text import read_text

_IMAGE_FOLDERS = ("images", "jpegimages")
_NAME_LISTS = ("classes.txt", "[!.]*.names", "_darknet.labels")
# How far a rotated box's corner may lie outside the image, as a share of its side. A guess.
_STRAY = 0.5


def read_yolo(files: Sequence[Path], folder: Path, among: Sequence[str]) -> Labels:
    """Read a YOLO data set. An image with no label file is left out, and not taken as empty."""
    classes = cache(partial(_classes, folder))
    rows: Rows = []
    images = []
    for file, path in _labelled([file.absolute() for file in files], among).items():
        names, with_keypoints = classes(path.parent)
        images.append(image := absolute(file))
        if not (size := size_of(image)):
            raise ImageError(image, "it has labels, but cannot be read")
        text = read_text(path, MAX_LABEL_MB) if path.stat().st_size else ""
        for line, words in enumerate(map(str.split, text.splitlines()), 1):
            try:
                if words:
                    kind, *numbers = map(float, words[:5] if with_keypoints else words)
                    box, score = _shape(numbers)
                    label = names.get(int(kind), f"class {int(kind)}")
                    rows.append((image, label, score, *np.multiply(box, size * 2)))
            except (ValueError, OverflowError) as error:
                wanted = "a class number and four shares of the image's size, or an outline"
                raise UserError(f"{path}, line {line} is not {wanted}.") from error
    return Labels(as_table(rows), images)


def _labelled(files: Sequence[Path], among: Sequence[str]) -> dict[Path, Path]:
    """Each image's label file. If the folder has no images, those `among` are used."""
    if own := {file: path for file in images_among(files) if (path := _labels_of(file))}:
        return own
    texts = {str(file.with_suffix("")): file for file in files if file.suffix.lower() == ".txt"}
    images = {str(Path(image).with_suffix("")): Path(image) for image in among}
    return {images[a]: texts[b] for a, b in sorted(match_images(images, texts).items())}


def _shape(numbers: list[float]) -> tuple[tuple[float, ...], float]:
    """The box and score of a centre and size, or of an outline. An extra number is the score."""
    score = numbers.pop() if len(numbers) % 2 else np.nan
    if len(numbers) == 4 and all(0 <= value <= WHOLE_SHARE for value in numbers):
        centre, size = np.reshape(numbers, (2, 2))
        return around([centre - size / 2, centre + size / 2]), score
    if len(numbers) > 4 and all(-_STRAY <= value <= 1 + _STRAY for value in numbers):
        return around(np.clip(numbers, 0, 1)), score
    raise ValueError


def _labels_of(image: Path) -> Path | None:
    """The image's label file: beside it, or under `labels` in place of `images`."""
    parts = (beside := image.with_suffix(".txt")).parts
    apart = (
        Path(*parts[:n], labels, *parts[n + 1 :])
        for n in reversed(range(len(parts)))
        if parts[n].lower() in _IMAGE_FOLDERS
        for labels in ("labels", "Labels")
    )
    choices = (path.with_suffix(end) for path in (beside, *apart) for end in (".txt", ".TXT"))
    return next(filter(Path.is_file, choices), None)


def _classes(folder: Path, beside: Path) -> tuple[dict[int, str], bool]:
    """The class names by number, and whether keypoints follow each box.

    LabelImg writes the names `beside` the label files. The parent folder is searched last, since it
    may belong to another data set.
    """
    own = folder, beside, folder / "labels", folder / "images"
    for places in (own, (folder.resolve().parent,)):
        for path in (file for place in places for file in sorted(place.glob("[!.]*.y*ml"))):
            if classes := _in_yaml(path):
                return classes
        for place, pattern in product(places, _NAME_LISTS):
            for path in sorted(place.glob(pattern)):
                return dict(enumerate(map(str.strip, read_text(path, 1).splitlines()))), False
    return {}, False


def _in_yaml(path: Path) -> tuple[dict[int, str], bool] | None:
    """The classes in a data set's YAML. None for other YAML, such as a training run's settings."""
    try:
        content = yaml.safe_load(within_limit(path, 1).read_bytes())
        if "names" not in (content or ()):
            return None
        names = content["names"]
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if any(isinstance(name, list | dict) for _, name in pairs):
            raise ValueError  # nested YAML aliases can expand without limit as text
        return {int(n): str(name) for n, name in pairs}, "kpt_shape" in content
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path} has no readable list of class names.") from error
