"""A search from start to end: targeted visits, then a random sample for an unbiased total."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from skyfauna.geometry import Array
from skyfauna.search.intensity import EAGER, WARY, Intensity, Tuning
from skyfauna.search.scales import Scale, scales_of
from skyfauna.search.sts import RANDOM, SocialTargetSearch
from skyfauna.settings import SearchSettings

ADAPTIVE, SAMPLE = "adaptive", "sample"
# These were not fitted, but were chosen with the surveys of benchmarks/search.py in view.
_SAMPLE_SHARE = 0.5  # of a budget, kept for the random sample
_SAMPLE_SHARE_AFTER_STOP = 0.25  # of the targeted visits, if those stop before the budget is spent
_MIN_SAMPLE = 2  # units, the fewest that give a variance
_MIN_BATCH = 4  # units visited between two refits
_BATCH_GROWTH = 0.07  # a batch is at least this share of the visits so far
_MAX_BATCHES = 1000  # per search
_MIN_FINDS_TO_STOP = 10  # units with animals, before `--target` may stop the search
_MIN_SHARE_TO_STOP = 0.1  # of the units, likewise

CountIn = Callable[[list[int]], Sequence[int | None]]
"""Counts the animals in the given units, with None for a unit that could not be processed."""


class Places:
    """The units' centres and prior weights. The kernels are cached for repeated searches."""

    def __init__(self, centres_m: Array, prior: Array | None = None) -> None:
        self.centres_m, self.prior = centres_m, prior

    @cached_property
    def scales(self) -> list[Scale]:
        return scales_of(self.centres_m)


@dataclass(frozen=True)
class Search:
    units: Array
    """The visited units, in order."""
    found: Array
    """The count at each visit. NaN where the unit could not be processed."""
    phases: list[str]
    inclusion: Array
    """Every unit's inclusion probability, given the targeted visits, for which it is 1."""
    expected: Array
    """The expected number of animals not yet found in each unit."""


def budget_of(units: int, settings: SearchSettings) -> int:
    return min(math.ceil(round(settings.budget * units, 6)), units)


def search(
    places: Places, count_in: CountIn, settings: SearchSettings, tuning: Tuning | None = None
) -> Search:
    tuning = tuning or (WARY if settings.budget < 1 else EAGER)
    run, size = _Run(places, count_in, settings, tuning), len(places.centres_m)
    budget, inclusion = budget_of(size, settings), np.ones(size)
    if settings.strategy == RANDOM and not settings.target:
        run.visit_targeted(budget)
        inclusion[:] = budget / size
    else:
        planned = budget if budget == size else budget - _sample_size(_SAMPLE_SHARE * budget)
        run.visit_targeted(planned)
        targeted, left = len(run.units), np.flatnonzero(run.unvisited)
        count = budget - targeted
        if targeted < planned:
            count = min(count, _sample_size(_SAMPLE_SHARE_AFTER_STOP * targeted))
        if len(left):
            inclusion[left] = _inclusion_probabilities(run.expected()[left], count, tuning)
            run.visit(
                SAMPLE, left[drawn(inclusion[left], places.centres_m[left], run.rng)].tolist()
            )
    units, found = np.array(run.units), np.array(run.found, float)
    expected = run.expected() if run.unvisited.any() else np.zeros(size)
    # Scale the model's map to the random sample's estimate of how many remain, which is better.
    if remaining := np.nansum(found * (1 / inclusion[units] - 1)):
        expected = expected * remaining / expected.sum()
    return Search(units, found, run.phases, inclusion, expected)


def _sample_size(visits: float) -> int:
    return max(round(visits), min(_MIN_SAMPLE, math.ceil(visits)))


