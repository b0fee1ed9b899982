"""YOLO, Pascal VOC and CSV labels, each as a table of boxes and a list of labelled images."""

import math
from pathlib import Path

import pandas as pd
import yaml
from defusedxml import ElementTree

from skyfauna.errors import UserError
from skyfauna.files import absolute, within_limit
from skyfauna.imagery.finding import image_files
from skyfauna.imagery.photo import Photo
from skyfauna.layers.schema import BOX
from skyfauna.tables import read_table

Rows = list[tuple[object, ...]]
"""Image, label, x0, y0, x1, y1. A point is a box with no size."""

_POINT_COLUMNS = {
    "image": "image imagepath imagename path filename file photo images name",
    "x": "x px cx col column",
    "y": "y py cy row",
    "label": "label species class category labels",
}
_MAX_MB = 50


def as_table(rows: Rows) -> pd.DataFrame:
    types = {"image": "str", "label": "str"} | dict.fromkeys(BOX, float)
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def read_points(path: Path) -> tuple[Rows, list[str]]:
    """A row with no x and y lists an image that has no animals."""
    table = read_table(path, _POINT_COLUMNS, ("image", "x", "y"), least_cells=1)
    names = table.cells["image"]
    found = {name: locate(name, path.parent) for name in names}
    x, y = (table.parsed(axis, table.number, "a pixel position") for axis in "xy")
    labels = table.parsed("label", str, "a label")
    rows: Rows = []
    for line, name, label, *point in zip(table.lines, names, labels, x, y, strict=True):
        if point.count(None) == 1:
            raise UserError(f"{path}, line {line} has only one of x and y.")
        if None not in point:
            rows.append((found[name], label or "animal", *point, *point))
    # A line with a single cell that names no file is a note.
    marked = {row[0] for row in rows}
    return rows, [image for image in found.values() if image in marked or Path(image).is_file()]


def locate(name: str, folder: Path) -> str:
    """Beside the labels or, as most exporters lay a data set out, in a folder of images."""
    name = name.replace("\\", "/")
    if "\0" in name or max(len(part.encode(errors="replace")) for part in name.split("/")) > 255:
        raise UserError(f"The labels in {folder} name an image that cannot exist: {name[:80]!r}.")
    bases = [folder / up / images for up in (".", "..") for images in (".", "images", "JPEGImages")]
    return absolute(name, next((base for base in bases if (base / name).exists()), folder))


def read_voc(folder: Path) -> tuple[Rows, list[str]]:
    rows: Rows = []
    images, by_stem = [], {Path(image).stem: image for image in image_files(folder)}
    for path in sorted(folder.rglob("[!.]*.xml")):
        try:
            root = ElementTree.parse(within_limit(path, _MAX_MB)).getroot()
            if root.tag != "annotation":
                continue
            named = locate(root.findtext("filename") or path.stem, path.parent)
            images.append(named if Path(named).is_file() else by_stem.get(path.stem, named))
            for one in root.iter("object"):
                box = [
                    float(one.findtext(f"bndbox/{side}"))
                    for side in ("xmin", "ymin", "xmax", "ymax")
                ]
                if not (math.isfinite(sum(box)) and box[0] <= box[2] and box[1] <= box[3]):
                    raise ValueError(f"the box {box} is impossible")
                rows.append((images[-1], (one.findtext("name") or "animal").strip(), *box))
        except (ElementTree.ParseError, ValueError, TypeError) as error:
            raise UserError(f"{path} is not a readable VOC annotation: {error}.") from error
    return rows, images


def read_yolo(folder: Path) -> tuple[Rows, list[str]]:
    """An image with no label file is left out, since nobody may have looked at it."""
    names = _yolo_names(folder)
    rows: Rows = []
    images = []
    for image in image_files(folder):
        before, found, after = Path(image).with_suffix(".txt").as_posix().rpartition("/images/")
        choices = (
            Path(image).with_suffix(".txt"),
            Path(f"{before}/labels/{after}" if found else after),
        )
        if not (path := next((choice for choice in choices if choice.is_file()), None)):
            continue
        images.append(image)
        photo = Photo(image)
        text = (
            within_limit(path, _MAX_MB).read_text("utf-8-sig", "replace")
            if path.stat().st_size
            else ""
        )
        for line, words in enumerate(map(str.split, text.splitlines()), 1):
            try:
                if words:
                    x, y, width, height = map(float, words[1:])
                    if not all(0 <= value <= 1.01 for value in (x, y, width, height)):
                        raise ValueError
                    across = ((x + side * width / 2) * photo.width for side in (-1, 1))
                    down = ((y + side * height / 2) * photo.height for side in (-1, 1))
                    (x0, x1), (y0, y1) = across, down
                    rows.append(
                        (image, names.get(int(words[0]), f"class {words[0]}"), x0, y0, x1, y1)
                    )
            except ValueError as error:
                wanted = "a class number and four shares of the image's size"
                raise UserError(f"{path}, line {line} is not {wanted}.") from error
    return rows, images


def _yolo_names(folder: Path) -> dict[int, str]:
    places = folder, folder / "labels", folder.resolve().parent
    for path in (file for place in places for file in sorted(place.glob("*.y*ml"))):
        try:
            names = yaml.safe_load(within_limit(path, 1).read_bytes())["names"]
            pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
            if any(isinstance(name, list | dict) for _, name in pairs):
                raise ValueError  # as text, lists that refer to each other have no bound
            return {int(n): str(name) for n, name in pairs}
        except (yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise UserError(f"{path} has no readable list of class names.") from error
    for path in (place / "classes.txt" for place in places):
        if path.is_file():
            return dict(
                enumerate(map(str.strip, path.read_text("utf-8-sig", "replace").splitlines()))
            )
    return {}
