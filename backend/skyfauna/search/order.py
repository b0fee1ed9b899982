"""A search from start to end: aimed visits, and then a random part that makes a total possible."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.search.intensity import EAGER, WARY, Intensity, Temper
from skyfauna.search.scales import Scale, scales_of
from skyfauna.search.sts import RANDOM, SocialTargetSearch
from skyfauna.settings import SearchSettings

ADAPTIVE, SAMPLE = "adaptive", "sample"
_RANDOM_PART, _RANDOM_PART_AFTER_STOPPING, _LEAST_RANDOM_PART = 0.5, 0.25, 2
_LEAST_BATCH, _BATCH_GROWTH, _MOST_BATCHES = 4, 0.07, 1000
_FINDS_BEFORE_STOPPING, _SHARE_BEFORE_STOPPING = 10, 0.1

Look = Callable[[list[int]], Sequence[int | None]]
"""Counts the animals in some units. None is a unit that could not be processed."""


class Places:
    """The units' centres, with what is worth working out only once for several searches."""

    def __init__(self, centres_m: Array, prior: Array | None = None) -> None:
        self.centres_m, self.prior = centres_m, prior

    @cached_property
    def scales(self) -> list[Scale]:
        return scales_of(self.centres_m)


@dataclass(frozen=True)
class Search:
    units: Array
    """In the order of their visits."""
    found: Array
    """At each visit. NaN where the unit could not be processed."""
    phases: list[str]
    inclusion: Array
    """Every unit's chance of a visit, once the aimed part was over."""
    expected: Array
    """The animals that probably remain in each unit."""


def budget_of(units: int, settings: SearchSettings) -> int:
    return min(math.ceil(round(settings.budget * units, 6)), units)


def search(
    places: Places, look: Look, settings: SearchSettings, temper: Temper | None = None
) -> Search:
    temper = temper or (WARY if settings.budget < 1 else EAGER)
    run, size = _Run(places, look, settings, temper), len(places.centres_m)
    budget, inclusion = budget_of(size, settings), np.ones(size)
    if settings.strategy == RANDOM and not settings.target:
        run.aim(budget)
        inclusion[:] = budget / size
    else:
        planned = budget if budget == size else budget - _random_part(_RANDOM_PART * budget)
        run.aim(planned)
        aimed, left = len(run.units), np.flatnonzero(run.free)
        count = budget - aimed
        if aimed < planned:
            count = min(count, _random_part(_RANDOM_PART_AFTER_STOPPING * aimed))
        if len(left):
            inclusion[left] = _chances(run.expected()[left], count, temper)
            run.visit(
                SAMPLE, left[drawn(inclusion[left], places.centres_m[left], run.rng)].tolist()
            )
    units, found = np.array(run.units), np.array(run.found, float)
    expected = run.expected() if run.free.any() else np.zeros(size)
    # The random part knows better than the model how many remain, though not where.
    if remaining := np.nansum(found * (1 / inclusion[units] - 1)):
        expected = expected * remaining / expected.sum()
    return Search(units, found, run.phases, inclusion, expected)


def _random_part(visits: float) -> int:
    return max(round(visits), min(_LEAST_RANDOM_PART, math.ceil(visits)))


class _Run:
    def __init__(
        self, places: Places, look: Look, settings: SearchSettings, temper: Temper
    ) -> None:
        self._places, self._look, self._settings, self._temper = places, look, settings, temper
        self.rng, self.free = (
            np.random.default_rng([settings.seed, 1]),
            np.ones(len(places.centres_m), bool),
        )
        self.units: list[int] = []
        self.found: list[int | None] = []
        self.phases: list[str] = []
        self._learnt = self._checked = 0

    def aim(self, most: int) -> None:
        adaptive = self._settings.strategy == ADAPTIVE
        paper = None if adaptive else SocialTargetSearch(self._places.centres_m, self._settings)
        while (left := most - len(self.units)) > 0 and not self._on_target():
            phase, units = paper.next(left) if paper else (ADAPTIVE, self._best(left))
            if not units:
                return
            found = self.visit(phase, units)
            if paper:
                paper.saw(units, found)

    def visit(self, phase: str, units: list[int]) -> Sequence[int | None]:
        found = self._look(units) if units else []
        self.free[units] = False
        self.units += units
        self.found += found
        self.phases += [phase] * len(units)
        return found

    def expected(self) -> Array:
        return self._model().expected() * self.free

    def _batch(self, done: int) -> int:
        """Batches grow, so that planning costs the same for each visit at any size."""
        return max(_LEAST_BATCH, int(_BATCH_GROWTH * done), len(self.free) // _MOST_BATCHES)

    def _best(self, most: int) -> list[int]:
        count = min(self._batch(len(self.units)), most)
        ranks = np.where(self.free, -self._model().priorities(), np.inf)
        best = ranks.argpartition(count - 1)[:count]
        return list(best[ranks[best].argsort()].tolist())

    def _on_target(self) -> bool:
        target, done = self._settings.target, len(self.units)
        if not target or done < self._checked + self._batch(self._checked):
            return False
        self._checked, found = done, np.array(self.found, float)
        if (found > 0).sum() < _FINDS_BEFORE_STOPPING or done < _SHARE_BEFORE_STOPPING * len(
            self.free
        ):
            return False
        return bool(np.nansum(found) * (1 - target) >= target * self.expected().sum())

    @cached_property
    def _intensity(self) -> Intensity:
        return Intensity(self._places.scales, self._places.prior, self._temper, self.rng)

    def _model(self) -> Intensity:
        while self._learnt < len(self.units):
            batch = slice(self._learnt, self._learnt + self._batch(self._learnt))
            units, found = np.array(self.units[batch]), np.array(self.found[batch], float)
            self._intensity.learn(units[np.isfinite(found)], found[np.isfinite(found)])
            self._learnt += len(units)
        return self._intensity


def _chances(expected: Array, count: int, temper: Temper) -> Array:
    """Summing to `count`."""
    sizes = expected.astype(float) ** temper.rate_power + 1e-12
    sizes = (1 - temper.even_share) * sizes / sizes.mean() + temper.even_share
    certain = np.full(len(sizes), count >= len(sizes))
    while not certain.all():
        chances = np.where(certain, 1, sizes * (count - certain.sum()) / sizes[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain |= chances > 1
    return np.ones(len(sizes))


def drawn(chances: Array, centres_m: Array, rng: np.random.Generator) -> Array:
    """Systematic sampling, which gives each unit exactly its chance.

    The list is a k-d tree's, so the sample spreads evenly and is less likely to miss a whole herd.
    """
    order = KDTree(centres_m, leafsize=1).indices
    marks = np.arange(round(chances.sum())) + rng.random()
    return order[np.unique(chances[order].cumsum().searchsorted(marks).clip(max=len(order) - 1))]
