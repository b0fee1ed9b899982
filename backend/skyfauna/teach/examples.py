"""Read label files and reviewed surveys into the training set for `teach` and `train`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from skyfauna.errors import ImageError, UserError
from skyfauna.events import SILENT, Reporter
from skyfauna.files import Location, several
from skyfauna.geometry import Array, areas, centred_in, centres, longer_sides, shared_areas
from skyfauna.imagery.folders import image_files
from skyfauna.imagery.pixels import Image, Window
from skyfauna.intake.imagery import Imagery, add_photos, open_imagery, tiles_joined
from skyfauna.labels.boxes import Labels
from skyfauna.labels.layer import with_pixel_boxes
from skyfauna.labels.reader import read_labels
from skyfauna.layers.schema import BOX, PROCESSED
from skyfauna.settings import DetectSettings, FootprintSettings, LabelSettings
from skyfauna.species import look_up
from skyfauna.survey.pictures import Sources
from skyfauna.survey.reader import Surveyish
from skyfauna.survey.survey import Survey
from skyfauna.teach.cutout import Cutout
from skyfauna.teach.patches import Example, TrainingSet, boxes_cut_animals, typical_length_px
from skyfauna.teach.points import size_at

_BOX_PER_LENGTH = 0.8  # the side of the square around a point label, in body lengths. A guess
_MIN_MARGIN_PX = 32  # around a checked window, so an animal at its edge is shown whole. A guess


def read_training_set(
    sources: Sequence[Surveyish],
    settings: LabelSettings,
    unlabelled: int = 0,
    reporter: Reporter = SILENT,
) -> TrainingSet:
    """The training set in these sources, with point labels turned into boxes.

    It also takes up to `unlabelled` unmarked images from each reviewed survey.
    """
    sources = several(sources)
    all_labels = [_read(source, settings.imagery) for source in sources]
    for caution in (caution for labels in all_labels for caution in labels.cautions):
        reporter.warning(caution)
    names = pd.concat([labels.boxes["label"] for labels in all_labels]).str.strip()
    if names.empty:
        raise UserError(f"{sources[0]} marks no animals. Accept some detections, or draw boxes.")
    classes = names[~names.str.casefold().duplicated()].tolist()
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    examples = [
        one
        for source, labels in enumerate(all_labels)
        for one in _examples(labels, numbers, source)
    ]
    if not any(len(one.boxes) for one in examples):
        raise UserError(
            f"{sources[0]} marks animals only in audited images, which a model must not learn "
            "from. Review some others."
        )
    known = [one.image.gsd_m for one in examples if len(one.boxes)]
    gsd_m = settings.gsd or (float(np.median(known)) if all(known) else None)  # type: ignore[arg-type]
    boxes, kinds = (
        np.concatenate([getattr(one, n) for one in examples]) for n in ("boxes", "labels")
    )
    points = areas(boxes) == 0

    @cache
    def point_px(label: int) -> float:
        """The side in pixels of the box to give this class's point labels."""
        if settings.box_size:
            return settings.box_size
        if (boxed := ~points & (kinds == label)).any():
            return typical_length_px(boxes[boxed])
        own = [(one.image, centres(one.boxes[one.labels == label])) for one in examples]
        marked = [(image, places) for image, places in own if len(places)]
        if measured := size_at(marked, settings.device):
            return measured
        if gsd_m and (species := look_up(classes[label])).has_own_length:
            return _BOX_PER_LENGTH * species.length_m / gsd_m
        if points.all():
            raise UserError(
                "The detector sees no animal at the point labels, so their size is unknown. "
                "Give --box-size in pixels."
            )
        return typical_length_px(boxes)

    examples = [_with_boxes(one, point_px) for one in examples]
    length_px = typical_length_px(np.vstack([one.boxes for one in examples]))
    surveys = (labels.survey.record.detect or {} for labels in all_labels if labels.survey)
    match = "centre" if points.any() else "iou"
    others = [one for labels in all_labels for one in _unlabelled(labels, unlabelled)]
    return TrainingSet(examples, classes, length_px, gsd_m, match, next(surveys, {}), others)


def _read(source: Surveyish, imagery: Location | None) -> Labels:
    def opened() -> list[Image]:
        sources = tiles_joined(several(imagery), SILENT)
        return open_imagery(sources, DetectSettings(), FootprintSettings(), SILENT).readable()

    files = image_files(imagery) if imagery else []
    labels = read_labels(source, files, opened)
    return labels if labels.survey else labels.on(files)


