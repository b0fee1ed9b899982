"""True boxes, from a COCO file or from a detections layer that a person has reviewed."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from skyfauna.files import Location
from skyfauna.labels.coco import read_coco
from skyfauna.layers import schema
from skyfauna.layers.reading import as_detections, read_layers
from skyfauna.layers.reviews import reviews_of
from skyfauna.layers.schema import BOX


@dataclass(frozen=True)
class Labels:
    boxes: pd.DataFrame
    """`image`, `label` and the pixel box of each animal."""
    complete: list[str]
    """The images in which every animal has a box."""


def read_labels(source: Location) -> Labels:
    """A layer's complete images are those marked so or, if none is, those with each box judged."""
    if Path(source).suffix.lower() == ".json":
        coco = read_coco(Path(source))
        return Labels(coco.boxes, list(coco.image_ids))
    layers = read_layers(source, "detections")
    rows = layers.frames["detections"] = as_detections(layers.frames["detections"], source)
    reviews = reviews_of(layers)
    complete = set(reviews["image"][reviews["verdict"] == "complete"])
    judged = set(rows["image"]) - set(rows["image"][rows["status"] == schema.UNREVIEWED])
    accepted = pd.DataFrame(rows[rows["status"] == schema.ACCEPTED].dropna(subset=BOX))
    return Labels(accepted[["image", "label", *BOX]], sorted(complete or judged))
