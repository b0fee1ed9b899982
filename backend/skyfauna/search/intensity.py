"""The expected density of animals (the intensity), fitted to the units visited so far.

From the widest spatial scale to the finest, each scale multiplies the rate by the ratio of what was
found nearby to what the wider scales expected there. Each scale's coefficient is fitted by Poisson
regression, on predictions that were made before their units were visited. Scattered false
detections predict nothing, so they lower the coefficients of the fine scales and are not followed.

The order of visits also uses a plain kernel density estimate, which is more cautious about the
ground between far-apart flight lines. That helps a little on simulated transects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array
from skyfauna.search.scales import Scale

# These were not fitted, but were chosen with the surveys of benchmarks/search.py in view.
_COEFFICIENT_PRECISION = 3.0  # 1 / variance of the Gaussian prior on each coefficient
_MAX_NEWTON_STEP = 0.3  # change in a coefficient per batch
_MIN_COEFFICIENT = 0.05  # in the exploration bonus only, so that every scale is explored
_PRIOR_FLOOR = 0.2  # share of its mean that is added to a habitat prior, so no unit is ruled out
_MEAN_DISCOUNT = 0.6  # factor on the mean rate, since the search visits the best units first
_PSEUDO_FINDS = 0.5  # finds added to the mean rate, so that it is above 0 at the start
_PSEUDO_VISITS = 5  # visits added likewise


@dataclass(frozen=True)
class Tuning:
    """The search's parameters. benchmarks/search_settings.py chose both sets below."""

    group_weight: float
    """A count n weighs 1 + group_weight * ln(n) finds, as a flock is not n independent finds."""
    prior_finds: float
    """The strength of the prior at the finest scale, in finds."""
    prior_growth: float
    """The factor on that strength for each wider scale."""
    unseen_as_empty: float
    """How much unvisited ground counts as empty, so a herd's rate does not spread past its edge."""
    unseen_power: float
    """That weight is scaled by the share visited to this power, so distant ground is unaffected."""
    wide_coefficient: float
    fine_coefficient: float
    """The prior means of the coefficients of the widest scale and the finest."""
    exploration: float
    """The size of the bonus for visiting a cell about which little is known."""
    coefficient_power: float
    size_power: float
    seen_power: float
    """How that bonus varies with the scale's coefficient, the cell's size, and its visits."""
    kernel_weight: float
    """The weight of the plain kernel estimate in the order of visits, on the log scale."""
    kernel_prior: float
    """How far that estimate is shrunk to the mean so far, in visits."""
    even_share: float = 0.38
    """The share of the random sample's probability that is spread evenly, for unexpected herds."""
    rate_power: float = 0.75
    """The rest follows the expected animals to this power. Both defaults are guesses."""


EAGER = Tuning(
    group_weight=0.28,
    prior_finds=0.73,
    prior_growth=0.86,
    unseen_as_empty=0.18,
    unseen_power=0.46,
    wide_coefficient=0.65,
    fine_coefficient=0.39,
    exploration=0.3,
    coefficient_power=1.4,
    size_power=0.38,
    seen_power=1.8,
    kernel_weight=0.29,
    kernel_prior=0.74,
)
"""For finding most of the animals as early as possible."""
WARY = Tuning(
    group_weight=0.43,
    prior_finds=0.89,
    prior_growth=1.0,
    unseen_as_empty=0.14,
    unseen_power=0.4,
    wide_coefficient=0.48,
    fine_coefficient=0.59,
    exploration=1.5,
    coefficient_power=0.74,
    size_power=0.58,
    seen_power=1.6,
    kernel_weight=0.42,
    kernel_prior=0.25,
    even_share=0.18,
    rate_power=0.95,
)
"""For a fixed budget, where missing one large herd would spoil the estimated total."""


