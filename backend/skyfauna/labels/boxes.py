"""Labelled boxes as a table, and their conversion to the upright image's pixels."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element  # nosec B405

import numpy as np
import pandas as pd
from defusedxml import ElementTree
from numpy.typing import ArrayLike

from skyfauna.errors import ImageError, UserError
from skyfauna.events import counted
from skyfauna.files import match_images, within_limit
from skyfauna.geometry import Array, centres
from skyfauna.imagery.folders import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.raster import Raster
from skyfauna.layers.schema import BOX
from skyfauna.survey.survey import Survey

Rows = list[tuple[object, ...]]
"""Image, label, score or NaN, x0, y0, x1, y1. A point is a box with no size."""
Sizes = Mapping[str, tuple[float, float]]
"""The width and height that the labels state for each image, where they do."""

MAX_LABEL_MB = 50  # the largest text or XML file of labels. A guess
MAX_JSON_MB = 1000  # the largest JSON file of labels. A guess
MALFORMED = LookupError, TypeError, ValueError, AttributeError, ArithmeticError
WHOLE_SHARE = 1.01  # the furthest that rounding puts a box, as a share of the image's side. A guess
_MAX_PX = 2**31  # the longest side that GDAL allows a raster
# By EXIF orientation: the matrix from the stored picture to the upright one, on a unit square.
_TURNS = {
    5: np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
    6: np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]]),
    7: np.array([[0, -1, 1], [-1, 0, 1], [0, 0, 1]]),
    8: np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]]),
}


def as_table(rows: Rows) -> pd.DataFrame:
    types = {"image": "str", "label": "str"} | dict.fromkeys(["score", *BOX], float)
    return pd.DataFrame(rows, columns=list(types)).astype(types)


@dataclass(frozen=True)
class Labels:
    boxes: pd.DataFrame
    """`image`, `label` and the pixel box of each animal. One drawn in a survey has only `geometry`.

    Labels from a file have a `score`, which is NaN if a person drew them, and may have a
    `reviewer`. Labels from a map layer also have `animal`, which numbers the layer's features.
    """
    complete: list[str]
    """The images in which every animal outside a crowd has a box."""
    rejected: pd.DataFrame = field(default_factory=lambda: as_table([]))
    survey: Survey | None = None
    """The reviewed survey that the labels came from, if any."""
    audited: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """Regions to leave out of training: a random audit's images and windows, and the crowds."""
    crowds: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """Regions whose animals were not marked one by one."""
    windows: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """Fully labelled windows in images that are not `complete`."""
    author: str | None = None
    cautions: Sequence[str] = ()

    def on(self, images: Iterable[str]) -> "Labels":
        """Rename the labels' images to match these. An image with no match keeps its name."""
        own = {*self.complete, *self.boxes["image"]}
        names = {image: image for image in own} | match_images(own, images)
        boxes, crowds, audited = (
            rows.assign(image=rows["image"].map(lambda n: names.get(n, n)).astype("str"))
            for rows in (self.boxes, self.crowds, self.audited)
        )
        complete = [names[image] for image in self.complete]
        return replace(self, boxes=boxes, complete=complete, crowds=crowds, audited=audited)


