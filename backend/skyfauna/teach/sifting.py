"""The fast mode: a distilled spotter sweeps every tile, and chooses those that the model sees.

Every box is still the model's own, from the same tile as in a full run. What the sweep can lose is
a tile with animals that it ranks low, and a random audit of the tiles passed over measures that.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import gamma

from skyfauna.detect.outcomes import Job, Outcome, Part, Work
from skyfauna.detect.progress import Progress
from skyfauna.detect.running import Runner
from skyfauna.detect.scanning import Scanner
from skyfauna.detect.sweeper import Sweeper
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.geometry import Array, centred_in
from skyfauna.imagery.pixels import Image
from skyfauna.layers.schema import FAILED, PROCESSED
from skyfauna.teach.distilling import Distilling, Place, jobs_at, shrunk, sweeper_zoom


@dataclass(frozen=True)
class Effort:
    """In tiles, but for `boxes` and `steps`."""

    worthwhile: int = 1500
    """In fewer, teaching a spotter takes longer than it saves."""
    sample: int = 160
    boxes: int = 40
    """The sample grows until the model has found so many."""
    pool: int = 3000
    """Swept by a half-taught spotter, whose favourites then join the sample."""
    band: int = 100
    audit: int = 200
    steps: int = 900


_CORE_SLACK = 0.04  # of a tile: the sweeper and the model may place a centre on either side
# An audit sends the model on if so much of the finds is missed, with 90% confidence or at its best
# guess. Some always is, since the model's false boxes are among them.
_SURELY_MISSED, _LIKELY_MISSED = 0.1, 0.25
_MOST_BARE_PATCHES = 600


class Sifting:
    """Tiles are numbered through all the images, in the order in which a full run reads them."""

    def __init__(
        self,
        scanner: Scanner,
        images: Sequence[Image],
        work_of: Callable[[Runner], Work],
        reporter: Reporter,
        effort: Effort,
    ) -> None:
        self._scanner, self._images, self._work_of = scanner, images, work_of
        self._look, self._reporter, self._effort = scanner.work, reporter, effort
        self._starts = np.cumsum([0, *map(scanner.tiles_in, images)])
        self._rng = np.random.default_rng(0)
        self._open = np.ones(self._starts[-1], bool)
        """Tiles that the model has not seen, and that are not known to be unreadable."""
        self._found, self._sure = np.zeros((2, len(self._open)), np.int16)
        self._known: dict[Place, Outcome] = {}
        self._hashes: dict[Image, str | None] = {}
        self._looked = 0

    def run(self) -> dict[str, int]:
        """What was done and what it probably missed. Afterwards `outcomes` has every tile."""
        self._sample()
        missed = _missed(self._found[:0], 0)
        if self._open.any():
            sweeper = self._taught()
            hints, _ = self._sweep(np.flatnonzero(self._open), sweeper, "Sweeping", final=True)
            missed = self._confirm(np.flatnonzero(self._open)[np.argsort(-hints, kind="stable")])
        return {"tiles": self._looked + int(self._open.sum()), "looked": self._looked} | missed

    def outcomes(self, jobs: Iterable[Job]) -> Generator[Outcome, None, None]:
        for job in jobs:
            for tile in job.tiles:
                swept = Part(tile.core, PROCESSED, valid_share=1)
                known = self._known.get((job.image, tile))
                yield (
                    replace(known, fresh=False)
                    if known
                    else Outcome(swept, self._hashes[job.image])
                )

    def _places(self, numbers: Array) -> Iterator[Place]:
        """`numbers` must be in order."""
        owners = np.searchsorted(self._starts, numbers, "right") - 1
        for owner, first, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            job = self._scanner.job(self._images[owner])
            for number in numbers[first : first + count] - self._starts[owner]:
                yield job.image, job.tiles[number]

    def _ask(self, numbers: Array, stage: str) -> list[tuple[Place, Outcome]]:
        """Show the model these tiles."""
        numbers = np.sort(numbers)
        places, progress = list(self._places(numbers)), Progress(stage, self._reporter)
        progress.expect(len(places))
        for number, place, one in zip(numbers, places, self._look(jobs_at(places)), strict=True):
            own = one.boxes.scores[centred_in(one.boxes.xyxy, np.array(place[1].core))]
            self._known[place], self._open[number], self._found[number] = one, False, len(own)
            self._sure[number] = (own >= (1 + self._scanner.runner.threshold) / 2).sum()
            self._looked += one.part.state == PROCESSED
            progress.tile_done(one)
        return [(place, self._known[place]) for place in places]

    def _drawn(self, count: int) -> Array:
        return self._rng.permutation(np.flatnonzero(self._open))[:count]

    def _sample(self) -> None:
        """At random, and next to each find. Where there is little to find, that is everything."""
        effort = self._effort
        while self._open.any() and (
            self._looked < effort.sample or self._found.sum() < effort.boxes
        ):
            self._ask(drawn := self._drawn(max(effort.sample, self._looked // 2)), "Sampling")
            beside = np.add.outer(drawn[self._sure[drawn] > 0], [-1, 1]).clip(
                0, len(self._open) - 1
            )
            self._ask(np.unique(beside[self._open[beside]])[: effort.band], "Sampling")

    def _taught(self) -> Sweeper:
        effort, distilling = self._effort, Distilling(self._scanner.runner, self._reporter)
        seen = np.flatnonzero(~self._open)
        bare = self._rng.permutation(seen[self._found[seen] == 0])[:_MOST_BARE_PATCHES]
        lessons = self._places(np.union1d(bare, np.flatnonzero(self._found)))
        distilling.add([(place, self._known[place]) for place in lessons], {})
        sweeper = distilling.train(2 * effort.steps // 5, effort.steps)
        pool = np.sort(self._drawn(effort.pool))
        hints, boxes = self._sweep(pool, sweeper, "Trying the spotter")
        best = np.sort(np.argsort(-hints, kind="stable")[: 2 * effort.band])
        seen_now = self._ask(pool[best], "Checking the spotter")
        distilling.add(
            seen_now, dict(zip(self._places(pool[best]), boxes[best, None], strict=True))
        )
        return distilling.train(effort.steps, effort.steps)

    def _sweep(
        self, numbers: Array, sweeper: Sweeper, stage: str, final: bool = False
    ) -> tuple[Array, Array]:
        """The score and the box of the sweeper's best guess in each tile that stays open."""
        teacher = self._scanner.runner
        work = self._work_of(Runner(sweeper, replace(teacher.settings, threshold=0), teacher.cache))
        zoom = sweeper_zoom(teacher)
        outcomes = work(shrunk(job, zoom) for job in jobs_at(self._places(numbers)))
        hints, boxes = np.zeros(len(numbers)), np.zeros((len(numbers), 4), np.float32)
        (progress := Progress(stage, self._reporter)).expect(len(numbers))
        for row, (place, one) in enumerate(zip(self._places(numbers), outcomes, strict=True)):
            image, tile = place
            slack = _CORE_SLACK * np.array([-1, -1, 1, 1]) * np.tile(tile.window.size, 2)
            if own := one.boxes[centred_in(one.boxes.xyxy, tile.core + slack)]:
                hints[row], boxes[row] = own.scores.max(), own.xyxy[own.scores.argmax()]
            if final:
                self._hashes[image] = one.content_hash
                self._open[numbers[row]] = one.part.state == PROCESSED
                if one.part.valid_share < 1:
                    self._known[place] = Outcome(one.part, one.content_hash)
            progress.tile_done(one)
        kept = self._open[numbers]
        return hints[kept], boxes[kept]

    def _confirm(self, ranked: Array) -> dict[str, int]:
        """Down the ranking while it beats average ground, and on while an audit finds too much."""
        band = max(self._effort.band, len(self._open) // 100)
        # Doubtful finds are mostly false and hard to foresee, unless a hard species has no others.
        finds = self._sure if self._sure.sum() > self._found.sum() / 3 else self._found
        while len(some := ranked[self._open[ranked]][:band]):
            if finds[self._readable(some, "Confirming")].mean() <= finds.mean():
                break
        while len(drawn := self._drawn(self._effort.audit)):
            audit = self._readable(drawn, "Auditing")
            stands_for = self._open.sum() / len(audit)
            least, likely = _quantile(finds[audit], 0.1), finds[audit].sum()
            if stands_for * max(least / _SURELY_MISSED, likely / _LIKELY_MISSED) <= finds.sum():
                return _missed(self._found[audit], stands_for)
            self._ask(ranked[self._open[ranked]][: self._looked // 2], "Confirming")
        return _missed(drawn, 0)

    def _readable(self, numbers: Array, stage: str) -> Array:
        """Ask, and leave out tiles that failed: they are no evidence of empty ground."""
        seen = self._ask(numbers := np.sort(numbers), stage)
        failed = np.array([one.part.state == FAILED for _, one in seen])
        if failed.mean() > 0.5:
            (image, _), one = seen[failed.argmax()]
            raise UserError(
                f"{image.location}: {one.part.problem}. Most tiles can no longer be read. Put the "
                "imagery back, and run this again."
            )
        return numbers[~failed]


def _quantile(audited: Array, share: float) -> float:
    """A confidence limit on their expected sum: Poisson in tiles, since animals come in groups."""
    tiles = np.count_nonzero(audited)
    events = tiles + (share > 0.5)
    return (
        float(gamma.ppf(share, events) * (audited.sum() / tiles if tiles else 1)) if events else 0
    )


def _missed(audited: Array, stands_for: float) -> dict[str, int]:
    return {
        "audited": len(audited),
        "missed": round(stands_for * int(audited.sum())),
        "missed_high": round(stands_for * _quantile(audited, 0.95)),
    }
