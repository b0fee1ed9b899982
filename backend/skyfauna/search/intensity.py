"""Where animals probably are, learnt from the units seen so far.

From the widest scale to the finest, each multiplies the rate by what was found nearby over what the
wider scales expected there. How far to trust each scale is fitted by Poisson regression, on
predictions that were made before their units were seen. Scattered false detections predict nothing,
so they lower the trust in fine scales and are not chased.

The order of visits also leans on a plain kernel estimate, which is less sure of the ground between
far-apart flight lines. That helps a little on simulated transects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skyfauna.geometry import Array
from skyfauna.search.scales import Scale

_PULL, _LONGEST_STEP, _PRIOR_FLOOR = 3.0, 0.3, 0.2


@dataclass(frozen=True)
class Temper:
    """The search's settings. benchmarks/search_settings.py chooses both sets. None has a unit."""

    group_weight: float
    """Of each e-fold of a count: a flock of 500 is not 500 signs of good ground."""
    doubt: float
    """The finds' worth of prior at the finest scale."""
    doubt_growth: float
    """With each wider scale."""
    unseen_as_empty: float
    """Without this, a herd's rate would be carried far past its edge."""
    unseen_power: float
    """Of the share that is seen, so that ground far from any visit is not taken for empty."""
    wide_trust: float
    fine_trust: float
    """In the widest scale and in the finest, before any is fitted."""
    curiosity: float
    trust_power: float
    size_power: float
    seen_power: float
    """How curiosity goes with a scale's trust, a cell's size, and how much of it has been seen."""
    plain_share: float
    """The weight of a plain kernel estimate in the order of visits."""
    plain_prior: float
    """The visits' worth of the mean so far in that estimate."""
    even_share: float = 0.38
    """Of the random part's chances, which is spread evenly, for herds that cannot be foreseen."""
    rate_power: float = 0.75
    """The rest goes by the expected animals, to this power. Both defaults are guesses."""


EAGER = Temper(
    group_weight=0.28,
    doubt=0.73,
    doubt_growth=0.86,
    unseen_as_empty=0.18,
    unseen_power=0.46,
    wide_trust=0.65,
    fine_trust=0.39,
    curiosity=0.3,
    trust_power=1.4,
    size_power=0.38,
    seen_power=1.8,
    plain_share=0.29,
    plain_prior=0.74,
)
"""For finding most of the animals soonest."""
WARY = Temper(
    group_weight=0.43,
    doubt=0.89,
    doubt_growth=1.0,
    unseen_as_empty=0.14,
    unseen_power=0.4,
    wide_trust=0.48,
    fine_trust=0.59,
    curiosity=1.5,
    trust_power=0.74,
    size_power=0.58,
    seen_power=1.6,
    plain_share=0.42,
    plain_prior=0.25,
    even_share=0.18,
    rate_power=0.95,
)
"""For a fixed budget, where one large herd that was never met would spoil the total."""


class Intensity:
    def __init__(
        self, scales: Sequence[Scale], prior: Array | None, temper: Temper, rng: np.random.Generator
    ) -> None:
        units = len(scales[0].cells)
        self._scales, self._temper = scales, temper
        self._all, shuffled = (
            [scale.around(np.arange(units)) for scale in scales],
            rng.permutation(units),
        )
        self._found, self._seen = ([np.zeros_like(part) for part in self._all] for _ in range(2))
        # One unit stands for each cell, so that exploring spreads out.
        self._scouts = [np.empty(len(part), int) for part in self._all]
        for scale, scouts in zip(scales, self._scouts, strict=True):
            scouts[scale.cells[shuffled]] = shuffled
        self._ties = 1 + rng.random(units, np.float32) / 1000
        # A row for each scale, for the prior, and for the constant.
        self._terms = np.ones((len(scales) + 2, units), np.float32)
        relative = np.ones(units) if prior is None else prior / prior.mean()
        self._terms[-2] = np.log((relative + _PRIOR_FLOOR) / (1 + _PRIOR_FLOOR))
        self._usual_trust = np.r_[
            np.linspace(temper.wide_trust, temper.fine_trust, len(scales)), 1, 0
        ]
        self.trust = self._usual_trust.copy()
        self._past, self._past_means, self._past_signs = (
            np.empty((len(self.trust), 0)),
            np.empty(0),
            np.empty(0),
        )
        self._animals = 0.0
        self._update()

    def learn(self, units: Array, counts: Array) -> None:
        signs = np.minimum(counts, 1) * (
            1 + self._temper.group_weight * np.log(np.maximum(counts, 1))
        )
        self._animals += counts.sum()
        self._past = past = np.hstack([self._past, self._terms[:, units]])
        self._past_means = np.r_[self._past_means, np.full(len(units), self._mean)]
        self._past_signs = np.r_[self._past_signs, signs]
        for scale, found, seen in zip(self._scales, self._found, self._seen, strict=True):
            found += scale.around(units, signs)
            seen += scale.around(units)
        # One Newton step a batch keeps up with the data.
        expected = self._past_means * np.exp(self.trust @ past)
        slope = past @ (self._past_signs - expected) - _PULL * (self.trust - self._usual_trust)
        curvature = (past * expected) @ past.T + _PULL * np.eye(len(past))
        self.trust += np.linalg.solve(curvature, slope).clip(-_LONGEST_STEP, _LONGEST_STEP)
        self._update()

    def _update(self) -> None:
        # The units seen are the best ones, so the survey's mean is lower than theirs.
        effort = (len(self._past_signs) * self._terms.shape[1]) ** 0.5
        self._mean = float(0.6 * (self._past_signs.sum() + 0.5) / (effort + 5))
        rate = self._mean * np.exp(self._terms[-2] * np.float32(self.trust[-2]))
        finest, growth = self._temper.doubt, self._temper.doubt_growth
        for level, scale in enumerate(self._scales):
            seen, everything = self._seen[level], self._all[level]
            unseen = (everything - seen) * (seen / everything) ** self._temper.unseen_power
            seen = seen + self._temper.unseen_as_empty * unseen
            doubt = finest * growth ** (len(self._scales) - 1 - level)
            factor = (self._found[level] + doubt)[scale.cells] / (seen[scale.cells] * rate + doubt)
            rate *= factor
            np.log(factor, out=self._terms[level])
        self._rates = self._mean * np.exp(self.trust.astype(np.float32) @ self._terms)

    def expected(self) -> Array:
        """Animals in each unit, were it unseen."""
        return self._rates * ((self._animals + 1) / (self._past_signs.sum() + 1))

    def priorities(self) -> Array:
        """The rate, raised where one look would say much of ground that is still unseen."""
        bonus, temper, plain = self._ties.copy(), self._temper, np.zeros_like(self._rates)
        usual = (
            temper.plain_prior * float(self._past_signs.sum() + 0.5) / (len(self._past_signs) + 1)
        )
        for level, scouts in enumerate(self._scouts):
            found, seen = self._found[level], self._seen[level]
            worth = temper.curiosity * float(max(self.trust[level], 0.05)) ** temper.trust_power
            bonus[scouts] += (
                worth * self._all[level] ** temper.size_power / (1 + seen) ** temper.seen_power
            )
            plain += ((found + usual) / (seen + temper.plain_prior))[self._scales[level].cells]
        plain *= np.exp(self._terms[-2] * np.float32(self.trust[-2]))
        return self._rates * bonus * (plain / self._rates) ** temper.plain_share
