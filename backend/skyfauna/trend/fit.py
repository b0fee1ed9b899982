"""Log-linear regression on counts that each have their own standard error.

It is a random-effects regression (Berkey et al. 1995, Statistics in Medicine 14: 395). Each log
count has its own sampling variance, plus a process variance between years that all share, which is
called `scatter` here.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from skyfauna.geometry import Array

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval
_MIN_VARIANCE = 1e-12  # of a log count, so that an exact count has a finite weight. A guess
_MAX_ITERATIONS = 200  # of the fit with zeros. A guess
_TOLERANCE = 1e-7  # the change in a log count at which that fit has converged. A guess


@dataclass(frozen=True)
class Line:
    centre: float
    """The weighted mean of x, at which `level` and `slope` are uncorrelated."""
    level: float
    slope: float
    level_se: float
    slope_se: float
    scatter: float
    """The process variance: what the values' own errors do not explain."""
    critical_value: float
    """The half-width of a 95% interval, in standard errors. NaN if there is no interval."""

    def at(self, x: ArrayLike) -> Array:
        return self.level + self.slope * (np.asarray(x) - self.centre)

    def band(self, x: Array) -> tuple[Array, Array]:
        """The 95% confidence band."""
        half = self.critical_value * np.hypot(self.level_se, self.slope_se * (x - self.centre))
        return self.at(x) - half, self.at(x) + half

    @property
    def change(self) -> Array:
        """The proportional change in the count per unit of x, and its 95% limits."""
        half = self.critical_value * self.slope_se
        with np.errstate(over="ignore"):
            return np.expm1([self.slope, self.slope - half, self.slope + half])


def fit_trend(years: ArrayLike, totals: ArrayLike, errors: ArrayLike) -> Line | None:
    """`errors` are standard errors, with NaN where unknown. None if there is nothing to fit.

    An unknown error gets the median CV of the others. Two counts cannot show process variance, so
    they have an interval only if both errors are known and one is above zero.
    """
    years, totals, errors = (np.asarray(one, float) for one in (years, totals, errors))
    if len(set(years)) < 2 or not totals.any():
        return None
    known = ~np.isnan(errors)
    cv = np.divide(errors, totals, out=np.zeros(len(totals)), where=totals > 0)
    median_cv = np.median(cv[known & (totals > 0)]) if (known & (totals > 0)).any() else 0
    variances = np.log1p(np.where(np.isnan(cv), median_cv, cv) ** 2)
    if totals.all():
        line = weighted_line(years, np.log(totals), variances)
    else:
        line = _with_zeros(years, totals, variances)
    if len(years) == 2 and not (known.all() and errors.any()):
        return replace(line, critical_value=np.nan)
    return line


def weighted_line(x: Array, y: Array, variances: Array) -> Line:
    """Weighted least squares, with the Paule-Mandel estimator of the process variance.

    The interval is Knapp and Hartung's (2003, Statistics in Medicine 22: 2693), but never narrower
    than the values' own errors allow. With no such errors, it is that of ordinary least squares.
    """
    from scipy import optimize, special

    variances, df = np.maximum(variances, _MIN_VARIANCE), len(x) - 2

    def fitted(scatter: float) -> tuple[tuple[float, ...], float]:
        weights = 1 / (variances + scatter)
        centre, level = (float(np.average(one, weights=weights)) for one in (x, y))
        sxx = float(weights @ (x - centre) ** 2)
        slope = float(weights @ ((x - centre) * (y - level))) / sxx
        residuals = float(weights @ (y - level - slope * (x - centre)) ** 2)
        return (centre, level, slope, weights.sum() ** -0.5, sxx**-0.5), residuals

    scatter = 0.0
    if df and fitted(0)[1] > df:
        most = 2 * len(y) * y.var() / df
        scatter = optimize.brentq(lambda one: fitted(one)[1] - df, 0, most, xtol=1e-16)
    (centre, level, slope, level_se, slope_se), residuals = fitted(scatter)
    critical_value = special.ndtri(_UPPER_QUANTILE)
    if df:
        critical_value = max(
            critical_value, special.stdtrit(df, _UPPER_QUANTILE) * np.sqrt(residuals / df)
        )
    return Line(centre, level, slope, level_se, slope_se, scatter, critical_value)


def _with_zeros(years: Array, totals: Array, variances: Array) -> Line:
    """Zero has no logarithm, so fit a log-linear model to the counts, by reweighted least squares.

    The counts have Poisson variance besides their sampling and process variance (Breslow 1984,
    Applied Statistics 33: 38). Half of each count's leverage is added to it, which keeps the slope
    finite where a series begins or ends in zeros (Firth 1993, Biometrika 80: 27).
    """
    logs: Array = np.full(len(years), np.log(totals.mean()))
    leverage: Array = np.full(len(years), 2 / len(years))
    for _ in range(_MAX_ITERATIONS):
        means = np.exp(logs)
        own = variances + 1 / means
        line = weighted_line(years, logs + (totals + leverage / 2) / means - 1, own)
        leverage = line.level_se**2 + (line.slope_se * (years - line.centre)) ** 2
        leverage /= own + line.scatter
        step = line.at(years) - logs
        if np.abs(step).max() < _TOLERANCE:
            break
        logs = logs + step / max(2, np.abs(step).max())  # damped, as full steps can oscillate
    return line
