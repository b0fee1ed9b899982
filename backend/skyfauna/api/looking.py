"""One run of a detector over some imagery: the part that detect, search and survey share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.api.inputs import Imagery, gather, nothing_usable, tiles_joined
from skyfauna.api.placing import warn_of_problems
from skyfauna.api.results import by_label, counted
from skyfauna.api.sizing import sampled
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.cluster import cluster_at
from skyfauna.detect.folder import taught_on
from skyfauna.detect.layer import Unused, coverage_layer, detections_layer, scan_rows
from skyfauna.detect.loading import load_detector
from skyfauna.detect.outcomes import Work
from skyfauna.detect.progress import Progress
from skyfauna.detect.running import Runner
from skyfauna.detect.scanning import Scan, Scanner
from skyfauna.detect.suggesting import review_order
from skyfauna.detect.threshold import FAINTEST, LEAST_VERDICTS, threshold_from
from skyfauna.detect.tiling import Scale
from skyfauna.detect.windows import Windows
from skyfauna.errors import UserError
from skyfauna.events import Reporter, some, track
from skyfauna.files import Location
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.reviews import reviews_at
from skyfauna.layers.verdicts import standing
from skyfauna.settings import DetectSettings, FootprintSettings


class Looking:
    def __init__(
        self, scanner: Scanner, imagery: Imagery, record: dict[str, Any], reporter: Reporter
    ) -> None:
        self.imagery, self.record = imagery, record
        self._scanner, self._reporter = scanner, reporter
        self._scans: list[Scan] = []
        self._progress = Progress("Detecting", reporter)
        self.tile_done = self._progress.tile_done

    def expect(self, images: Sequence[Image], share: float = 1.0) -> None:
        """Count this share of the images' tiles into the progress."""
        self._progress.expect(round(share * sum(map(self._scanner.tiles_in, images))))

    def at(self, images: Sequence[Image]) -> list[int | None]:
        """How many animals each image holds. None for one that could not be processed."""
        scans = list(self._scanner.scan(images, self.tile_done))
        self._scans += scans
        return [len(scan.boxes) if scan.processed else None for scan in scans]

    def windows(self, raster: Image) -> Windows:
        return Windows(raster, self._scanner)

    def weak(self) -> GeoDataFrame:
        """Boxes in photos that scored a little under the threshold."""
        labels, points = self._scanner.detector.labels, self._scanner.settings.points
        scans = (
            replace(one, boxes=one.weak) for one in self._scans if isinstance(one.image, Photo)
        )
        rows = [scan_rows(one, labels, self.imagery.crs, points) for one in scans if len(one.boxes)]
        return detections_layer(rows, self.imagery.crs)

    def layers(self, left_out: Sequence[Unused] = (), scans: Sequence[Scan] = ()) -> Layers:
        """`scans` are of rasters that were looked at through their windows."""
        scans = [*self._scans, *scans]
        crs, scanner = self.imagery.crs, self._scanner
        unused = [*self.imagery.unused, *left_out]
        coverage = coverage_layer(scans, unused, crs, "all", scanner.runner.reader.area)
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
        labels = scanner.detector.labels
        rows = [
            scan_rows(scan, labels, crs, scanner.settings.points)
            for scan in scans
            if len(scan.boxes)
        ]
        detections = detections_layer(rows, crs)
        detections["review_order"] = review_order(detections)
        frames = {"detections": detections, "coverage": coverage}
        taught = taught_on(scanner.settings.model)
        if own := {key: taught[key] for key in coverage["image_hash"].unique() if key in taught}:
            self.record["model"]["taught_on"] = own
        return Layers(frames | self.imagery.layers(), self.record)


