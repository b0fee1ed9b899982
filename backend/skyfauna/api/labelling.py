"""The import-labels and evaluate commands."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from skyfauna.api.results import Result, by_label, counted, save
from skyfauna.detect.interface import Boxes
from skyfauna.detect.layer import boxes_on_map, coverage_layer, detections_layer, layer_crs
from skyfauna.detect.outcomes import Part
from skyfauna.detect.scanning import Scan
from skyfauna.errors import ImageError, UserError
from skyfauna.evaluate.metrics import outside_crowds, score
from skyfauna.events import QUIET, Reporter, some
from skyfauna.files import Location, match_images
from skyfauna.footprints.layer import footprints_layer, views_of
from skyfauna.footprints.placing import place_photos
from skyfauna.footprints.view import View
from skyfauna.geometry import areas
from skyfauna.imagery.finding import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.labels.reviewed import read_labels
from skyfauna.layers import schema
from skyfauna.layers.reading import (
    Layers,
    Source,
    read_detections,
    read_footprints,
)
from skyfauna.layers.schema import BOX
from skyfauna.layers.writing import check_layers_output
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import EvaluateSettings, FootprintSettings


class _Absent(Image):
    """A labelled image that cannot be opened. A footprint is enough to place its boxes."""

    def __init__(self, location: str, view: View | None) -> None:
        self.location, self.georeference, self.thermal = location, view, False
        self.width, self.height = (view.lens.width, view.lens.height) if view else (1, 1)

    def opened(self, zoom: float = 1) -> NoReturn:
        raise ImageError(self.location, "it is missing")

    content_hash = opened


def import_labels(
    labels: Location,
    output: Location,
    footprints: Location | None = None,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Put labelled boxes on the map. Boxes with no score are a person's, and so accepted."""
    output = Path(output)
    check_layers_output(output, [labels, footprints])
    if (given := read_labels(labels)).layers:
        raise UserError(f"{labels} is on the map already. Give COCO, YOLO, VOC or CSV labels.")
    if footprints:
        placed = read_footprints(footprints)
    else:
        placed = footprints_layer(
            place_photos([*filter(is_photo, given.complete)], placement, reporter)
        )
    known, views = match_images(given.complete, placed["image"]), views_of(placed)
    if footprints and not known:
        raise UserError(f"{footprints} has none of the images in {labels}.")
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
    frames = {"detections": detections, "coverage": coverage}
    crowded = sorted({images[name].location for name in given.crowds["image"]})
    coverage["complete"] = given.boxes["score"].isna().all() & ~coverage["image"].isin(crowded)
    if crowded:
        reporter.warning(
            f"Regions marked iscrowd are not counted, so {some([Path(n).name for n in crowded])} "
            "hold more animals than boxes, and are not marked complete."
        )
    if views:
        frames["footprints"] = placed
    summary = f"{by_label(detections, 'detection')} in {counted(len(images), 'image')}."
    shown = save(Layers(frames, {"import-labels": {"labels": Path(labels).name}}), output)
    return Result([summary], {"detections": len(detections), "images": len(images)}, output, shown)


def _image(location: str, views: dict[str, View]) -> Image:
    try:
        return Photo(location, views.get(location)) if is_photo(location) else Raster(location)
    except ImageError:
        return _Absent(location, views.get(location))


def evaluate(
    detections: Location,
    labels: Location,
    output: Location | None = None,
    matching: EvaluateSettings = EvaluateSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Score detections against true labels, on the images that have both."""
    if output:
        check_output(
            Path(output), [Source.of(source).path for source in (detections, labels)], (".json",)
        )
    truth = read_labels(labels)
    if not truth.complete:
        raise UserError(f"{labels} has no image that is marked complete.")
    if truth.boxes[BOX].isna().any(axis=None):
        raise UserError(f"{labels} has shapes drawn on the map. Scoring needs pixel boxes.")
    if Path(detections).suffix.lower() == ".json":
        found = read_results(Path(detections), read_coco(Path(labels)))
        processed = [*truth.complete, *found["image"]]
        found = found.assign(
            image=found["image"].replace(match_images(found["image"], truth.complete))
        )
    else:
        found, processed = _from_layer(detections, truth.complete)
    images = sorted(set(truth.complete) & set(processed))
    if not images:
        raise UserError(f"{detections} covers none of the images in {labels}.")
    if missed := sorted(set(truth.complete) - set(images)):
        names = some([Path(image).name for image in missed])
        reporter.warning(f"These labelled images were not processed, and are left out: {names}.")
    found = outside_crowds(found, truth.boxes, truth.crowds, matching)
    figures = score(found, truth.boxes, images, matching) | {"unprocessed": len(missed)}
    if output:
        with replacing(Path(output)) as scratch:
            scratch.write_text(json.dumps(figures, indent=2), encoding="utf-8")
    shown = {
        name: "n/a" if value is None else f"{value:.3f}"
        for name, value in figures.items()
        if not isinstance(value, str | dict)
    }
    summary = [
        f"{figures['found']:,} found against {figures['true']:,} true in "
        f"{counted(len(images), 'image')}, matched by {matching.match}.",
        "AP50 {ap50} whatever the label, mAP50 {map50} by label.".format(**shown),
        "Precision {precision}, recall {recall}, F1 {f1}, count RMSE {count_rmse} an image.".format(
            **shown
        ),
        "The best F1 is {best_f1}, at threshold {best_threshold}.".format(**shown),
    ]
    return Result(summary, figures, Path(output) if output else None)


def _from_layer(source: Location, labelled: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The detections that stand and the images that were processed, by the labels' names."""
    frames = read_detections(source).frames
    found = frames["detections"]
    found = found[found["status"] != schema.REJECTED]
    if found[BOX].isna().any(axis=None):
        raise UserError(f"{source} needs pixel boxes in the fields {', '.join(BOX)}.")
    coverage = frames.get("coverage")
    names = match_images(found["image"] if coverage is None else coverage["image"], labelled)
    if coverage is None:
        processed = labelled if names or found.empty else []
    else:
        done = set(coverage["image"][coverage["state"] == schema.PROCESSED])
        done -= set(coverage["image"][coverage["state"] == schema.FAILED])
        processed = [names[image] for image in done if image in names]
    return found.assign(image=found["image"].map(names)), processed
