"""A sweeper, taught by the text model's boxes on the tiles that it has seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from skyfauna.detect.loading import starting_weights
from skyfauna.detect.outcomes import Job, Outcome
from skyfauna.detect.running import Runner
from skyfauna.detect.sweeper import Sweeper
from skyfauna.detect.tiling import Tile
from skyfauna.events import Reporter, track
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Image
from skyfauna.teach.augment import Variety
from skyfauna.teach.patches import Example, Patch

Place = tuple[Image, Tile]

_VARIETY = Variety(side_px=96, zoom=(0.75, 1.3), colour=0.5, any_angle=0.4)
_ANIMAL_PX, _CROPS, _RATE = 24, 8, 3e-3
_SHARPER, _MOST_MB = 1.4, 200
_RIM = 0.06  # of a tile. The text model doubts what an edge cuts, so its silence there is no label


def sweeper_zoom(teacher: Runner) -> float:
    """The sweeper's pixels to one of the teacher's."""
    return min(_ANIMAL_PX / teacher.detector.animal_px, 1)


def shrunk(job: Job, zoom: float) -> Job:
    def size_of(tile: Tile) -> tuple[int, int]:
        return max(round(tile.size[0] * zoom), 1), max(round(tile.size[1] * zoom), 1)

    return Job(job.image, [replace(tile, size=size_of(tile)) for tile in job.tiles])


def jobs_at(places: Iterable[Place]) -> Iterable[Job]:
    for image, own in groupby(places, lambda place: place[0]):
        yield Job(image, [tile for _, tile in own])


class Distilling:
    """It starts from ImageNet weights, which have seen no survey and carry no share-alike terms."""

    def __init__(self, teacher: Runner, reporter: Reporter) -> None:
        from skyfauna.teach.trainer import Trainer

        self._teacher, self._reporter = teacher, reporter
        start = starting_weights("imagenet", reporter)
        self._trainer = Trainer(1, start, teacher.settings.device, seed=0)
        self._trainer.freeze_first_layers()
        self._patches: list[Patch] = []

    def add(self, seen: Sequence[tuple[Place, Outcome]], mistakes: Mapping[Place, Array]) -> None:
        """`mistakes` are an earlier sweeper's boxes, which crops will centre on."""
        zoom = sweeper_zoom(self._teacher)
        kept = min(_SHARPER * zoom, 1)
        megabytes = sum(4 * kept**2 * np.prod(tile.size) for (_, tile), _ in seen) / 1e6
        seen = seen[:: int(megabytes / _MOST_MB) + 1]
        jobs = jobs_at(place for place, _ in seen)
        reads = self._teacher.reader.all_of(shrunk(job, kept) for job in jobs)
        for ((image, tile), outcome), read in zip(seen, reads, strict=True):
            if read.pixels:
                rim = _RIM * np.array([1, 1, -1, -1]) * np.tile(tile.window.size, 2)
                doubted = outcome.boxes or outcome.weak
                example = Example(
                    image,
                    outcome.boxes.xyxy,
                    np.zeros(len(outcome.boxes), int),
                    mistakes.get((image, tile), np.empty((0, 4)))[: 0 if doubted else 1],
                    complete=True,
                    unknown=outcome.weak.xyxy,
                    cleared=np.array([tile.window + rim]),
                )
                patch = Patch(read.pixels, example, np.array(tile.window), zoom / kept)
                self._patches.append(patch)

    def train(self, until: int, steps: int) -> Sweeper:
        """On to step `until` of a schedule of `steps`. Steps, not seconds, so that it repeats."""
        trainer = self._trainer
        trainer.use(self._patches)
        left = range(trainer.steps, until)
        for step in track(left, len(left), "Teaching a spotter", self._reporter):
            trainer.step(_CROPS, _VARIETY, _RATE, step / steps)
        return Sweeper(trainer.network.as_bytes(), self._teacher.settings.device)