@contextmanager
def looking(
    inputs: Sequence[Location],
    detection: DetectSettings,
    placement: FootprintSettings,
    reporter: Reporter,
    output: Path | None = None,
) -> Iterator[Looking]:
    """The verdicts in an earlier run's `output` may move the threshold."""
    detector = load_detector(detection, reporter)
    with ExitStack() as stack:
        cache = stack.enter_context(
            closing(ResultCache(detection.cache_mb, reporter, detection.cache))
        )
        work_of: Callable[[Runner], Work] = attrgetter("outcomes")
        if detection.scheduler:
            work_of = stack.enter_context(cluster_at(detection.scheduler, reporter)).work
        runner = Runner(detector, detection, cache)
        imagery = gather(tiles_joined(inputs, reporter), detection, placement, reporter)
        _check_georeference(imagery, runner, reporter)
        scale, runner.exemplars, sizes = sampled(imagery.images, runner, reporter)
        if output and detector.follows_verdicts and detection.threshold is None:
            runner = _following(reviews_at(output), imagery.images, runner, scale, reporter)
        scanner = Scanner(runner, scale)
        scanner.work = work_of(runner)
        model = {"name": detector.name, "hash": detector.model_hash, "threshold": runner.threshold}
        model |= {"descriptions": detector.descriptions} if detector.descriptions else {}
        model |= {"sizes": sizes} if sizes else {}
        settings = detection.record() | {"model": detector.name}
        if not runner.does_as_asked:
            settings["find"] = []
            reporter.warning(
                f"This model cannot be asked for {some(detection.find)}. It reports its own "
                f"classes: {some(detector.labels)}."
            )
        if detection.fast and not detector.looks_twice:
            reporter.note("--fast changes nothing for this model, which takes no second look.")
        record = {"footprints": placement.record(), "detect": settings, "model": model}
        yield Looking(scanner, imagery, record, reporter)


def _following(
    reviews: pd.DataFrame, images: Sequence[Image], runner: Runner, scale: Scale, reporter: Reporter
) -> Runner:
    """The runner, with the threshold that these verdicts call for."""
    verdicts = standing(reviews).query("verdict != 'add'").dropna(subset=schema.BOX)
    if len(verdicts) < LEAST_VERDICTS:
        return runner
    usual = runner.threshold
    names = {Path(image).name for image in verdicts["image"].dropna()}
    judged = [image for image in images if Path(image.location).name in names]
    scanner = Scanner(runner.at(FAINTEST), scale)
    scans = track(scanner.scan(judged, lambda _: None), len(judged), "Reading verdicts", reporter)
    threshold, used = threshold_from(scans, verdicts, usual)
    if threshold != usual:
        reporter.note(
            f"From your {used:,} verdicts, the threshold is {threshold:g}, not {usual:g}."
        )
    return runner.at(threshold)


def _check_georeference(imagery: Imagery, runner: Runner, reporter: Reporter) -> None:
    loose = [Path(image.location).name for image in imagery.images if not image.georeference]
    if loose and runner.reader.area:
        raise UserError(f"--area needs georeferenced images, and these are not: {some(loose)}.")
    if loose:
        where = "are in pixel space" if imagery.crs == schema.PIXEL_SPACE else "have no geometry"
        reporter.warning(
            f"No georeference for {some(loose)}{_why(imagery)}. Their detections {where}."
        )


def _why(imagery: Imagery) -> str:
    rows = imagery.footprints
    causes = (
        []
        if rows is None
        else rows["problem"][rows["image"].isin([i.location for i in imagery.images])].dropna()
    )
    return f" ({next(iter(causes))})" if len(causes) else ""


def looked_at(layers: Layers) -> tuple[list[str], dict[str, Any]]:
    """The summary and figures of a run."""
    coverage, detections = layers.frames["coverage"], layers.frames["detections"]
    failed = set(coverage["image"][coverage["state"] == schema.FAILED])
    processed = set(coverage["image"][coverage["state"] == schema.PROCESSED]) - failed
    unvisited = int((coverage["problem"] == schema.NOT_VISITED).sum())
    figures = {
        "detections": len(detections),
        "images": coverage["image"].nunique(),
        "processed": len(processed),
        "failed": len(failed),
        "unvisited": unvisited,
        "partial": bool(failed or unvisited),
    }
    summary = [
        f"{by_label(detections, 'detection')} in {len(processed):,} of "
        f"{counted(figures['images'], 'image')}."
    ]
    if figures["partial"]:
        summary.append(
            f"The count is partial. Images not visited: {unvisited:,}. Failed: {len(failed):,}."
        )
    model = layers.record["model"]
    figures["threshold"] = model["threshold"]
    if measured := [size["pixels"] for size in model.get("sizes", ()) if size["animals"]]:
        figures["size_px"] = measured[0]
        summary.append(
            f"The animals measure about {' and '.join(f'{px:.0f}' for px in measured)} pixels."
        )
    return summary, figures
