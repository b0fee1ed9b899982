"""One run of a detector over some imagery: the part that detect, search and survey share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame

from skyfauna.api.inputs import Imagery, gather, nothing_usable
from skyfauna.api.placing import warn_of_problems
from skyfauna.api.results import by_label, counted
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.cluster import cluster_at
from skyfauna.detect.folder import taught_on
from skyfauna.detect.layer import Unused, coverage_layer, detections_layer, scan_rows
from skyfauna.detect.loading import load_detector
from skyfauna.detect.outcomes import Work
from skyfauna.detect.progress import Progress
from skyfauna.detect.running import Runner
from skyfauna.detect.scanning import Scan, Scanner
from skyfauna.detect.spotter import Spotter
from skyfauna.detect.suggesting import review_order
from skyfauna.detect.tiling import SMALLEST_ANIMAL_PX, pixel_size_m
from skyfauna.detect.windows import Windows
from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.files import Location
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.report.methods import sweep_in_words
from skyfauna.settings import DetectSettings, FootprintSettings
from skyfauna.teach.sifting import Effort, Sifting

_EFFORT = Effort()


class Looking:
    def __init__(
        self, scanner: Scanner, imagery: Imagery, record: dict[str, Any], reporter: Reporter
    ) -> None:
        self.imagery, self.record = imagery, record
        self._scanner, self._reporter = scanner, reporter
        self._scans: list[Scan] = []
        settings = scanner.settings
        could_be_fast = not settings.fast and not isinstance(scanner.detector, Spotter)
        self._progress = Progress("Detecting", reporter, could_be_fast)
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
) -> Iterator[Looking]:
    detector = load_detector(detection, reporter)
    with ExitStack() as stack:
        cache = stack.enter_context(
            closing(ResultCache(detection.cache_mb, reporter, detection.cache))
        )
        work_of: Callable[[Runner], Work] = attrgetter("outcomes")
        if detection.scheduler:
            work_of = stack.enter_context(cluster_at(detection.scheduler, reporter)).work
        scanner = Scanner(runner := Runner(detector, detection, cache))
        scanner.work = work_of(runner)
        imagery = gather(inputs, detection, placement, reporter)
        _check_scale(imagery, scanner, reporter)
        model = {"name": detector.name, "hash": detector.model_hash, "threshold": runner.threshold}
        model |= {"descriptions": detector.descriptions} if detector.descriptions else {}
        settings = detection.record() | {"model": detector.name}
        if not runner.does_as_asked:
            settings["find"] = []
            reporter.warning(
                f"This model cannot be asked for {some(detection.find)}. It reports its own "
                f"classes: {some(detector.labels)}."
            )
        record = {"footprints": placement.record(), "detect": settings, "model": model}
        if detection.fast and _fast_pays(scanner, imagery, reporter):
            sifting = Sifting(scanner, imagery.images, work_of, reporter, _EFFORT)
            record["sweep"], scanner.work = sifting.run(), sifting.outcomes
        yield Looking(scanner, imagery, record, reporter)


def _fast_pays(scanner: Scanner, imagery: Imagery, reporter: Reporter) -> bool:
    if isinstance(scanner.detector, Spotter):
        reporter.note("This model is a spotter already, so the fast mode is not used.")
    elif (tiles := sum(map(scanner.tiles_in, imagery.images))) < _EFFORT.worthwhile:
        reporter.note(f"The fast mode would save nothing on {tiles:,} tiles, and is not used.")
    else:
        return True
    return False


def _check_scale(imagery: Imagery, scanner: Scanner, reporter: Reporter) -> None:
    settings, detector = scanner.settings, scanner.detector
    loose = [Path(image.location).name for image in imagery.images if not image.georeference]
    if loose and scanner.runner.reader.area:
        raise UserError(f"--area needs georeferenced images, and these are not: {some(loose)}.")
    if loose:
        where = "are in pixel space" if imagery.crs == schema.PIXEL_SPACE else "have no geometry"
        reporter.warning(
            f"No georeference for {some(loose)}{_why(imagery)}. Their detections {where}."
        )
    if not settings.tile and (not detector.knows_size or (loose and not settings.gsd)):
        reporter.warning(
            "Without a ground resolution for both the imagery and the model, the model works at "
            "its own pixel scale, which suits animals of about "
            f"{detector.animal_px / detector.pixel_scale:.0f} pixels."
        )
    sizes = [pixel_size_m(image, image.whole, settings) for image in imagery.images]
    if not (known := [np.sqrt(size.prod()) for size in sizes if size is not None]):
        return
    for one in detector.species if detector.knows_size else ():
        if not one.sized:
            reporter.warning(
                f"{one.label!r} is not in the species table, so it is taken to be "
                f"{one.shortest_m:g} to {one.longest_m:g} m long. Give --length."
            )
        if (pixels := one.length_m / np.median(known)) < SMALLEST_ANIMAL_PX:
            reporter.warning(
                f"At {np.median(known):.2g} m a pixel, {one.label!r} spans about {pixels:.1f} "
                "pixels. That is too few to recognise, so finding none is no evidence of absence."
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
    if sweep := layers.record.get("sweep"):
        summary.append(sweep_in_words(sweep))
    return summary, figures | ({"sweep": sweep} if sweep else {})
