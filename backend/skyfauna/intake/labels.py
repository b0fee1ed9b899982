"""Labelled boxes as a survey."""

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import numpy as np

from skyfauna.detect.interface import Boxes
from skyfauna.detect.layer import boxes_on_map, coverage_layer, detections_layer, layer_crs
from skyfauna.detect.outcomes import Part
from skyfauna.detect.scanner import Scan
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Reporter, some
from skyfauna.files import Location
from skyfauna.footprints.layer import footprints_layer, views_of
from skyfauna.footprints.placing import place_photos
from skyfauna.footprints.view import View
from skyfauna.geometry import areas
from skyfauna.imagery.finding import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.intake.footprints import matched_footprints
from skyfauna.labels.reviewed import read_labels
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.settings import FootprintSettings
from skyfauna.survey.opening import Surveyish, with_labels_logged
from skyfauna.survey.survey import Survey


class _Absent(Image):
    """A labelled image that cannot be opened. A footprint is enough to place its boxes."""

    def __init__(self, location: str, view: View | None) -> None:
        self.location, self.georeference, self.thermal = location, view, False
        self.width, self.height = (view.lens.width, view.lens.height) if view else (1, 1)

    def opened(self, zoom: float = 1) -> NoReturn:
        raise ImageError(self.location, "it is missing")

    content_hash = opened


def survey_of_labels(
    labels: Location, footprints: Surveyish | None, placement: FootprintSettings, reporter: Reporter
) -> Survey:
    if (given := read_labels(labels)).survey:
        raise UserError(f"{labels} is on the map already. Give COCO, YOLO, VOC or CSV labels.")
    if footprints:
        placed, known = matched_footprints(given.complete, footprints, str(labels))
    else:
        shots = place_photos([*filter(is_photo, given.complete)], placement, reporter)
        placed, known = footprints_layer(shots), {}
    views = views_of(placed)
    images = {name: _image(known.get(name, name), views) for name in given.complete}
    crs = layer_crs(images.values())
    rows, scans, boxes_of = [], [], given.boxes.groupby("image").indices
    points = not areas(given.boxes[BOX].to_numpy()).any()
    for name, image in images.items():
        boxes = given.boxes.iloc[boxes_of.get(name, [])]
        xyxy, scores, content_hash = boxes[BOX].to_numpy(), boxes["score"].to_numpy(), None
        with suppress(ImageError):
            content_hash = image.content_hash()
        scans.append(
            Scan(
                image,
                Boxes(xyxy),
                [Part(image.whole, schema.PROCESSED, valid_share=1)],
                content_hash,
            )
        )
        if len(boxes):
            status = np.where(np.isnan(scores), schema.ACCEPTED, schema.UNREVIEWED)
            details = {
                "label": boxes["label"].to_numpy(),
                "score": np.nan_to_num(scores, nan=1),
                "status": status,
            }
            rows.append(
                boxes_on_map(image, xyxy, crs, points).assign(image=image.location, **details)
            )
    if loose := [Path(name).name for name, image in images.items() if not image.georeference]:
        where = "are in pixel space" if crs == schema.PIXEL_SPACE else "have no geometry"
        reporter.warning(f"No georeference for {some(loose)}. Their boxes {where}.")
    detections = detections_layer(rows, crs)
    coverage = coverage_layer(scans, [], crs, "labelled")
    crowded = sorted({images[name].location for name in given.crowds["image"]})
    coverage["complete"] = given.boxes["score"].isna().all() & ~coverage["image"].isin(crowded)
    if crowded:
        reporter.warning(
            f"Regions marked iscrowd are not counted, so {some([Path(n).name for n in crowded])} "
            "hold more animals than boxes, and are not marked complete."
        )
    survey = Survey(detections, coverage=coverage, footprints=placed if views else placed[:0])
    return with_labels_logged(survey.noting(imported={"labels": Path(labels).name}))


def _image(location: str, views: dict[str, View]) -> Image:
    try:
        return Photo(location, views.get(location)) if is_photo(location) else Raster(location)
    except ImageError:
        return _Absent(location, views.get(location))
