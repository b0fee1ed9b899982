"""A trial of the screen on a survey's own animals, which decides how strict it may be.

The screen misses hardly any sheep on grass, but many elephants among bushes. So a random sample is
first detected without it, and it is then set to pass those animals with room to spare.
"""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from skyfauna.detect.outcomes import Job
from skyfauna.detect.scanner import Scanner
from skyfauna.detect.tiles import Tile, Tiling
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centres
from skyfauna.hub import uses_gpu
from skyfauna.imagery.pixels import Image

_LEAST_TILES = 3000  # under this, a few minutes' work on two cores, a run is not screened
_SHARE_OF_TILES = 0.04  # the most that the trial may add to a run. A guess
_TILES_PER_JOB = 24  # consecutive ones, so that a photo's decoding is shared. A guess
_LEAST_ANIMALS, _AMPLE_ANIMALS = 40, 300  # to trust the trial, and to end it early. Guesses
_LEAST_JOBS = 5  # that must hold animals, since those of one herd are alike. A guess
# These three are from the development splits of benchmarks/screen.py.
_MISSED = 0.02  # the quantile of the animals' log odds from which the margin is taken
_MARGIN = 1.0  # log odds. Each unit cuts the loss to about a third
_LAXEST, _STRICTEST = -4.5, -2.0  # log odds. Under the first, too little ground is skipped
_STAGE = "Trying the screen on a sample"


def level_for(odds: Array) -> float | None:
    """The log odds from which ground is passed, given the screen's on some animals."""
    level = np.floor(4 * (np.quantile(odds, _MISSED, method="lower") - _MARGIN)) / 4
    return min(float(level), _STRICTEST) if level >= _LAXEST else None


def tried_level(
    images: Sequence[Image], scanner: Scanner, share: float, reporter: Reporter
) -> float | None:
    """None if the screen is not to be used. `share` is how much of the imagery will be searched."""
    if not (scanner.detector.can_screen and scanner.settings.screen):
        return None
    grids = [(image, tiling) for image in images for tiling in scanner.passes(image)]
    if (tiles := share * sum(len(tiling) for _, tiling in grids)) < _LEAST_TILES:
        return None
    if uses_gpu(scanner.settings.device):
        return None  # it is quicker on whole tiles, in batches
    jobs, odds = _random_jobs(grids, _SHARE_OF_TILES * tiles), []
    with closing(scanner.infer(jobs)) as outcomes:
        for done, job in enumerate(jobs):
            reporter.progress(_STAGE, done, len(jobs))
            own = zip(job.tiles, outcomes, strict=False)
            if found := {tile: one.boxes.xyxy for tile, one in own if one.boxes}:
                odds.append(_odds_at(job.image, found, scanner))
            if sum(map(len, odds)) >= _AMPLE_ANIMALS and len(odds) >= _LEAST_JOBS:
                break
    reporter.progress(_STAGE, len(jobs), len(jobs))
    if sum(map(len, odds)) < _LEAST_ANIMALS or len(odds) < _LEAST_JOBS:
        return None
    return level_for(np.concatenate(odds))


def _random_jobs(grids: Sequence[tuple[Image, Tiling]], tiles: float) -> list[Job]:
    runs = [(*grid, first) for grid in grids for first in range(0, len(grid[1]), _TILES_PER_JOB)]
    jobs: list[Job] = []
    for drawn in np.random.default_rng(0).permutation(len(runs)):
        image, tiling, first = runs[drawn]
        jobs.append(Job(image, [tiling[n] for n in range(len(tiling))[first:][:_TILES_PER_JOB]]))
        if (tiles := tiles - len(jobs[-1].tiles)) <= 0:
            break
    return jobs


def _odds_at(image: Image, found: dict[Tile, Array], scanner: Scanner) -> Array:
    odds = [np.empty(0)]
    reads = scanner.runner.reader.all_of([Job(image, list(found))])
    for (_, pixels), boxes in zip(reads, found.values(), strict=True):
        if pixels:
            places = (centres(boxes) - pixels.window[:2]) * pixels.zoom
            odds.append(scanner.detector.screen_odds(pixels.rgb, places))
    return np.concatenate(odds)
