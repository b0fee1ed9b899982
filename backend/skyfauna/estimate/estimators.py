"""Estimators of a total, one for each sampling design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from skyfauna.estimate.interval import Estimate, log_normal, lumpy
from skyfauna.geometry import Array

# Allowances for unseen animals at the upper limit. benchmarks/search_settings.py chose both.
_ONE_MORE_GROUP = 0.1  # a share of a typical group
_HERD_ALLOWANCE = 0.28  # a share of the total, per unit of log group size
_MOSTLY_EMPTY = 0.7  # the share of empty units at which the allowances apply in full. A guess


def sum_variance(values: Array, inclusion: Array) -> float:
    """Deville's (1999) variance of a Horvitz-Thompson total. Exact for simple random sampling."""
    weighted, slack = (values / inclusion)[inclusion < 1], 1 - inclusion[inclusion < 1]
    if len(slack) < 2:
        return float(slack @ weighted**2)
    shares = slack / slack.sum()
    return float(slack @ (weighted - shares @ weighted) ** 2 / (1 - shares @ shares))


def horvitz_thompson(counts: Array, inclusion: Array) -> Estimate:
    """The Horvitz-Thompson total. Units that a search chose have inclusion probability 1."""
    total, variance = float((counts / inclusion).sum()), sum_variance(counts, inclusion)
    return allowing_for_herds(lumpy(total, variance, float(counts.sum()), 0), counts, inclusion)


def allowing_for_herds(estimate: Estimate, counts: Array, inclusion: Array) -> Estimate:
    """Raise the upper limit to allow for groups that the sample missed entirely.

    This matters where most units are empty, and not where animals are everywhere.
    """
    weights, groups = 1 / inclusion, counts[counts > 0] if counts.any() else np.ones(1)
    if not (unseen := (weights - 1).clip(0)).any():
        return estimate
    patchy = min(weights[counts == 0].sum() / weights.sum() / _MOSTLY_EMPTY, 1) ** 2
    # One more group of the size-biased mean size, at the size-biased mean weight of unseen units.
    group = max(_ONE_MORE_GROUP * patchy * groups @ groups / groups.sum(), min(groups.max(), 1))
    seen = min(float(counts.sum()), estimate.total)
    one_more = lumpy(
        estimate.total, estimate.variance, seen, group * unseen @ unseen / unseen.sum()
    )
    herd = _HERD_ALLOWANCE * patchy * np.log(groups.mean()) * unseen.sum() / weights.sum()
    return replace(estimate, high=max(estimate.high, one_more.high, estimate.total * (1 + herd)))


@dataclass(frozen=True)
class Stratum:
    counts: Array
    areas: Array
    """The counts and areas of the sampled strips or blocks."""
    area: float
    units: float
    """How many such strips or blocks the whole stratum holds."""


def jolly(strata: Sequence[Stratum]) -> Estimate:
    """Jolly's (1969) method II, for units of unequal size: each stratum's density times its area.

    The interval has Satterthwaite's degrees of freedom.
    """
    total, variances, sampled = 0.0, [], np.array([len(one.counts) for one in strata])
    for one, n in zip(strata, sampled, strict=True):
        density = one.counts.sum() / one.areas.sum()
        scatter = ((one.counts - density * one.areas) ** 2).sum() / max(n - 1, 1)
        total += density * one.area
        variances.append(one.units * (one.units - n) / n * scatter)
    variance, seen = float(sum(variances)), float(sum(one.counts.sum() for one in strata))
    parts = (np.square(variances) / np.maximum(sampled - 1, 1)).sum()
    estimate = log_normal(total, variance, variance**2 / parts if parts else 1, seen)
    shares = np.repeat([one.areas.sum() / one.area for one in strata], sampled)
    return allowing_for_herds(estimate, np.concatenate([one.counts for one in strata]), shares)


def cluster_hansen_hurwitz(totals: Array, sizes: Array, units: int) -> Estimate:
    """Thompson (1990). The arrays give the network of each unit in the initial random sample."""
    means, n = totals / sizes, len(totals)
    return log_normal(units * means.mean(), units * (units - n) / n * means.var(ddof=1))


def cluster_horvitz_thompson(totals: Array, sizes: Array, units: int, initial: int) -> Estimate:
    """Thompson (1990). The arrays give each distinct network that the initial sample met."""

    def missed(size: Array) -> Array:
        """The probability that the initial sample misses a network of this size."""
        rest = np.maximum(units - size, initial)
        ways = gammaln(rest + 1) - gammaln(rest - initial + 1)
        chance = np.exp(ways - gammaln(units + 1) + gammaln(units - initial + 1))
        return np.where(units - size < initial, 0, chance)

    # Networks of one size have the same chances, so the pairs are summed size by size.
    size, kind = np.unique(sizes, return_inverse=True)
    sums, squares = np.bincount(kind, totals), np.bincount(kind, totals**2)
    met = 1 - missed(size)
    both = (met[:, None] + met - 1 + missed(size[:, None] + size)).clip(1e-300)
    pairs = np.outer(sums, sums) - np.diag(squares)
    variance = squares @ ((1 - met) / met**2) + (pairs * (1 / np.outer(met, met) - 1 / both)).sum()
    estimate = log_normal(float(sums @ (1 / met)), max(float(variance), 0), least=totals.sum())
    return allowing_for_herds(estimate, totals, met[kind])