class _Run:
    def __init__(
        self, places: Places, count_in: CountIn, settings: SearchSettings, tuning: Tuning
    ) -> None:
        self._places, self._count_in, self._settings, self._tuning = (
            places,
            count_in,
            settings,
            tuning,
        )
        self.rng, self.unvisited = (
            np.random.default_rng([settings.seed, 1]),
            np.ones(len(places.centres_m), bool),
        )
        self.units: list[int] = []
        self.found: list[int | None] = []
        self.phases: list[str] = []
        self._learnt = self._checked = 0

    def visit_targeted(self, most: int) -> None:
        """Make up to `most` visits by the chosen strategy."""
        adaptive = self._settings.strategy == ADAPTIVE
        sts = None if adaptive else SocialTargetSearch(self._places.centres_m, self._settings)
        while (left := most - len(self.units)) > 0 and not self._on_target():
            phase, units = sts.next(left) if sts else (ADAPTIVE, self._best(left))
            if not units:
                return
            found = self.visit(phase, units)
            if sts:
                sts.record(units, found)

    def visit(self, phase: str, units: list[int]) -> Sequence[int | None]:
        found = self._count_in(units) if units else []
        self.unvisited[units] = False
        self.units += units
        self.found += found
        self.phases += [phase] * len(units)
        return found

    def expected(self) -> Array:
        return self._model().expected() * self.unvisited

    def _batch(self, done: int) -> int:
        """Batches grow, so that the cost of planning per visit is the same for any survey size."""
        return max(_MIN_BATCH, int(_BATCH_GROWTH * done), len(self.unvisited) // _MAX_BATCHES)

    def _best(self, most: int) -> list[int]:
        count = min(self._batch(len(self.units)), most)
        ranks = np.where(self.unvisited, -self._model().priorities(), np.inf)
        best = ranks.argpartition(count - 1)[:count]
        return list(best[ranks[best].argsort()].tolist())

    def _on_target(self) -> bool:
        """Whether the share of the animals found so far is estimated to have reached `--target`."""
        target, done = self._settings.target, len(self.units)
        if not target or done < self._checked + self._batch(self._checked):
            return False
        self._checked, found = done, np.array(self.found, float)
        enough_visits = done >= _MIN_SHARE_TO_STOP * len(self.unvisited)
        if (found > 0).sum() < _MIN_FINDS_TO_STOP or not enough_visits:
            return False
        return bool(np.nansum(found) * (1 - target) >= target * self.expected().sum())

    @cached_property
    def _intensity(self) -> Intensity:
        return Intensity(self._places.scales, self._places.prior, self._tuning, self.rng)

    def _model(self) -> Intensity:
        while self._learnt < len(self.units):
            batch = slice(self._learnt, self._learnt + self._batch(self._learnt))
            units, found = np.array(self.units[batch]), np.array(self.found[batch], float)
            self._intensity.learn(units[np.isfinite(found)], found[np.isfinite(found)])
            self._learnt += len(units)
        return self._intensity


def _inclusion_probabilities(expected: Array, count: int, tuning: Tuning) -> Array:
    """Inclusion probabilities that rise with the expected animals and sum to `count`."""
    sizes = expected.astype(float) ** tuning.rate_power + 1e-12
    sizes = (1 - tuning.even_share) * sizes / sizes.mean() + tuning.even_share
    certain = np.full(len(sizes), count >= len(sizes))
    while not certain.all():
        inclusion = np.where(certain, 1, sizes * (count - certain.sum()) / sizes[~certain].sum())
        if inclusion.max() <= 1:
            return inclusion
        certain |= inclusion > 1
    return np.ones(len(sizes))


def drawn(inclusion: Array, centres_m: Array, rng: np.random.Generator) -> Array:
    """Systematic sampling, which gives each unit exactly its inclusion probability.

    Units are taken in k-d tree order, so the sample is spatially balanced and is less likely to
    miss a whole herd.
    """
    order = KDTree(centres_m, leafsize=1).indices
    marks = np.arange(round(inclusion.sum())) + rng.random()
    return order[np.unique(inclusion[order].cumsum().searchsorted(marks).clip(max=len(order) - 1))]
