"""A person's labels, from any format or from a detections layer that they have reviewed."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import Location, existing
from skyfauna.labels.boxes import as_table
from skyfauna.labels.coco import read_coco
from skyfauna.labels.table import read_label_table
from skyfauna.labels.voc import read_voc
from skyfauna.labels.yolo import read_yolo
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
    """The images in which every animal outside a crowd has a box."""
    rejected: pd.DataFrame = field(default_factory=lambda: as_table([]))
    layers: Layers | None = None
    """The file that was reviewed."""
    audited: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """The images and windows from which no model may learn: a random audit's, and the crowds."""
    crowds: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """Regions whose animals were not marked one by one."""


def read_labels(source: Location) -> Labels:
    path = Path(source)
    if path.suffix.lower() == ".json":
        coco = read_coco(path)
        return Labels(coco.boxes, list(coco.image_ids), audited=coco.crowds, crowds=coco.crowds)
    if path.is_dir() or path.suffix.lower() in (".yaml", ".yml", ".names"):
        folder = path if path.is_dir() else existing(path).parent
        boxes, images = read_voc(folder)
        if not images:
            boxes, images = read_yolo(folder)
        if not images:
            raise UserError(f"{folder} holds no YOLO or VOC labels.")
        return Labels(boxes, images)
    return Labels(*read_label_table(path)) if is_table(path) else _reviewed(source)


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