class Intensity:
    def __init__(
        self, scales: Sequence[Scale], prior: Array | None, tuning: Tuning, rng: np.random.Generator
    ) -> None:
        units = len(scales[0].cells)
        self._scales, self._tuning = scales, tuning
        self._all, shuffled = (
            [scale.around(np.arange(units)) for scale in scales],
            rng.permutation(units),
        )
        self._found, self._seen = ([np.zeros_like(part) for part in self._all] for _ in range(2))
        # One random unit per cell gets the cell's exploration bonus, so that visits spread out.
        self._explorers = [np.empty(len(part), int) for part in self._all]
        for scale, explorers in zip(scales, self._explorers, strict=True):
            explorers[scale.cells[shuffled]] = shuffled
        self._tie_breaks = 1 + rng.random(units, np.float32) / 1000
        # The regression's predictors: a row per scale, one for the prior, and the intercept.
        self._terms = np.ones((len(scales) + 2, units), np.float32)
        relative = np.ones(units) if prior is None else prior / prior.mean()
        self._terms[-2] = np.log((relative + _PRIOR_FLOOR) / (1 + _PRIOR_FLOOR))
        self._prior_means = np.r_[
            np.linspace(tuning.wide_coefficient, tuning.fine_coefficient, len(scales)), 1, 0
        ]
        self.coefficients = self._prior_means.copy()
        self._past, self._past_means, self._past_finds = (
            np.empty((len(self.coefficients), 0)),
            np.empty(0),
            np.empty(0),
        )
        self._animals = 0.0
        self._update()

    def learn(self, units: Array, counts: Array) -> None:
        """Add the counts of a batch of visited units, and refit."""
        finds = np.minimum(counts, 1) * (
            1 + self._tuning.group_weight * np.log(np.maximum(counts, 1))
        )
        self._animals += counts.sum()
        self._past = past = np.hstack([self._past, self._terms[:, units]])
        self._past_means = np.r_[self._past_means, np.full(len(units), self._mean)]
        self._past_finds = np.r_[self._past_finds, finds]
        for scale, found, seen in zip(self._scales, self._found, self._seen, strict=True):
            found += scale.around(units, finds)
            seen += scale.around(units)
        # One Newton step per batch is enough to keep up with the data.
        expected = self._past_means * np.exp(self.coefficients @ past)
        gradient = past @ (self._past_finds - expected) - _COEFFICIENT_PRECISION * (
            self.coefficients - self._prior_means
        )
        hessian = (past * expected) @ past.T + _COEFFICIENT_PRECISION * np.eye(len(past))
        self.coefficients += np.linalg.solve(hessian, gradient).clip(
            -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP
        )
        self._update()

    def _update(self) -> None:
        # The visited units are the best ones, so the survey's mean is lower than theirs.
        effort = (len(self._past_finds) * self._terms.shape[1]) ** 0.5
        finds = self._past_finds.sum() + _PSEUDO_FINDS
        self._mean = float(_MEAN_DISCOUNT * finds / (effort + _PSEUDO_VISITS))
        rate = self._mean * np.exp(self._terms[-2] * np.float32(self.coefficients[-2]))
        finest, growth = self._tuning.prior_finds, self._tuning.prior_growth
        for level, scale in enumerate(self._scales):
            seen, everything = self._seen[level], self._all[level]
            unseen = (everything - seen) * (seen / everything) ** self._tuning.unseen_power
            seen = seen + self._tuning.unseen_as_empty * unseen
            prior_finds = finest * growth ** (len(self._scales) - 1 - level)
            factor = (self._found[level] + prior_finds)[scale.cells] / (
                seen[scale.cells] * rate + prior_finds
            )
            rate *= factor
            np.log(factor, out=self._terms[level])
        self._rates = self._mean * np.exp(self.coefficients.astype(np.float32) @ self._terms)

    def expected(self) -> Array:
        """The expected number of animals in each unit, as if it had not been visited."""
        return self._rates * ((self._animals + 1) / (self._past_finds.sum() + 1))

    def priorities(self) -> Array:
        """The rate, with an exploration bonus where a visit says much about unseen ground."""
        bonus, tuning, smoothed = self._tie_breaks.copy(), self._tuning, np.zeros_like(self._rates)
        finds = float(self._past_finds.sum() + _PSEUDO_FINDS)
        shrinkage = tuning.kernel_prior * finds / (len(self._past_finds) + 1)
        for level, explorers in enumerate(self._explorers):
            found, seen = self._found[level], self._seen[level]
            coefficient = float(max(self.coefficients[level], _MIN_COEFFICIENT))
            worth = tuning.exploration * coefficient**tuning.coefficient_power
            bonus[explorers] += (
                worth * self._all[level] ** tuning.size_power / (1 + seen) ** tuning.seen_power
            )
            smoothed += ((found + shrinkage) / (seen + tuning.kernel_prior))[
                self._scales[level].cells
            ]
        smoothed *= np.exp(self._terms[-2] * np.float32(self.coefficients[-2]))
        return self._rates * bonus * (smoothed / self._rates) ** tuning.kernel_weight
