"""Measuring the animals before a run, by detecting at several zooms in a sample of tiles."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice

import numpy as np

from skyfauna.detect.calibration import BOX_OF_LENGTH
from skyfauna.detect.exemplars import LEAST_SCORE
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.outcomes import Job
from skyfauna.detect.runner import Runner
from skyfauna.detect.sizes import Evidence, Size
from skyfauna.detect.tiles import length_of, size_groups, tiling_for
from skyfauna.events import Reporter
from skyfauna.geometry import longer_sides
from skyfauna.imagery.pixels import Image

# These were set on the development splits of benchmarks/species.py.
SIZES_PX = 112, 56, 28, 14, 7  # animal sizes in source pixels, tried when no body length is known
_SIZE_FACTORS = 2.3, 1, 1 / 2.3  # times the expected size. Flight heights are often wrong
_KEPT_SIZES = 0.6, 1.7  # times the size tried. Other boxes are left to the other zooms
_AMPLE_EVIDENCE = 150.0  # summed box weights that end the sample: 20 clear or 100 doubtful animals
_LEAST_TILES = 12  # smallest sample, in tiles per zoom
_MOST_TILES = 200  # largest sample, in tiles per zoom
_SHARE_OF_TILES = 0.03  # share of the imagery to sample, within those limits
_TILES_PER_VISIT = 4  # per zoom from one large photo, since decoding it costs a few tiles' time
_VISITS_PER_IMAGE = 8  # a small photo's tiles are spread over about this many visits. A guess
_TILES_PER_ROUND = 16  # tiles between checks of the evidence: enough to keep the cores busy
_MOST_VISITS = 400  # ends the sample when most tiles have no data or are outside the area
_STAGE = "Measuring the animals"


def measure(
    images: Sequence[Image], runner: Runner, given: bool, reporter: Reporter
) -> tuple[list[Size], Boxes, float]:
    """The animals' sizes, the confident boxes of those sizes in pixels, and about how many of the
    images' pixels show ground to search.

    No sizes are returned if the user has `given` one. Either all the images have a ground sample
    distance, or none has.
    """
    if not images:
        return [], Boxes(), 0
    detector = runner.detector
    sampler = runner.at(LEAST_SCORE)
    sampler.keeps_features = True
    resolutions = [runner.settings.gsd or image.gsd_m for image in images]
    unit, expected = float(np.median([one or 1 for one in resolutions])), []
    if detector.knows_size and all(resolutions):
        expected = [BOX_OF_LENGTH * length_of(group) for group in size_groups(detector.species)]
    usual = (runner.settings.size or detector.animal_px / detector.pixel_scale) * unit
    # A taught model stays at its training zoom, the only one at which it has seen hard negatives.
    if given or detector.has_own_classes:
        tried = [usual] if runner.settings.size else expected or [usual]
    else:
        tried = [size * factor for size in expected for factor in _SIZE_FACTORS]
    evidence, ground_px = _sampled_evidence(
        images, sampler, tried or [size * unit for size in SIZES_PX], reporter
    )
    sizes = evidence.near(expected) if expected else evidence.modes(_size_classes(detector))
    sure = np.any([evidence.about(size.value) & bool(size.animals) for size in sizes], 0)
    boxes = evidence.boxes[sure] if sizes else Boxes()
    boxes = replace(boxes, xyxy=boxes.xyxy / unit)
    return [] if given else sizes or [Size(usual, 0)], boxes, ground_px


def _size_classes(detector: Detector) -> int:
    """How many sizes of animal there may be."""
    known = [one for one in detector.species if one.has_own_length]
    return len(size_groups(known)) + len(detector.species) - len(known)


def _sampled_evidence(
    images: Sequence[Image], sampler: Runner, tried: Sequence[float], reporter: Reporter
) -> tuple[Evidence, float]:
    """Detect in more tiles until the evidence is ample or the sample reaches its limit."""
    detector = sampler.detector
    tiles = sum(image.width * image.height for image in images) / detector.tile_px**2
    budget = int(np.clip(_SHARE_OF_TILES * tiles, _LEAST_TILES, _MOST_TILES))
    evidence, visits = Evidence(Boxes(), 0), islice(_visits(images, tried, sampler), _MOST_VISITS)
    reporter.progress(_STAGE, 0, budget)
    shares: list[float] = []
    while evidence.tiles < budget and (jobs := _next_round(visits)):
        boxes, own_shares = _detected(jobs, sampler)
        shares += own_shares
        sizes = [tile.size for job in jobs for tile in job.tiles]
        seen = np.prod(sizes, 1) @ own_shares / detector.tile_px**2
        joined = Boxes.joined([evidence.boxes, *boxes])
        evidence = Evidence(joined, evidence.tiles + seen / len(tried))
        reporter.progress(_STAGE, min(int(evidence.tiles), budget), budget)
        if _size_classes(detector) == 1 and evidence.strongest()[1] > _AMPLE_EVIDENCE:
            break
    reporter.progress(_STAGE, budget, budget)
    return evidence, float(np.mean(shares)) * tiles * detector.tile_px**2


def _visits(images: Sequence[Image], sizes: Sequence[float], runner: Runner) -> Iterator[Job]:
    """Cycle through the images in random order, with new tiles at every zoom on each visit."""
    detector, settings = runner.detector, runner.settings

    def jobs_for(number: int) -> Iterator[Job]:
        image, rng = images[number], np.random.default_rng(number)
        unit = settings.gsd or image.gsd_m or 1
        sides = dict.fromkeys(max(size / unit, SIZES_PX[-1]) for size in sizes)
        grids = [tiling_for(image, detector, settings, (side, side)) for side in sides]
        whole_tiles = image.width * image.height / detector.tile_px**2
        each = int(np.clip(whole_tiles / _VISITS_PER_IMAGE, 1, _TILES_PER_VISIT))
        orders = [rng.choice(len(one), min(len(one), each * _MOST_VISITS), False) for one in grids]
        for first in count(0, each):
            own = zip(grids, orders, strict=True)
            tiles = [grid[n] for grid, order in own for n in sorted(order[first:][:each])]
            if not tiles:
                return
            yield Job(image, tiles)

    waiting = [*map(jobs_for, np.random.default_rng(0).permutation(len(images))[:_MOST_VISITS])]
    for own in waiting:
        if job := next(own, None):
            waiting.append(own)
            yield job


def _next_round(visits: Iterator[Job]) -> list[Job]:
    jobs: list[Job] = []
    while sum(len(job.tiles) for job in jobs) < _TILES_PER_ROUND and (job := next(visits, None)):
        jobs.append(job)
    return jobs


def _detected(jobs: Sequence[Job], sampler: Runner) -> tuple[list[Boxes], list[float]]:
    """The boxes whose size suits their tile's zoom, and the share of each tile that held data."""
    places = [(job.image, tile) for job in jobs for tile in job.tiles]
    detector, found, shares = sampler.detector, [], []
    with closing(sampler.outcomes(jobs)) as outcomes:
        for (image, tile), outcome in zip(places, outcomes, strict=True):
            shares.append(outcome.part.valid_share)
            shown = longer_sides(outcome.boxes.xyxy) * tile.zoom / detector.animal_px
            # At the greatest zoom, keep small boxes too, since no other zoom will find them.
            smallest = 0 if tile.zoom > 0.95 * detector.useful_zoom else _KEPT_SIZES[0]
            boxes = outcome.boxes[(shown > smallest) & (shown < _KEPT_SIZES[1])]
            unit = sampler.settings.gsd or image.gsd_m or 1
            found.append(replace(boxes, xyxy=boxes.xyxy * unit))
    return found, shares