def _unlabelled(labels: Labels, most: int) -> list[Example]:
    """Up to `most` images of a reviewed survey that nobody marked or audited, if readable."""
    if not (most and labels.survey):
        return []
    seen = {
        *labels.complete,
        *(
            image
            for rows in (labels.boxes, labels.rejected, labels.audited, labels.windows)
            for image in rows["image"]
        ),
    }
    others = sorted(labels.survey.images(PROCESSED) - seen)
    examples = []
    for location in others[:: math.ceil(len(others) / most) or 1]:
        with suppress(UserError, ImageError):
            examples += [Example.empty(image, False) for image in images_of([location], labels)]
    return examples


def _with_boxes(example: Example, point_px: Callable[[int], float]) -> Example:
    boxes, points = example.boxes.copy(), areas(example.boxes) == 0
    for label in set(example.labels[points]):
        own = points & (example.labels == label)
        reach = np.array([-1, -1, 1, 1]) * point_px(label) / 2
        boxes[own] = np.tile(centres(boxes[own]), 2) + reach
    return replace(example, boxes=boxes)


def images_of(locations: Sequence[Location], labels: Labels | None = None) -> list[Image]:
    """Raises if any image is unreadable, so that a model never silently learns from fewer."""
    survey = (labels and labels.survey) or Survey()
    imagery, settings, footprints = Imagery(), survey.record.as_surveyed, survey.footprints
    add_photos(imagery, footprints[footprints["image"].isin(locations)], settings.thermal)
    done = {image.location for image in imagery.images}
    if rest := [location for location in locations if location not in done]:
        more = open_imagery(
            rest, settings, FootprintSettings(align=False), SILENT
        )  # only sizes matter
        imagery.images += more.images
        imagery.unused += more.unused
    return [*map(Sources(survey).unchanged, imagery.readable())]


def _examples(labels: Labels, numbers: dict[str, int], source: int) -> list[Example]:
    """An example per labelled image and per checked window. Audited ground is left out."""
    marked, rejected = (
        dict(list(rows.groupby("image"))) for rows in (labels.boxes, labels.rejected)
    )
    parts: list[Example] = []
    examples, nothing, complete = [], labels.boxes.iloc[:0], set(labels.complete)
    for image in images_of(
        sorted({*marked, *rejected, *complete, *labels.windows["image"]}), labels
    ):
        rows = marked.get(image.location, nothing)
        classes = rows["label"].str.strip().str.casefold().map(numbers).to_numpy(int)
        wrong = with_pixel_boxes(rejected.get(image.location, nothing), image)
        boxes = with_pixel_boxes(rows, image)
        if ((centres(boxes) < 0) | (centres(boxes) > image.whole.size)).any():
            raise ImageError(
                image.location, f"a label lies outside its {image.width} x {image.height} pixels"
            )
        audited, windows = (
            rows[BOX][rows["image"] == image.location].to_numpy(float)
            for rows in (labels.audited, labels.windows)
        )
        if (audited == image.whole).all(1).any():
            continue
        example = Example(image, boxes, classes, wrong, image.location in complete, source)
        windows = windows[~(windows[:, None] == audited).all(2).any(1)]
        margin_px = round(max(longer_sides(boxes).max(initial=0) / 2, _MIN_MARGIN_PX))
        parts += [_in_window(example, window, audited, margin_px) for window in windows]
        if len((rest := example.without(np.vstack([audited, windows]))).marks) or not len(windows):
            examples.append(rest)
    cut = boxes_cut_animals([one for one in examples if one.complete])
    return [*(replace(one, boxes_cut_animals=cut) for one in examples), *parts]


def _in_window(example: Example, ground: Array, audited: Array, margin_px: int) -> Example:
    """A fully checked window as a small, complete image. Its margin is marked unknown."""
    cutout = Cutout(
        example.image, Window.covering(ground[:2], ground[2:], example.image.whole.size), margin_px
    )
    shift, (width, height) = np.tile(cutout.window[:2], 2), cutout.whole.size
    x0, y0, x1, y1 = ground - shift
    margin = np.array(
        [[0, 0, x0, height], [x1, 0, width, height], [0, 0, width, y0], [0, y1, width, height]]
    )
    inside, wrong = (centred_in(boxes, ground) for boxes in (example.boxes, example.rejected))
    boxes, rejected = example.boxes[inside] - shift, example.rejected[wrong] - shift
    part = Example(cutout, boxes, example.labels[inside], rejected, True, example.source)
    return part.without(
        np.vstack([margin[areas(margin) > 0], audited[shared_areas(audited, ground) > 0] - shift])
    )
