"""A person's labels, from any format or from a detections layer that they have reviewed."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import Location
from skyfauna.labels import formats
from skyfauna.labels.coco import read_coco
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers, read_detections
from skyfauna.layers.schema import BOX
from skyfauna.layers.verdicts import complete_images, reviews_of
from skyfauna.tables import is_table


@dataclass(frozen=True)
class Labels:
    boxes: pd.DataFrame
    """`image`, `label` and the pixel box of each animal. A drawn one has only `geometry`."""
    complete: list[str]
    """The images in which every animal has a box."""
    rejected: pd.DataFrame = field(default_factory=lambda: formats.as_table([]))
    layers: Layers | None = None
    """The file that was reviewed."""
    audited: pd.DataFrame = field(default_factory=lambda: formats.as_table([]))
    """The images and windows of any random audit, from which no model may learn."""


def read_labels(source: Location) -> Labels:
    path = Path(source)
    if path.suffix.lower() == ".json":
        coco = read_coco(path)
        return Labels(coco.boxes, list(coco.image_ids))
    if is_table(path):
        rows, images = formats.read_points(path)
    elif path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        folder = path if path.is_dir() else path.parent
        rows, images = formats.read_voc(folder)
        if not images:
            rows, images = formats.read_yolo(folder)
        if not images:
            raise UserError(f"{folder} holds no YOLO or VOC labels.")
    else:
        return _reviewed(source)
    return Labels(formats.as_table(rows), images)


def _reviewed(source: Location) -> Labels:
    layers = read_detections(source)
    rows, reviews = layers.frames["detections"], reviews_of(layers)
    audited = reviews[reviews["verdict"] == "audit"]
    if (coverage := layers.frames.get("coverage")) is not None:
        coverage = schema.conform(coverage, schema.COVERAGE)
        images = coverage[["image", "image_hash"]].drop_duplicates()
        audited = audited.drop(columns="image").merge(images, on="image_hash")
    # Another tool's layer, with no scores, is a person's work as it stands.
    by_hand = rows["score"].isna() & (rows["status"] == schema.UNREVIEWED)
    columns = ["image", "label", *BOX, "geometry"]
    accepted, rejected = (rows["status"] == status for status in (schema.ACCEPTED, schema.REJECTED))
    return Labels(
        rows[accepted | by_hand][columns],
        complete_images(layers),
        rows[rejected][columns],
        layers,
        audited[["image", *BOX]],
    )
