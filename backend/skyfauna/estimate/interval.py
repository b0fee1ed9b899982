"""Estimates with 95% intervals, and how their uncertainties combine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import gammaincinv, stdtrit

_TAIL = 0.025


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
        """For independent estimates. Each side of each interval is carried over by itself."""
        total = self.total * other.total
        variance = self.variance * other.total**2 + other.variance * self.total**2
        pair = self, other
        low, high = 0.0, self.high * other.high
        if self.low and other.low:
            low = total * math.exp(-math.hypot(*(math.log(one.low / one.total) for one in pair)))
        if total:
            high = total * math.exp(math.hypot(*(math.log(one.high / one.total) for one in pair)))
        return Estimate(total, variance, low, high)

    def at_least(self, animals: float) -> "Estimate":
        """So many are known to be there."""
        ends = (max(one, animals) for one in (self.low, self.high))
        return Estimate(max(self.total, animals), self.variance, *ends)

    def figures(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in ("total", "se", "low", "high")}


def exactly(total: float) -> Estimate:
    return Estimate(total, 0.0, total, total)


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
    """Fay and Feuer's (1997) gamma interval, for a sum of a few heavily weighted finds.

    A sample that missed the large groups also understates its variance. So the top allows for one
    more find, worth `one_more` animals, even if there were none. `least` animals are certain.
    """

    def quantile(share: float, change: float) -> float:
        mean, spread = total - least + change, variance + change**2
        if mean <= 0 or spread <= 0:
            return least + max(mean, 0)
        return least + float(gammaincinv(mean**2 / spread, share)) * spread / mean

    return Estimate(total, variance, quantile(_TAIL, -one_fewer), quantile(1 - _TAIL, one_more))
