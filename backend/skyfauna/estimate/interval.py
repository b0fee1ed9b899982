"""Estimates with 95% intervals, and how their uncertainties combine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import gammaincinv, stdtrit

_TAIL = 0.025  # the probability in each tail of a 95% interval


@dataclass(frozen=True)
class Estimate:
    total: float
    variance: float
    low: float
    high: float

    @property
    def se(self) -> float:
        return math.sqrt(self.variance)

    def over(self, divisor: float) -> "Estimate":
        return self * exactly(1 / divisor)

    def __mul__(self, other: "Estimate") -> "Estimate":
        """The product of independent estimates. Each limit is combined separately, on the log
        scale.
        """
        total = self.total * other.total
        variance = self.variance * other.total**2 + other.variance * self.total**2
        pair = self, other
        low, high = 0.0, self.high * other.high
        if self.low and other.low:
            low = total * math.exp(-math.hypot(*(math.log(one.low / one.total) for one in pair)))
        if total:
            high = total * math.exp(math.hypot(*(math.log(one.high / one.total) for one in pair)))
        return Estimate(total, variance, low, high)

    @property
    def reach(self) -> float:
        """The larger distance from the total to a limit, as a share of the total."""
        far = max(self.high - self.total, self.total - self.low)
        return far / self.total if self.total > 0 else math.inf if far else 0.0

    def relative(self, widened: float = 1.0) -> "Estimate":
        """The uncertainty alone, as a factor of 1. `widened` scales its logarithmic width."""
        if self.total <= 0:
            return exactly(1)
        low, high = ((end / self.total) ** widened for end in (self.low, self.high))
        return Estimate(1.0, self.variance * (widened / self.total) ** 2, low, high)

    def at_least(self, animals: float) -> "Estimate":
        """Raise the total and its limits to the number of animals known to be there."""
        ends = (max(one, animals) for one in (self.low, self.high))
        return Estimate(max(self.total, animals), self.variance, *ends)

    def figures(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in ("total", "se", "low", "high")}


def exactly(total: float) -> Estimate:
    return Estimate(total, 0.0, total, total)


def quotient(top: Estimate, bottom: Estimate, covariance: float) -> Estimate:
    """The ratio of two correlated estimates, by Donner and Zou's (2012) method on the log scale."""
    value, spread = top.total / bottom.total, top.se * bottom.se
    alike = min(max(covariance / spread, -1), 1) if spread else 0.0
    variance = top.variance - 2 * value * alike * spread + value**2 * bottom.variance

    def factor(above: float, below: float) -> float:
        a, b = abs(math.log(above / top.total)), abs(math.log(below / bottom.total))
        return math.exp(math.sqrt(max(a * a + b * b - 2 * alike * a * b, 0)))

    low, high = 0.0, top.high / bottom.low if bottom.low else math.inf
    if top.low:
        low = value / factor(top.low, bottom.high)
    if top.total and bottom.low:
        high = value * factor(top.high, bottom.low)
    return Estimate(value, max(variance, 0) / bottom.total**2, low, high)


def of_occasions(counts: Sequence[Mapping[str, float]]) -> Estimate:
    """The sum of each occasion's count of linked individuals, with its interval."""
    total = sum(one["count"] for one in counts)
    below, above = (
        math.hypot(*(one[end] - one["count"] for one in counts)) for end in ("low", "high")
    )
    variance = sum(one["se"] ** 2 for one in counts)
    return Estimate(total, variance, total - below, total + above)


def log_normal(total: float, variance: float, freedom: float = 1e9, least: float = 0) -> Estimate:
    """The usual interval for abundance (Buckland et al. 2001), never below the animals seen."""
    spread = math.sqrt(math.log1p(variance / total**2)) if total else 0.0
    factor = math.exp(stdtrit(freedom, 1 - _TAIL) * spread)
    return Estimate(total, variance, max(total / factor, min(least, total)), total * factor)


def lumpy(
    total: float, variance: float, least: float, one_more: float, one_fewer: float = 0.0
) -> Estimate:
    """Fay and Feuer's (1997) gamma interval, for a sum of a few heavily weighted counts.

    A sample that missed the large groups also understates its variance. So the upper limit allows
    for one more group, worth `one_more` animals, even if none was found. `least` animals are
    certain.
    """

    def quantile(share: float, change: float) -> float:
        mean, spread = total - least + change, variance + change**2
        if mean <= 0 or spread <= 0:
            return least + max(mean, 0)
        return least + float(gammaincinv(mean**2 / spread, share)) * spread / mean

    return Estimate(total, variance, quantile(_TAIL, -one_fewer), quantile(1 - _TAIL, one_more))
