"""Read COCO data sets, and read and write COCO results lists."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.geometry import Array
from skyfauna.labels.boxes import (
    MALFORMED,
    Labels,
    Rows,
    Sizes,
    around,
    as_table,
    between,
    in_pixels,
    read_json,
    stated_size,
    to_upright,
    transformed,
)
from skyfauna.labels.image_paths import Locator
from skyfauna.outputs import replacing


@dataclass(frozen=True)
class Coco:
    image_ids: dict[str, Any]
    """Keyed by the image's path."""
    sizes: Sizes
    to_upright: dict[str, Array]
    """For an image that was labelled unrotated or resized: a 3 x 3 matrix to its pixels."""
    categories: dict[Any, str]
    boxes: pd.DataFrame
    """`image`, `label`, `score` and the pixel box."""
    crowds: pd.DataFrame
    """The same for `iscrowd` regions, which hold animals that nobody marked one by one."""
    author: str | None = None

    def as_labels(self) -> Labels:
        images = [*self.image_ids]
        return Labels(
            self.boxes, images, audited=self.crowds, crowds=self.crowds, author=self.author
        )


def read_coco(path: Path) -> Coco:
    return coco_of(read_json(path), path)


def coco_of(data: Any, path: Path, among: Sequence[str] = ()) -> Coco:
    if not isinstance(data, dict) or not data.get("images"):
        raise UserError(f"{path} is not a COCO data set: it lists no images.")
    try:
        files = Locator(path.parent, among).all_of(
            (image["file_name"] for image in data["images"]), path
        )
        places = [(files[image["file_name"]], image) for image in data["images"]]
        ids = {place: image["id"] for place, image in places}
        sizes = {
            place: size
            for place, image in places
            if (size := stated_size(image.get("width"), image.get("height")))
        }
        categories = {kind["id"]: str(kind["name"]) for kind in data.get("categories") or ()}
        if len(set(map(str, set(ids.values())))) < len(places):
            raise UserError(f"{path} lists an image, or an image id, twice.")
    except MALFORMED as error:
        raise UserError(f"{path}: an image or category is malformed ({error!r}).") from error
    boxes, crowds = _boxes(path, data.get("annotations") or [], ids, categories, sizes)
    matrices = to_upright(boxes, sizes, path)
    boxes, crowds = (transformed(rows, matrices) for rows in (boxes, crowds))
    author = info.get("contributor") if isinstance(info := data.get("info"), dict) else None
    named = isinstance(author, str) and author.strip() not in ("", "Label Studio")
    return Coco(ids, sizes, matrices, categories, boxes, crowds, author if named else None)


def read_results(path: Path, coco: Coco) -> pd.DataFrame:
    """Read a results list for `coco`, or the boxes of another COCO data set."""
    if isinstance(data := read_json(path), list):
        boxes, _ = _boxes(path, data, coco.image_ids, coco.categories, coco.sizes)
        return transformed(boxes, coco.to_upright)
    return coco_of(data, path).boxes


def write_results(detections: pd.DataFrame, coco: Coco, output: Path) -> None:
    """Write a results list. Each has its `label` too, and an unknown label gets a new id."""
    ids = {name.strip().casefold(): key for key, name in coco.categories.items()}
    highest = max((key for key in coco.categories if isinstance(key, int)), default=0)
    new = sorted(set(detections["label"].str.casefold()) - set(ids))
    ids |= {name: key for key, name in enumerate(new, highest + 1)}
    inverses = {image: np.linalg.inv(matrix) for image, matrix in coco.to_upright.items()}
    results = [
        {
            "image_id": coco.image_ids[row.image],
            "category_id": ids[row.label.casefold()],
            "bbox": [
                round(value, 2) for value in (row.x0, row.y0, row.x1 - row.x0, row.y1 - row.y0)
            ],
            "score": row.score,
            "label": row.label,
        }
        for row in transformed(detections, inverses).itertuples()
    ]
    with replacing(output) as scratch:
        scratch.write_text(json.dumps(results), encoding="utf-8")


def _boxes(
    path: Path,
    annotations: Any,
    image_ids: dict[str, Any],
    categories: dict[Any, str],
    sizes: Sizes,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The animals and the crowds. Ids are compared as text, since tools mix 7 and "7"."""
    images = {str(key): place for place, key in image_ids.items()}
    labels = {str(key): name for key, name in categories.items()}
    if not isinstance(annotations, list):
        raise UserError(f"{path}: its annotations are not a list.")
    rows: Rows = []
    crowded = []
    for number, one in enumerate(annotations, 1):
        try:
            box = _box(one)
            score = np.nan if one.get("score") is None else float(one["score"])
            label = labels.get(str(one.get("category_id"))) or one.get("label") or "animal"
            image = images.get(str(one["image_id"]))
        except MALFORMED as error:
            raise UserError(f"{path}: annotation {number} is malformed ({error!r}).") from error
        if image is None:
            raise UserError(
                f"{path}: annotation {number} is on image {one['image_id']!r}, which is not listed."
            )
        rows.append((image, str(label), score, *box))
        crowded.append(one.get("iscrowd") in (1, "1"))
    boxes, crowd = in_pixels(as_table(rows), sizes, path), np.array(crowded, bool)
    crowd &= not crowd.all()  # some tools flag every mask, to say that it is run-length coded
    return boxes[~crowd].reset_index(drop=True), boxes[crowd]


def _box(annotation: dict[str, Any]) -> tuple[float, ...]:
    """The box of a bbox, an outline or keypoints. A bbox may have a negative width or height."""
    if not any(given := annotation.get("bbox") or ()):
        if isinstance(outlines := annotation.get("segmentation"), list) and outlines:
            return around(np.hstack(outlines))
        if keypoints := annotation.get("keypoints"):
            points = np.reshape(keypoints, (-1, 3))
            return around(points[points[:, 2] > 0, :2])  # the third number is 0 if it is unmarked
        if not given:
            raise ValueError("it has no box, outline or keypoints")
    x, y, width, height = map(float, annotation["bbox"])
    return between(x, y, x + width, y + height)
