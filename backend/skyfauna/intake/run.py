"""One run of a detector over some imagery, and the survey that results."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame

from skyfauna.detect.folder import taught_on
from skyfauna.detect.interface import Boxes
from skyfauna.detect.layer import Unused, coverage_layer, detections_layer, scan_rows
from skyfauna.detect.progress import Progress
from skyfauna.detect.review_order import review_order
from skyfauna.detect.runner import Runner
from skyfauna.detect.scanner import Scan, Scanner
from skyfauna.detect.threshold import FAINTEST, LEAST_VERDICTS, threshold_from
from skyfauna.detect.tiles import Scale
from skyfauna.detect.windows import Windows
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Findings, Reporter, by_label, counted, some, track
from skyfauna.imagery.pixels import Image
from skyfauna.intake.imagery import Imagery, nothing_usable
from skyfauna.intake.overview import warn_of_problems
from skyfauna.layers import schema
from skyfauna.settings import DetectSettings, FootprintSettings
from skyfauna.survey.count import gaps_in_words
from skyfauna.survey.keys import Keys
from skyfauna.survey.record import Model, Record
from skyfauna.survey.review import ADD, PLAN, Review
from skyfauna.survey.survey import Survey


class Run:
    """Detects in the images that it is given, and keeps their scans for the survey's layers."""

    def __init__(
        self,
        scanner: Scanner,
        imagery: Imagery,
        asked: DetectSettings,
        placement: FootprintSettings,
        sizes: list[dict[str, Any]],
        reporter: Reporter,
    ) -> None:
        self.imagery, self._scanner, self._reporter = imagery, scanner, reporter
        self._scans: list[Scan] = []
        self._ahead: dict[int, Scan] = {}
        self._progress = Progress("Detecting", reporter)
        self.tile_done = self._progress.tile_done
        runner, detector = scanner.runner, scanner.detector
        descriptions = list(detector.descriptions or ()) or None
        self._model = Model(
            detector.name, detector.model_hash, runner.threshold, descriptions, sizes or None
        )
        settings = asked.record() | {"model": detector.name}
        if not runner.does_as_asked:
            settings["find"] = []
            reporter.warning(
                f"This model cannot be asked for {some(asked.find)}. It reports its own "
                f"classes: {some(detector.labels)}."
            )
        if asked.fast and not detector.looks_twice:
            settings["fast"] = False
            reporter.note("--fast changes nothing for this model, which takes no second look.")
        self._record = Record(footprints=placement.record(), detect=settings)

    def expect(self, images: Sequence[Image], share: float = 1.0) -> None:
        """Add this share of the images' tiles to the progress bar's total."""
        self._progress.expect(round(share * sum(map(self._scanner.tiles_in, images))))

    def scan_ahead(self, images: Sequence[Image]) -> None:
        """Detect now in images that will all be passed to `detect_and_count` later.

        They go through the detector as one stream, in random order, so that the first ones are a
        fair sample for estimating the time left.
        """
        shuffled = [images[n] for n in np.random.default_rng(0).permutation(len(images))]
        self._ahead |= {id(one.image): one for one in self._scanner.scan(shuffled, self.tile_done)}

    def detect_and_count(self, images: Sequence[Image]) -> list[int | None]:
        """Detect in these images, and return the count in each, or None where it failed."""
        if new := [image for image in images if id(image) not in self._ahead]:
            self.scan_ahead(new)
        scans = [self._ahead.pop(id(image)) for image in images]
        self._scans += scans
        return [len(self._wanted(scan.boxes)) if scan.processed else None for scan in scans]

    def windows(self, raster: Image) -> Windows:
        return Windows(raster, self._scanner)

    def detect_all(self) -> Survey:
        """Plan tiles, infer and merge for every image, and return the survey, not yet saved."""
        self.expect(self.imagery.images)
        self.detect_and_count(self.imagery.images)
        return self.survey()

    def survey(self, unseen: Sequence[Unused] = (), scans: Sequence[Scan] = ()) -> Survey:
        """Build the detections and coverage layers from the images detected so far.

        `unseen` are the images that a search skipped. `scans` are those of rasters that it searched
        window by window.
        """
        scanner, everything = self._scanner, [*self._scans, *scans]
        scans = [replace(one, boxes=self._wanted(one.boxes)) for one in everything]
        unused, area = [*self.imagery.unused, *unseen], scanner.runner.reader.area
        coverage = coverage_layer(scans, unused, self.imagery.crs, "all", area)
        if not (coverage["state"] == schema.PROCESSED).any():
            first = coverage.sort_values("state").drop_duplicates("image")
            raise nothing_usable(list(zip(first["image"], first["problem"], strict=True)))
        self._progress.finish()
        warn_of_problems(
            coverage[coverage["state"] == schema.FAILED], "could not be processed", self._reporter
        )
        if crowded := sorted(set(coverage["image"][coverage["saturated"].fillna(False)])):
            self._reporter.warning(
                f"The model ran out of boxes in {some(crowded)}, so the count there is too low. "
                "Give a smaller --tile."
            )
        detections = self._layer(scans)
        detections["review_order"] = review_order(detections)
        survey = Survey(detections, coverage=coverage, footprints=self.imagery.placed)
        keys, taught = Keys(survey.keys, renamed=True), taught_on(scanner.settings.model)
        taught = {keys.now("", key): boxes for key, boxes in taught.items()}
        labels, wanted = scanner.detector.labels, scanner.runner.wanted
        others = Counter(labels[n] for one in everything for n in one.boxes.labels if not wanted[n])
        model = replace(
            self._model,
            taught_on={key: taught[key] for key in survey.keys.values() if key in taught} or None,
            screen_level=scanner.detector.screen_level,
            left_out=dict(others.most_common()) or None,
        )
        weak = self._layer([replace(one, boxes=self._wanted(one.weak)) for one in scans])
        survey = replace(survey, record=replace(self._record, model=model))
        rows = survey.with_more(weak)
        return survey.split(rows, rows.index.to_series() >= len(detections))

    def _wanted(self, boxes: Boxes) -> Boxes:
        """Only the boxes of the classes that the user asked for."""
        return boxes[self._scanner.runner.wanted[boxes.labels]]

    def _layer(self, scans: Sequence[Scan]) -> GeoDataFrame:
        labels, crs = self._scanner.detector.labels, self.imagery.crs
        points = self._scanner.settings.points
        rows = [scan_rows(scan, labels, crs, points) for scan in scans if len(scan.boxes)]
        return detections_layer(rows, crs)


