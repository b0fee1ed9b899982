"""Runs a detector on tiles in this process, with reading, inference and caching in parallel."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from skyfauna.detect.cache import ResultCache, key_of
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.exemplars import Exemplars
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.outcomes import NO_BOXES, Job, Outcome
from skyfauna.detect.tile_reader import TileReader, valid_shares
from skyfauna.geometry import areas
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings
from skyfauna.text import folded

T = TypeVar("T")

_READ_AHEAD = 32  # tiles, enough to keep the model busy while the next photo is decoded
_MOST_WAITING = 500  # finished tiles that may queue behind an unfinished batch. A guess
_LEAST_VALID_BOX = 0.9  # the share of a box that must hold data. A guess
_WEAK = 0.65  # of the threshold: a weak box, which another photo may confirm. A guess


@dataclass
class _Step:
    """One tile in progress. Its pixels are dropped once its outcome is final."""

    outcome: Outcome
    pixels: Pixels | None
    key: bytes
    batch: Future[None] | None = None
    raw: Boxes | None = None
    """The detector's boxes, before any threshold, to be cached."""


class Runner:
    keeps_features = False

    def __init__(
        self,
        detector: Detector,
        settings: DetectSettings,
        cache: ResultCache,
        exemplars: Exemplars | None = None,
    ) -> None:
        self.exemplars = exemplars
        self.detector, self.settings, self.cache = detector, settings, cache
        self.reader = TileReader(settings)
        self.threshold = detector.threshold if settings.threshold is None else settings.threshold
        # A model with classes of its own reports them all, unless only some of them are asked for.
        asked, known = ([*map(folded, names)] for names in (settings.find, detector.labels))
        knows_all = set(asked) <= set(known)
        self.does_as_asked = knows_all or not detector.has_own_classes
        self.wanted = np.isin(known, asked) | (not asked or not knows_all)
        """Whether each label was asked for. The others are still counted, to tell the user."""

    def screened(self, level: float | None) -> "Runner":
        """The same, skipping the ground that the detector's screen puts under this level."""
        return Runner(self.detector.screened(level), self.settings, self.cache, self.exemplars)

    def at(self, threshold: float) -> "Runner":
        """The same with another threshold."""
        settings = replace(self.settings, threshold=threshold)
        return Runner(self.detector, settings, self.cache, self.exemplars)

    @cached_property
    def _capacity(self) -> Capacity:
        return self.detector.load()

    def candidates(self, pixels: Pixels) -> Boxes:
        """What the detector proposes for one tile, through the cache."""
        key = key_of(pixels, self.detector)
        if (boxes := self.cache.get(key, self.detector.needs_features)) is None:
            (boxes,) = self.detector.detect([pixels])
            self.cache.put(key, boxes)
        return boxes

    def outcomes(self, jobs: Iterable[Job]) -> Generator[Outcome, None, None]:
        """One per tile, in order. The model is loaded only when a tile is not in the cache."""
        waiting: deque[_Step] = deque()
        filling: list[_Step] = []
        running: deque[Future[None]] = deque()
        lanes: Executor | None = None

        def send() -> None:
            if lanes and filling:
                running.append(lanes.submit(self._detect, filling.copy()))
                while filling:
                    filling.pop().batch = running[-1]

        def first() -> Outcome:
            step = waiting.popleft()
            if filling and step is filling[0]:
                send()
            if step.batch:
                step.batch.result()
            if step.raw is not None:
                self.cache.put(step.key, step.raw)
            return step.outcome

        with ExitStack() as stack:
            for step in stack.enter_context(closing(_ahead(self._steps(jobs)))):
                waiting.append(step)
                if step.pixels and not self._from_cache(step, step.pixels):
                    lanes = lanes or stack.enter_context(self._capacity.executor())
                    filling.append(step)
                    if len(filling) >= self._capacity.batch_size:
                        send()
                    if len(running) > self._capacity.lanes + 1:
                        running.popleft().result()
                while waiting and (_is_ready(waiting[0]) or len(waiting) > _MOST_WAITING):
                    yield first()
            send()
            while waiting:
                yield first()

    def _steps(self, jobs: Iterable[Job]) -> Generator[_Step, None, None]:
        with closing(self.reader.all_of(jobs)) as reads:
            for outcome, pixels in reads:
                key = key_of(pixels, self.detector) if pixels and self.cache.in_use else b""
                yield _Step(outcome, pixels, key)

    def _from_cache(self, step: _Step, pixels: Pixels) -> bool:
        if (known := self.cache.get(step.key, self.detector.needs_features)) is not None:
            self._finish(step, pixels, known)
        return known is not None

    def _detect(self, steps: Sequence[_Step]) -> None:
        tiles = [step.pixels for step in steps if step.pixels]
        results = self._capacity.through(self.detector.detect, tiles)
        for step, pixels, boxes in zip(steps, tiles, results, strict=True):
            step.raw = boxes
            self._finish(step, pixels, boxes)

    def _finish(self, step: _Step, pixels: Pixels, boxes: Boxes) -> None:
        boxes = self.detector.refine(boxes, pixels)
        boxes = self.exemplars.rescored(boxes) if self.exemplars else boxes
        boxes = boxes if self.keeps_features else replace(boxes, features=None)
        boxes = boxes[(boxes.scores >= _WEAK * self.threshold) & (areas(boxes.xyxy) >= 1)]
        boxes = boxes[valid_shares(pixels, boxes.xyxy) >= _LEAST_VALID_BOX]
        boxes = replace(boxes, xyxy=pixels.to_source(boxes.xyxy))
        strong = boxes.scores >= self.threshold
        part = replace(step.outcome.part, saturated=boxes.saturated)
        found = boxes[strong] or NO_BOXES, boxes[~strong] or NO_BOXES
        step.outcome = Outcome(part, step.outcome.content_hash, *found, fresh=step.raw is not None)
        step.pixels = None


def _is_ready(step: _Step) -> bool:
    return step.batch.done() if step.batch else step.pixels is None


def _ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """The items, made a few in advance on one other thread, which also closes their files."""
    with ThreadPoolExecutor(1) as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(_READ_AHEAD))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, items, None))
                yield item
        finally:
            for pending in coming:
                pending.cancel()
            reader.submit(items.close)
