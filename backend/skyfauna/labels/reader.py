"""Read labels in any format, or from a survey that a person has reviewed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import Location, existing, files_under
from skyfauna.imagery.mosaic import mosaic_at
from skyfauna.imagery.pixels import Image
from skyfauna.labels.boxes import Labels, inside, read_json, read_xml, size_of
from skyfauna.labels.coco import coco_of
from skyfauna.labels.layer import read_drawn, read_places, with_pixel_boxes
from skyfauna.labels.table import names_images, read_label_table
from skyfauna.labels.tiles import on_mosaic
from skyfauna.labels.tools import is_labelme, read_cvat, read_dotdotgoose, read_labelme
from skyfauna.labels.voc import read_voc
from skyfauna.labels.yolo import read_yolo
from skyfauna.layers import schema
from skyfauna.layers.reader import Source, read_layers
from skyfauna.layers.schema import BOX
from skyfauna.survey.pictures import Sources
from skyfauna.survey.reader import Surveyish, open_survey
from skyfauna.survey.review import COMPLETE
from skyfauna.survey.survey import Survey
from skyfauna.tables import is_table


def labels_on(source: Surveyish, survey: Survey) -> Labels:
    """Read labels in any format, and match them to a survey's images.

    `boxes` has each label's `image`, `label` and pixel box, which for a point has no size.
    `complete` lists the images that the labels cover. Others keep the labels' own names.
    """
    rows = survey.coverage if len(survey.coverage) else survey.detections
    seen = (survey.images(schema.PROCESSED) or set(rows["image"])) - survey.images(schema.FAILED)
    sources, images = Sources(survey), sorted(set(rows["image"]))
    dates = dict(rows.reindex(columns=["image", "date"]).dropna().itertuples(index=False))

    def opened() -> list[Image]:
        found = [*map(sources.at, sorted(seen))]
        for image in found:
            image.date = dates.get(image.location)
        return found

    labels = read_labels(source, images, opened)
    boxes = labels.boxes.reset_index(drop=True)
    for image, drawn in boxes[boxes[BOX].isna().any(axis=1)].groupby("image"):
        boxes.loc[drawn.index, BOX] = with_pixel_boxes(
            drawn, Sources(labels.survey or survey).at(image)
        )
    tiles = [file for image in images for file in _files(image)]
    labels = replace(labels, boxes=boxes).on(sorted({*images, *tiles}))
    for mosaic in filter(None, map(mosaic_at, images)):
        labels = on_mosaic(labels, mosaic, str(source))
    return labels


def read_labels(
    source: Surveyish, imagery: Sequence[str] = (), opened: Callable[[], Sequence[Image]] = list
) -> Labels:
    """Read labels. Named images are also looked for in `imagery`.

    `opened` opens the imagery. It is called only for labels in map coordinates.
    """
    if isinstance(source, Survey):
        return _reviewed(open_survey(source))
    return inside_images(read_unchecked(source, imagery, opened), Source.of(source).path)


def inside_images(labels: Labels, source: Path) -> Labels:
    """Check each box against the size of its image, as `inside` does."""
    if labels.survey or "animal" in labels.boxes:  # these came from a map, through their images
        return labels
    return replace(labels, boxes=inside(labels.boxes, _size_on_disk, source))


def _size_on_disk(image: str) -> tuple[int, int] | None:
    """None for a URL, which is not fetched only to learn its size."""
    return size_of(image) if os.path.isfile(image) else None  # noqa: PTH113


def read_unchecked(
    source: Location, imagery: Sequence[str], opened: Callable[[], Sequence[Image]]
) -> Labels:
    """Labels in any format, for a caller that opens the images and checks the boxes itself."""
    path = existing(Source.of(source).path)
    suffix, among = path.suffix.lower(), [file for image in imagery for file in _files(image)]
    if path.is_dir() or suffix in (".yaml", ".yml", ".names"):
        return _in_folder(path if path.is_dir() else path.parent, among)
    if suffix == ".pnt":
        return read_dotdotgoose(path, among)
    if suffix == ".xml":
        if (root := read_xml(path)).tag == "annotations":
            return read_cvat(root, path, among)
        if not (labels := read_voc([path], path.parent, among)).complete:
            raise UserError(f"{path} is neither VOC nor CVAT labels.")
        return labels
    if suffix == ".json":
        if is_labelme(data := read_json(path)):
            return read_labelme([path], path, among)
        if not (isinstance(data, dict) and data.get("type") == "FeatureCollection"):
            return coco_of(data, path, among).as_labels()
    if is_table(path):
        if not imagery or names_images(path):
            return read_label_table(path, among)
        return read_places(path, opened())
    layers = read_layers(source, "detections").frames
    if "image" in layers["detections"] and ("coverage" in layers or not imagery):
        return _reviewed(open_survey(source))
    if not imagery:
        raise UserError(
            f"{path} does not say what was counted. Give its raster or photos: --imagery."
        )
    return read_drawn(layers["detections"], path, opened())


def _files(image: str) -> list[str]:
    return [tile.location for tile in mosaic.tiles] if (mosaic := mosaic_at(image)) else [image]


def _in_folder(folder: Path, among: Sequence[str]) -> Labels:
    files = files_under(folder)

    def ending(suffix: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() == suffix]

    readers: tuple[Callable[[], Labels], ...] = (
        lambda: read_voc(ending(".xml"), folder, among),
        lambda: read_yolo(files, folder, among),
        lambda: read_labelme(ending(".json"), folder, among),
    )
    for read in readers:
        if (labels := read()).complete:
            return labels
    raise UserError(
        f"{folder} holds no YOLO or VOC labels, nor LabelMe's. For another format, name its file."
    )


def _reviewed(survey: Survey) -> Labels:
    rows, images = survey.detections, {key: image for image, key in survey.keys.items()}
    review, complete = survey.review, survey.complete_images

    def regions(verdicts: pd.DataFrame) -> pd.DataFrame:
        named = verdicts.assign(image=verdicts["image_hash"].map(images))
        return named.dropna(subset="image")[["image", *BOX]]

    ticks = review.rows[review.rows["verdict"] == COMPLETE].dropna(subset=BOX)
    windows = regions(ticks[review.complete(ticks)]).drop_duplicates()
    # Rows with no score, as in another tool's layer, count as a person's labels.
    by_hand = rows["score"].isna() & (rows["status"] == schema.UNREVIEWED)
    columns = ["image", "label", *BOX, "geometry"]
    accepted, rejected = (rows["status"] == status for status in (schema.ACCEPTED, schema.REJECTED))
    return Labels(
        rows[accepted | by_hand][columns],
        complete,
        rows[rejected][columns],
        survey,
        regions(review.audited),
        windows=windows[~windows["image"].isin(complete)],
    )