def with_reviewed_threshold(
    review: Review, images: Sequence[Image], runner: Runner, scale: Scale, reporter: Reporter
) -> Runner:
    """The runner, with its threshold fitted to the review's verdicts if there are enough."""
    plans = review.rows["detail"][review.rows["verdict"] == PLAN]
    for plan in map(json.loads, plans[-1:]):
        if plan.get("model") == runner.detector.model_hash and plan.get("threshold") is not None:
            return runner.at(plan["threshold"])  # new boxes would restart the planned check
    verdicts = review.standing.dropna(subset=schema.BOX)
    verdicts = verdicts[(verdicts["verdict"] != ADD) & (verdicts["status"] != schema.UNREVIEWED)]
    if len(verdicts) < LEAST_VERDICTS:
        return runner
    default = runner.threshold
    names = {Path(image).name for image in verdicts["image"].dropna()}
    judged = [image for image in images if Path(image.location).name in names]
    keys = {}
    for image in judged:
        with suppress(ImageError):
            keys[image.location] = image.content_hash()
    verdicts = Review(verdicts).rekeyed(Keys(keys).now).rows
    scanner = Scanner(runner.at(FAINTEST), scale)
    scans = track(scanner.scan(judged, lambda _: None), len(judged), "Reading verdicts", reporter)
    threshold, used = threshold_from(scans, verdicts, default)
    if threshold != default:
        reporter.note(
            f"From your {used:,} verdicts, the threshold is {threshold:g}, not {default:g}."
        )
    return runner.at(threshold)


def check_georeference(imagery: Imagery, runner: Runner, reporter: Reporter) -> None:
    """Warn of images with no georeference, or refuse them if there is an area of interest."""
    unplaced = [Path(image.location).name for image in imagery.images if not image.georeference]
    if unplaced and runner.reader.area:
        raise UserError(f"--area needs georeferenced images, and these are not: {some(unplaced)}.")
    if unplaced:
        where = "are in pixel space" if imagery.crs == schema.PIXEL_SPACE else "have no geometry"
        cause = _first_problem(imagery)
        reporter.warning(f"No georeference for {some(unplaced)}{cause}. Their detections {where}.")


def _first_problem(imagery: Imagery) -> str:
    """Why a photo could not be placed, in brackets, or nothing if that is unknown."""
    rows = imagery.footprints
    causes = (
        []
        if rows is None
        else rows["problem"][rows["image"].isin([i.location for i in imagery.images])].dropna()
    )
    return f" ({next(iter(causes))})" if len(causes) else ""


def run_summary(survey: Survey) -> Findings:
    """A run's detections and coverage, as sentences and as figures."""
    detections, failed, unvisited = (
        survey.detections,
        survey.images(schema.FAILED),
        survey.unvisited,
    )
    processed = survey.images(schema.PROCESSED) - failed
    figures: dict[str, Any] = {
        "detections": len(detections),
        "images": survey.coverage["image"].nunique(),
        "processed": len(processed),
        "failed": len(failed),
        "unvisited": unvisited,
        "partial": bool(failed or unvisited),
    }
    summary = [
        f"{by_label(detections, 'detection')} in {len(processed):,} of "
        f"{counted(figures['images'], 'image')}."
    ]
    summary += gaps_in_words(len(failed), unvisited)
    if not (model := survey.record.model):
        return summary, figures
    summary += model.left_out_in_words()
    if model.screen_level is not None:
        summary.append(
            "Ground that the screen found empty was skipped. --no-screen searches it all."
        )
    figures |= {"threshold": model.threshold, "left_out": model.left_out or {}}
    if measured := [size["pixels"] for size in model.sizes or () if size["animals"]]:
        figures["size_px"] = measured[0]
        summary.append(
            f"The animals measure about {' and '.join(f'{px:.0f}' for px in measured)} pixels."
        )
    return summary, figures