def read_json(path: Path) -> Any:
    try:
        return json.loads(within_limit(path, MAX_JSON_MB).read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def read_xml(path: Path) -> Element:
    try:
        return ElementTree.parse(within_limit(path, MAX_LABEL_MB)).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not a readable VOC or CVAT file: {error}.") from error


def size_of(image: str) -> tuple[int, int] | None:
    """The upright image's width and height, or None if it cannot be read."""
    with suppress(ImageError):
        return (Photo(image) if is_photo(image) else Raster(image)).whole.size
    return None


def in_pixels(boxes: pd.DataFrame, sizes: Sizes, source: Path) -> pd.DataFrame:
    """Convert normalised boxes, which all lie between 0 and 1, to pixels."""
    xyxy = boxes[BOX].to_numpy(float)
    if not xyxy.any() or max(xyxy[:, :2].max(), (xyxy[:, 2:] - xyxy[:, :2]).max()) > 1:
        return boxes
    if xyxy.max() > WHOLE_SHARE:
        raise UserError(
            f"{source}: its boxes are shares of the image's size, but some end beyond it. If x "
            "and y are their centres, save them as YOLO labels."
        )
    matrices = {}
    for image in boxes["image"].unique():
        if not (size := sizes.get(image) or size_of(image)):
            raise UserError(f"{source}: its boxes are shares of {image}, whose size is unknown.")
        matrices[image] = np.diag([*size, 1])
    return transformed(boxes, matrices)


def inside(
    boxes: pd.DataFrame, size: Callable[[str], tuple[int, int] | None], source: Path
) -> pd.DataFrame:
    """Refuse a box that lies outside its image, and clip one whose centre does."""
    xyxy = boxes[BOX].to_numpy(float, copy=True)
    for image, rows in boxes.groupby("image").indices.items():
        if not (sides := size(str(image))):
            continue
        own, slack = xyxy[rows], (WHOLE_SHARE - 1) * np.array(sides)
        if (off := ((own[:, :2] > sides + slack) | (own[:, 2:] < -slack)).any(1)).any():
            x, y = own[off][0, :2]
            raise UserError(
                f"{source} gives {Path(str(image)).name} {counted(int(off.sum()), 'label')} "
                f"outside its {sides[0]} x {sides[1]} pixels, the first at x {x:.0f}, y {y:.0f}. "
                "Check that this is the picture that was labelled. In a table, name the columns "
                "of map coordinates easting and northing, or lon and lat."
            )
        strays = ((centres(own) < 0) | (centres(own) > sides)).any(1)
        xyxy[rows[strays]] = own[strays].clip(0, sides * 2)
    return boxes.assign(**dict(zip(BOX, xyxy.T, strict=True)))


def to_upright(boxes: pd.DataFrame, sizes: Sizes, source: Path) -> dict[str, Array]:
    """A 3 x 3 matrix to upright pixels, for each photo labelled unrotated or resized."""
    matrices, reach = {}, boxes.groupby("image")[["x0", "y0"]].max()
    for image, (width, height) in sizes.items():
        try:
            photo = Photo(image) if is_photo(image) else None
        except ImageError:
            continue
        if not photo or (size := photo.whole.size) == (width, height):
            continue
        # Boxes that start beyond the stated size show that it was copied from another image.
        if image in reach.index and (reach.loc[image] > [width, height]).any():
            continue
        unturned = photo.orientation in _TURNS and (width > height) != (photo.width > photo.height)
        if not unturned and size == (height, width):
            raise UserError(
                f"{source} gives {image} as {width:g} x {height:g} pixels, but it is {size[0]} x "
                f"{size[1]} and records no turn. Give the picture that was labelled."
            )
        turn = _TURNS[photo.orientation] if unturned else np.eye(3)
        matrices[image] = np.diag([*size, 1]) @ turn @ np.diag([1 / width, 1 / height, 1])
    return matrices


def upright(rows: Rows, sizes: Sizes, source: Path) -> pd.DataFrame:
    boxes = in_pixels(as_table(rows), sizes, source)
    return transformed(boxes, to_upright(boxes, sizes, source))


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """The size that the labels state, or None for 0 or blank. Raises ValueError if impossible."""
    size = float(width or 0), float(height or 0)  # type: ignore[arg-type]
    if not all(0 <= side < _MAX_PX for side in size):
        raise ValueError(f"the size {size} is impossible")
    return size if min(size) >= 1 else None


def around(coordinates: ArrayLike) -> tuple[float, ...]:
    """The bounding box of x, y, x, y, ... Raises ValueError if they are not such pairs."""
    points = np.asarray(coordinates, float).reshape(-1, 2)
    return between(*points.min(0).tolist(), *points.max(0).tolist())


def between(x0: float, y0: float, x1: float, y1: float) -> tuple[float, ...]:
    """The box with these opposite corners. Raises ValueError if no image could hold it."""
    if not (abs(x0) < _MAX_PX and abs(y0) < _MAX_PX and abs(x1) < _MAX_PX and abs(y1) < _MAX_PX):
        raise ValueError(f"the box {[x0, y0, x1, y1]} is impossible")
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def transformed(boxes: pd.DataFrame, matrices: Mapping[str, Array]) -> pd.DataFrame:
    xyxy = boxes[BOX].to_numpy(float, copy=True)
    for image, rows in boxes.groupby("image").indices.items():
        if (matrix := matrices.get(image)) is not None:
            ends = xyxy[rows].reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2]
            xyxy[rows] = np.sort(ends, axis=1).reshape(-1, 4)
    return boxes.assign(**dict(zip(BOX, xyxy.T, strict=True)))
