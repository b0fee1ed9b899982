"""Write boxes and their images as a COCO or YOLO data set."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import shapely
import yaml

from skyfauna.geometry import Array, areas
from skyfauna.imagery.pixels import Window

_VISIBLE = 0.25  # the share of a box that must lie in a tile for it to be kept there. A guess


@dataclass(frozen=True)
class Picture:
    name: str
    size: tuple[int, int]
    boxes: Array
    classes: Array
    flight: str
    animals: frozenset[int]
    """The individuals that it shows."""
    ground: shapely.Geometry | None


def flight_of(image: str) -> str:
    """The folder, and the name up to its frame number: `Flight_01` of `Flight_01_00350_0_640`."""
    path = Path(image)
    return str(path.parent / re.sub(r"\d{4,}([-_]\d+)*\D{0,3}$|([-_]?\d+)$", "", path.stem))


def tiles(size: tuple[int, int], side_px: int, boxes: Array, everywhere: bool) -> Iterator[Window]:
    """The tiles that hold an animal's centre or, with `everywhere`, all of the image's tiles."""
    held = {*map(tuple, ((boxes[:, :2] + boxes[:, 2:]) // (2 * side_px)).astype(int).tolist())}
    counts = -(-np.array(size) // side_px)
    for cell in np.ndindex(*counts) if everywhere else sorted(held):
        start = np.minimum(np.multiply(cell, side_px), np.subtract(size, side_px)).clip(0)
        yield Window(*start.tolist(), *np.minimum(start + side_px, size).tolist())


def crops(size: tuple[int, int], boxes: Array) -> Iterator[Window]:
    for box in boxes:
        spare = (box[2:] - box[:2]).max() / 2
        yield Window.covering(box[:2] - spare, box[2:] + spare, size)


def within(window: Window, boxes: Array) -> tuple[Array, Array]:
    """The boxes clipped to the window, in its pixels, and which of them are visible enough."""
    cut = boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
    return cut - np.tile(window[:2], 2), areas(cut) > _VISIBLE * areas(boxes)


def write_coco(
    pictures: Sequence[Picture], classes: Sequence[str], about: str, folder: Path
) -> None:
    boxes = [
        (image, box.round(2).tolist(), int(kind))
        for image, one in enumerate(pictures, 1)
        for box, kind in zip(
            np.hstack([one.boxes[:, :2], one.boxes[:, 2:] - one.boxes[:, :2]]),
            one.classes,
            strict=True,
        )
    ]
    content = {
        "info": {"description": about},
        "images": [
            {
                "id": n,
                "file_name": f"images/{one.name}",
                "width": one.size[0],
                "height": one.size[1],
            }
            for n, one in enumerate(pictures, 1)
        ],
        "annotations": [
            {
                "id": n,
                "image_id": image,
                "category_id": kind + 1,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for n, (image, box, kind) in enumerate(boxes, 1)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
    }
    (folder / "labels.json").write_text(json.dumps(content), encoding="utf-8")


def write_yolo(
    pictures: Sequence[Picture],
    parts: Sequence[str],
    classes: Sequence[str],
    about: str,
    folder: Path,
) -> None:
    """Write YOLO labels, and move each image into the subfolder of its split."""
    for kind, part in product(("images", "labels"), {"train", "val", *parts}):
        (folder / kind / part).mkdir(parents=True)
    for one, part in zip(pictures, parts, strict=True):
        (folder / "images" / one.name).rename(folder / "images" / part / one.name)
        starts, ends = one.boxes[:, :2] / one.size, one.boxes[:, 2:] / one.size
        rows = np.column_stack([one.classes, (starts + ends) / 2, ends - starts])
        np.savetxt(
            folder / "labels" / part / f"{Path(one.name).stem}.txt", rows, "%d %.6f %.6f %.6f %.6f"
        )
    listing = {"train": "images/train", "val": "images/val", "names": dict(enumerate(classes))}
    listing["description"] = about
    (folder / "data.yaml").write_text(yaml.safe_dump(listing, allow_unicode=True), encoding="utf-8")
