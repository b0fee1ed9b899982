"""COCO files: labelled data sets in, and lists of results in and out."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skyfauna.errors import ImageError, UserError
from skyfauna.files import within_limit
from skyfauna.geometry import Array
from skyfauna.imagery.finding import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.labels.formats import locate
from skyfauna.layers.schema import BOX
from skyfauna.outputs import replacing

MAX_COCO_MB = 1000
_MALFORMED = KeyError, TypeError, ValueError, AttributeError, ArithmeticError
# From the stored picture to the upright one, on a unit square, by EXIF orientation.
_TURNS = {
    5: np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
    6: np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]]),
    7: np.array([[0, -1, 1], [-1, 0, 1], [0, 0, 1]]),
    8: np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]]),
}


@dataclass(frozen=True)
class Coco:
    image_ids: dict[str, Any]
    """By the image's location."""
    to_upright: dict[str, Array]
    """For an image that was labelled unturned or at another size: a 3 x 3 matrix to its pixels."""
    categories: dict[Any, str]
    boxes: pd.DataFrame
    """`image`, `label`, `score` and the pixel box."""


def read_coco(path: Path) -> Coco:
    data = _json(path)
    if not isinstance(data, dict) or not data.get("images"):
        raise UserError(f"{path} is not a COCO data set: it lists no images.")
    try:
        places = [(locate(image["file_name"], path.parent), image) for image in data["images"]]
        ids = {place: image["id"] for place, image in places}
        matrices = {
            place: matrix
            for place, image in places
            if (matrix := _to_upright(place, image.get("width"), image.get("height"))) is not None
        }
        categories = {kind["id"]: str(kind["name"]) for kind in data.get("categories") or ()}
        if len(set(ids.values())) < len(places):
            raise UserError(f"{path} lists an image, or an image id, twice.")
    except _MALFORMED as error:
        raise UserError(f"{path}: an image or category is malformed ({error!r}).") from error
    boxes = _boxes(path, data.get("annotations") or [], ids, categories)
    return Coco(ids, matrices, categories, _transformed(boxes, matrices))


def read_results(path: Path, coco: Coco) -> pd.DataFrame:
    """A results list for `coco`, or the boxes of a whole data set."""
    if isinstance(data := _json(path), list):
        return _transformed(_boxes(path, data, coco.image_ids, coco.categories), coco.to_upright)
    return read_coco(path).boxes


def write_results(detections: pd.DataFrame, coco: Coco, output: Path) -> None:
    """A label that no category has gets a new id, and every result also carries its `label`."""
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
        for row in _transformed(detections, inverses).itertuples()
    ]
    with replacing(output) as scratch:
        scratch.write_text(json.dumps(results), encoding="utf-8")


def _json(path: Path) -> Any:
    try:
        return json.loads(within_limit(path, MAX_COCO_MB).read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def _to_upright(image: str, width: Any, height: Any) -> Array | None:
    if not (width and height and is_photo(image)):
        return None
    try:
        photo = Photo(image)
    except ImageError:
        return None
    size = photo.width, photo.height
    if size == (width := int(width), height := int(height)):
        return None
    unturned = photo.orientation in _TURNS and (width > height) != (photo.width > photo.height)
    turn = _TURNS[photo.orientation] if unturned else np.eye(3)
    return np.diag([*size, 1]) @ turn @ np.diag([1 / width, 1 / height, 1])


def _transformed(boxes: pd.DataFrame, matrices: dict[str, Array]) -> pd.DataFrame:
    xyxy = boxes[BOX].to_numpy(float, copy=True)
    for image, rows in boxes.groupby("image").indices.items():
        if (matrix := matrices.get(image)) is not None:
            ends = xyxy[rows].reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2]
            xyxy[rows] = np.sort(ends, axis=1).reshape(-1, 4)
    return boxes.assign(**dict(zip(BOX, xyxy.T, strict=True)))


def _boxes(
    path: Path, annotations: Any, image_ids: dict[str, Any], categories: dict[Any, str]
) -> pd.DataFrame:
    images = {key: place for place, key in image_ids.items()}
    if not isinstance(annotations, list):
        raise UserError(f"{path}: its annotations are not a list.")
    rows = []
    for number, one in enumerate(annotations, 1):
        try:
            x, y, width, height = map(float, one["bbox"])
            score = np.nan if one.get("score") is None else float(one["score"])
            label = categories.get(one.get("category_id")) or one.get("label") or "animal"
            image = images.get(one["image_id"])
        except _MALFORMED as error:
            raise UserError(f"{path}: annotation {number} is malformed ({error!r}).") from error
        if image is None:
            raise UserError(
                f"{path}: annotation {number} is on image {one['image_id']!r}, which is not listed."
            )
        if not np.isfinite([x + width, y + height]).all() or min(width, height) < 0:
            raise UserError(f"{path}: annotation {number} has an impossible box, {one['bbox']}.")
        rows.append((image, str(label), score, x, y, x + width, y + height))
    frame = pd.DataFrame(rows, columns=["image", "label", "score", *BOX])
    return frame.astype({"image": "str", "label": "str"} | dict.fromkeys(["score", *BOX], float))
