"""The regression estimator that corrects a detector's total from windows that a person checked.

    total = animals in the checked windows
          + animals predicted in the others
          + the checked windows' residuals, each times the unchecked windows that it stands for

It is Särndal's generalised regression estimator, so a poor detector costs precision, not bias.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyfauna.estimate.interval import Estimate
from skyfauna.geometry import Array

# These were set on the simulated populations of benchmarks/check_tuning.py, and on no real set.
_RIDGE = 1.0  # the ridge penalty towards a plain ratio estimator, in windows
_Z = 2.0  # standard errors. It is above 1.96 because the sample size is not fixed in advance
_ONE_MORE = 0.8  # the share of one more large error by which each limit is widened
_MISSED = 0.5  # the share of the largest misses that any unchecked window may hold
_SPOILT = 0.5  # the share of a window's boxes that may be wrong even if no check has shown it


@dataclass(frozen=True)
class Drawn:
    """A probability sample of windows, with a value per window."""

    inclusion: Array
    size: Array
    """Its size measure, as a share of its stratum's. Draws are in proportion to size."""
    stratum: Array
    """Its stratum, numbered from 0."""

    def sums(self, values: Array) -> Array:
        return np.bincount(self.stratum, values)

    @cached_property
    def unchecked(self) -> Array:
        """How many unchecked windows each represents, scaled to their known size (Hájek)."""
        odds = 1 / self.inclusion - 1
        left, implied = (1 - self.sums(self.size)).clip(0), self.sums(odds * self.size)
        return odds * (left / implied.clip(1e-300))[self.stratum]

    @cached_property
    def pull(self) -> Array:
        """Each window's share of its stratum's weight for the unchecked windows."""
        weight = self.unchecked * self.size
        return weight / self.sums(weight).clip(1e-300)[self.stratum]

    def centred(self, values: Array) -> Array:
        """The values minus the part that is proportional to window size in each stratum."""
        rate = self.sums(self.pull * values / self.size)
        return values - self.size * rate[self.stratum]


@dataclass(frozen=True)
class Part:
    """Some of the ground, such as a section, and the animals of some labels on it."""

    true: Array
    """Per checked window, the animals that the person left marked."""
    features: Array
    """Per checked window, sums over the detector's boxes. The first is its count."""
    totals: Array
    """The same sums over all windows."""


@dataclass(frozen=True)
class Corrected:
    estimate: Estimate
    doubt: Array
    """Each stratum's contribution to the squared width of the interval."""


class Regression:
    def __init__(self, drawn: Drawn, whole: Part, prior: Array, animal: float) -> None:
        """Fit the regression.

        `prior` holds the coefficients that give the draft count, and `animal` is a sighting's usual
        weight. The fit is linear in the true counts, so the totals of labels and sections add up.
        """
        self._drawn, self._animal, self._prior = drawn, animal, prior
        weights = drawn.unchecked * (1 + drawn.unchecked)
        x = np.column_stack([drawn.centred(one) for one in whole.features.T])
        boxed = whole.features[:, 0] > 0
        self._boxed = drawn.sums(boxed) > 0
        scale = weights @ whole.features**2 / max((boxed & (weights > 0)).sum(), 1)
        # The fit starts from the plain ratio of true to detected animals.
        start = prior.astype(float)
        if detected := drawn.unchecked @ whole.features[:, 0]:
            start[0] += (drawn.unchecked * boxed) @ (whole.true - whole.features @ prior) / detected
        ridge = np.diag(_RIDGE * scale + 1e-12)
        solved = np.linalg.solve((x.T * weights) @ x + ridge, x.T * weights)
        self._fitted = start + solved @ drawn.centred(whole.true - whole.features @ start)
        self._leverage = (np.einsum("ij,ji->i", x, solved) + drawn.pull).clip(0, 0.75)

    def of(self, part: Part) -> Corrected:
        """The corrected total of a part, with its interval.

        A check that stops once its interval is narrow tends to stop when it has met too few large
        errors. So each limit allows for one more, as in Fay and Feuer (1997).
        """
        drawn, r = self._drawn, self._drawn.unchecked
        residuals = part.true - part.features @ self._fitted
        total = part.totals @ self._fitted + (1 + r) @ residuals
        # Leave-one-out residuals.
        terms = np.sqrt(r * (1 + r)) * drawn.centred(residuals) / (1 - self._leverage)
        variances = drawn.sums(terms**2)
        draft = part.features @ self._prior
        usual = drawn.sums(r) / drawn.sums(r > 0).clip(1)
        spoilt = _SPOILT * drawn.sums(r * draft) / drawn.sums(r * draft > 0).clip(1)
        # Where nothing was detected, the likely large error is a missed group of the usual size.
        group = max(part.true.sum() / max((part.true > 0).sum(), 1), self._animal)
        missed = _MISSED * _size_biased(part.true - draft)
        more = np.maximum(
            spoilt, usual * np.maximum(np.where(self._boxed, self._animal, group), missed)
        )
        fewer = np.maximum(spoilt, usual * self._animal * self._boxed)
        variance = float(variances.sum())
        above, below = (
            _ONE_MORE * one + _Z * np.sqrt(variance + one**2)
            for one in (
                max(more.max(), _size_biased(terms)),
                max(fewer.max(), _size_biased(-terms)),
            )
        )
        estimate = Estimate(float(total), variance, float(total - below), float(total + above))
        return Corrected(estimate.at_least(float(part.true.sum())), variances + 3 * more**2)


def _size_biased(values: Array) -> float:
    """The mean of the positive values, weighted by their squares."""
    values = values[values > 0]
    return float(values @ values**2 / (values @ values)) if len(values) else 0.0
