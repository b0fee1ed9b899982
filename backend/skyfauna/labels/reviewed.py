"""A person's labels, from any format or from a detections layer that they have reviewed."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import existing
from skyfauna.labels.boxes import as_table
from skyfauna.labels.coco import read_coco
from skyfauna.labels.table import read_label_table
from skyfauna.labels.voc import read_voc
from skyfauna.labels.yolo import read_yolo
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.opening import Surveyish, open_survey
from skyfauna.survey.survey import Survey
from skyfauna.tables import is_table


@dataclass(frozen=True)
class Labels:
    boxes: pd.DataFrame
    """`image`, `label` and the pixel box of each animal. A drawn one has only `geometry`."""
    complete: list[str]
    """The images in which every animal outside a crowd has a box."""
    rejected: pd.DataFrame = field(default_factory=lambda: as_table([]))
    survey: Survey | None = None
    """The one that was reviewed."""
    audited: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """The images and windows from which no model may learn: a random audit's, and the crowds."""
    crowds: pd.DataFrame = field(default_factory=lambda: as_table([]))
    """Regions whose animals were not marked one by one."""


def read_labels(source: Surveyish) -> Labels:
    if isinstance(source, Survey):
        return _reviewed(open_survey(source))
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
    return Labels(*read_label_table(path)) if is_table(path) else _reviewed(open_survey(source))


def _reviewed(survey: Survey) -> Labels:
    rows, images = survey.detections, {key: image for image, key in survey.keys.items()}
    audited = survey.review.audited
    audited = audited.assign(image=audited["image_hash"].map(images)).dropna(subset="image")
    # Another tool's layer, with no scores, is a person's work as it stands.
    by_hand = rows["score"].isna() & (rows["status"] == schema.UNREVIEWED)
    columns = ["image", "label", *BOX, "geometry"]
    accepted, rejected = (rows["status"] == status for status in (schema.ACCEPTED, schema.REJECTED))
    return Labels(
        rows[accepted | by_hand][columns],
        survey.complete_images,
        rows[rejected][columns],
        survey,
        audited[["image", *BOX]],
    )
