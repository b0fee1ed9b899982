"""A straight line through the logarithms of counts that each have an error of their own.

It is a random-effects regression (Berkey et al. 1995, Statistics in Medicine 14: 395). Each log
count varies by its own variance, and by a `scatter` between years that all of them share.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from skyfauna.geometry import Array

_UPPER = 0.975  # the quantile at which a 95% interval ends
_LEAST_VARIANCE = 1e-12  # of a log count, so that an exact count has a finite weight
_MOST_STEPS, _SETTLED = 200, 1e-7  # of the iteration for zeros, and its last step in a log count


@dataclass(frozen=True)
class Line:
    centre: float
    """The weighted mean of x, at which `level` and `slope` are uncorrelated."""
    level: float
    slope: float
    level_se: float
    slope_se: float
    scatter: float
    """The variance that the values' own errors do not explain."""
    reach: float
    """Half of a 95% interval, in standard errors. NaN where there can be none."""

    def at(self, x: ArrayLike) -> Array:
        return self.level + self.slope * (np.asarray(x) - self.centre)

    def band(self, x: Array) -> tuple[Array, Array]:
        half = self.reach * np.hypot(self.level_se, self.slope_se * (x - self.centre))
        return self.at(x) - half, self.at(x) + half

    @property
    def change(self) -> Array:
        """The share by which a count changes per unit of x, and the ends of its interval."""
        half = self.reach * self.slope_se
        with np.errstate(over="ignore"):
            return np.expm1([self.slope, self.slope - half, self.slope + half])


def fit_trend(years: ArrayLike, totals: ArrayLike, errors: ArrayLike) -> Line | None:
    """`errors` are standard errors, and NaN where unknown. None if there is nothing to fit.

    An unknown error is taken to be like the others. Two counts cannot show any scatter, so they
    have an interval only if both errors are known and one is above zero.
    """
    years, totals, errors = (np.asarray(one, float) for one in (years, totals, errors))
    if len(set(years)) < 2 or not totals.any():
        return None
    known = ~np.isnan(errors)
    cv = np.divide(errors, totals, out=np.zeros(len(totals)), where=totals > 0)
    usual = np.median(cv[known & (totals > 0)]) if (known & (totals > 0)).any() else 0
    variances = np.log1p(np.where(np.isnan(cv), usual, cv) ** 2)
    if totals.all():
        line = weighted_line(years, np.log(totals), variances)
    else:
        line = _with_zeros(years, totals, variances)
    if len(years) == 2 and not (known.all() and errors.any()):
        return Line(**vars(line) | {"reach": np.nan})
    return line


def weighted_line(x: Array, y: Array, variances: Array) -> Line:
    """The scatter is Paule and Mandel's: that at which the weighted residuals are as expected.

    The interval is Knapp and Hartung's (2003, Statistics in Medicine 22: 2693), but never narrower
    than the values' own errors allow. With no such errors, it is that of ordinary least squares.
    """
    from scipy import optimize, special

    variances, freedom = np.maximum(variances, _LEAST_VARIANCE), len(x) - 2

    def fitted(scatter: float) -> tuple[tuple[float, ...], float]:
        weights = 1 / (variances + scatter)
        centre, level = (float(np.average(one, weights=weights)) for one in (x, y))
        spread = float(weights @ (x - centre) ** 2)
        slope = float(weights @ ((x - centre) * (y - level))) / spread
        residuals = float(weights @ (y - level - slope * (x - centre)) ** 2)
        return (centre, level, slope, weights.sum() ** -0.5, spread**-0.5), residuals

    scatter = 0.0
    if freedom and fitted(0)[1] > freedom:
        most = 2 * len(y) * y.var() / freedom
        scatter = optimize.brentq(lambda one: fitted(one)[1] - freedom, 0, most, xtol=1e-16)
    (centre, level, slope, level_se, slope_se), residuals = fitted(scatter)
    reach = special.ndtri(_UPPER)
    if freedom:
        reach = max(reach, special.stdtrit(freedom, _UPPER) * np.sqrt(residuals / freedom))
    return Line(centre, level, slope, level_se, slope_se, scatter, reach)


def _with_zeros(years: Array, totals: Array, variances: Array) -> Line:
    """Zero has no logarithm, so this is a log-linear model of the counts themselves.

    They vary as Poisson counts do, beside their errors and scatter (Breslow 1984, Applied
    Statistics 33: 38). Half of each one's leverage is added to it, which keeps the slope finite
    where a series begins or ends in zeros (Firth 1993, Biometrika 80: 27).
    """
    logs: Array = np.full(len(years), np.log(totals.mean()))
    leverage: Array = np.full(len(years), 2 / len(years))
    for _ in range(_MOST_STEPS):
        means = np.exp(logs)
        own = variances + 1 / means
        line = weighted_line(years, logs + (totals + leverage / 2) / means - 1, own)
        leverage = line.level_se**2 + (line.slope_se * (years - line.centre)) ** 2
        leverage /= own + line.scatter
        step = line.at(years) - logs
        if np.abs(step).max() < _SETTLED:
            break
        logs = logs + step / max(2, np.abs(step).max())  # whole steps can overshoot for ever
    return line
