"""Turn a file of labels into a survey."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.detect.interface import Boxes
from skyfauna.detect.layer import boxes_on_map, coverage_layer, detections_layer, layer_crs
from skyfauna.detect.outcomes import Job, Part
from skyfauna.detect.scanner import Scan
from skyfauna.detect.tile_reader import TileReader
from skyfauna.detect.tiles import Tiling
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Reporter, some, track
from skyfauna.files import Location
from skyfauna.footprints.layer import footprints_layer, views_of
from skyfauna.footprints.stage import place_photos
from skyfauna.footprints.view import View
from skyfauna.geometry import areas
from skyfauna.imagery.folders import image_files, is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.intake.dates import set_dates
from skyfauna.intake.footprints import matched_footprints
from skyfauna.intake.imagery import Imagery, open_imagery, tiles_joined
from skyfauna.labels.boxes import Labels, inside
from skyfauna.labels.reader import read_unchecked
from skyfauna.layers import schema
from skyfauna.layers.reader import Source, read_footprints
from skyfauna.layers.schema import BOX
from skyfauna.settings import DetectSettings, FootprintSettings, ImportSettings
from skyfauna.survey.reader import Surveyish, open_survey
from skyfauna.survey.review import ADD, COMPLETE, END, FROM_LABELS, SAME, Review, now
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text

_WINDOW_PX = 2048  # the side of the windows in which the edge of a raster's data is traced. A guess
_SHOWN_PX = 512  # the side to which each window is reduced for that. A guess
_HASH_THREADS = 2  # a guess at what a laptop's disk can feed


class _Absent(Image):
    """A labelled image that cannot be opened. A footprint is enough to place its boxes."""

    def __init__(self, location: str, view: View | None) -> None:
        self.location, self.georeference, self.thermal = location, view, False
        self.width, self.height = (view.lens.width, view.lens.height) if view else (1, 1)

    def opened(self, zoom: float = 1) -> NoReturn:
        raise ImageError(self.location, "it is missing")

    content_hash = opened


def survey_of_labels(
    labels: Location,
    imagery: Sequence[Location],
    footprints: Surveyish | None,
    settings: ImportSettings,
    placement: FootprintSettings,
    reporter: Reporter,
) -> Survey:
    given, images, placed = _read(labels, imagery, footprints, settings, placement, reporter)
    for caution in given.cautions:
        reporter.warning(caution)
    crs = layer_crs(images.values())
    marks = given.boxes.reindex(columns=["image", "label", "score", "reviewer", "animal", *BOX])
    rows, scans = _on_the_map(marks, images, crs, reporter)
    if loose := [Path(name).name for name, image in images.items() if not image.georeference]:
        where = "are in pixel space" if crs == schema.PIXEL_SPACE else "have no geometry"
        reporter.warning(f"No georeference for {some(loose)}. Their boxes {where}.")
    crowded = {images[name].location for name in given.crowds["image"]}
    if crowded:
        names = some(sorted(Path(name).name for name in crowded))
        reporter.warning(
            f"Regions marked iscrowd are not counted, so {names} hold more animals than boxes, and "
            "are not marked complete."
        )
    detections = detections_layer([rows], crs)
    survey = Survey(
        detections.drop(columns=["reviewer", "animal"], errors="ignore").assign(
            detected_as=detections["label"].where(detections["score"].notna()),
            length_m=detections["length_m"].where(detections["length_m"] > 0),
            status=detections["status"].mask(detections["score"].isna(), schema.ACCEPTED),
        ),
        coverage=coverage_layer(scans, [], crs, "labelled"),
        footprints=placed if views_of(placed) else placed[:0],
    )
    by_hand = marks["score"].isna().all()
    if marks.empty:
        reporter.warning(
            f"{labels} has no animals, so its images are taken to have been searched by a person "
            "and found empty."
        )
    complete = [one.location for one in images.values() if by_hand and one.location not in crowded]
    verdicts = _verdicts(survey, detections, complete)
    named = verdicts["reviewer"].dropna().unique()
    author = given.author or (named[0] if len(named) == 1 else None)
    verdicts["reviewer"] = settings.reviewer or verdicts["reviewer"].where(pd.notna, author)
    survey = replace(survey, review=Review().then(verdicts.assign(origin=FROM_LABELS), now()))
    return open_survey(survey).noting(imported={"labels": Source.of(labels).path.name})


def _on_the_map(
    marks: pd.DataFrame, images: dict[str, Image], crs: CRS, reporter: Reporter
) -> tuple[pd.DataFrame, list[Scan]]:
    """The labels with their geometry, in the order of the images, and a Scan of each image."""
    xyxy, groups = marks[BOX].to_numpy(float), marks.groupby("image").indices
    rows_of = {name: groups.get(name, np.empty(0, int)) for name in images}
    lengths_m, shapes = np.full(len(marks), np.nan), np.full(len(marks), None)
    points, pool = not areas(xyxy).any(), ThreadPoolExecutor(_HASH_THREADS)
    try:
        hashes = pool.map(_hash_of, images.values())  # the files are read while boxes are placed
        for name, own in rows_of.items():
            if len(own):
                drawn = boxes_on_map(images[name], xyxy[own], crs, points)
                lengths_m[own], shapes[own] = drawn["length_m"], drawn["geometry"]
        read = track(zip(images, hashes, strict=True), len(images), "Reading the imagery", reporter)
        scans = [
            Scan(images[name], Boxes(xyxy[rows_of[name]]), _parts(images[name]), content_hash)
            for name, content_hash in read
        ]
    finally:
        pool.shutdown(cancel_futures=True)
    rows = marks.assign(
        **dict(zip(BOX, xyxy.round(2).T, strict=True)),
        image=marks["image"].map({name: image.location for name, image in images.items()}),
        length_m=lengths_m,
        geometry=shapes,
    )
    return rows.iloc[np.concatenate([np.empty(0, int), *rows_of.values()])], scans


def _hash_of(image: Image) -> str | None:
    with suppress(ImageError):
        return image.content_hash()
    return None


def _read(
    labels: Location,
    imagery: Sequence[Location],
    footprints: Surveyish | None,
    settings: ImportSettings,
    placement: FootprintSettings,
    reporter: Reporter,
) -> tuple[Labels, dict[str, Image], GeoDataFrame]:
    """Read the labels, open their images (keyed by the labels' names), and place the photos."""
    files = [file for source in imagery for file in image_files(source)]
    beneath = Imagery()

    def opened() -> list[Image]:
        nonlocal beneath
        sources = [*([footprints] if footprints else []), *tiles_joined(imagery, reporter)]
        beneath = open_imagery(sources, DetectSettings(date=settings.date), placement, reporter)
        return beneath.readable()

    if footprints and not files:
        own = (
            footprints.footprints if isinstance(footprints, Survey) else read_footprints(footprints)
        )
        files = own["image"].tolist()
    if (given := read_unchecked(labels, files, opened)).survey:
        raise UserError(
            f"{labels} is a layer. Give the rasters or photos that it counts with --imagery."
        )
    if beneath.images:
        uncounted = {image.location for image in beneath.readable()}.difference(given.complete)
        images = {one.location: one for one in beneath.images if one.location not in uncounted}
        return given, images, beneath.placed[~beneath.placed["image"].isin(uncounted)]
    if imagery:
        given = _within(given, files, str(labels), reporter)
    if footprints:
        placed, known = matched_footprints(given.complete, footprints, str(labels))
    else:
        shots = place_photos([*filter(is_photo, given.complete)], placement, reporter)
        placed, known = footprints_layer(shots) if shots else Survey().footprints, {}
    views = views_of(placed)
    images = {name: _image(known.get(name, name), views) for name in given.complete}
    # The size of a missing photo is known only from its footprint.
    sizes = {
        name: image.whole.size
        for name, image in images.items()
        if image.georeference or not isinstance(image, _Absent)
    }
    given = replace(given, boxes=inside(given.boxes, sizes.get, Source.of(labels).path))
    set_dates([*images.values()], placed, settings.date, reporter)
    return given, images, placed


def _within(given: Labels, files: Sequence[str], source: str, reporter: Reporter) -> Labels:
    """Match the labels to these files. Unlisted files are left out, and not counted as empty."""
    given = given.on(files)
    if len(unlisted := sorted(set(files) - set(given.complete))) == len(files):
        raise UserError(f"{source} names none of the images that --imagery gives.")
    if unlisted:
        names = some([Path(file).name for file in unlisted])
        reporter.warning(f"Left out, as {Path(source).name} does not list them: {names}.")
    return given


def _parts(image: Image) -> list[Part]:
    """The image's coverage. A raster's excludes its no-data areas, as in a detector's run."""
    parts = []
    if isinstance(image, Raster) and image.georeference:
        tiles = list(Tiling(image.whole.size, (_WINDOW_PX, _WINDOW_PX), 0, _SHOWN_PX))
        parts = [one.part for one, _ in TileReader(DetectSettings()).all_of([Job(image, tiles)])]
    states = {part.state for part in parts}
    known = schema.PROCESSED in states and schema.FAILED not in states
    return parts if known else [Part(image.whole, schema.PROCESSED, valid_share=1)]


def _verdicts(survey: Survey, detections: GeoDataFrame, complete: Sequence[str]) -> pd.DataFrame:
    """Review rows for each marked animal, each finished image, and each repeated sighting."""
    rows = survey.keyed(detections[detections["score"].isna()])
    rows = rows.reindex(columns=[*END, "label", "reviewer", "animal", "geometry"])
    added = pd.DataFrame(rows).assign(verdict=ADD, shape=as_text(rows.geometry))
    ticks = pd.DataFrame({"image": complete, "image_hash": [survey.keys[n] for n in complete]})
    # One feature of a layer is one animal, even if several photos of an occasion show it.
    occasion = rows["image"].map(survey.footprints.set_index("image")["occasion"]).fillna(0)
    before = added[END].groupby([added["animal"], occasion]).shift().add_prefix("other_")
    same = added[[*END, "reviewer"]].join(before).dropna(subset="other_image")
    return pd.concat(
        [added, ticks.assign(verdict=COMPLETE), same.assign(verdict=SAME)], ignore_index=True
    )


def _image(location: str, views: dict[str, View]) -> Image:
    try:
        return Photo(location, views.get(location)) if is_photo(location) else Raster(location)
    except ImageError:
        return _Absent(location, views.get(location))
