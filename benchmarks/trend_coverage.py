"""How often the trend's 95% interval holds the true change, in simulated series of counts."""

import numpy as np

from skyfauna.trend.fit import fit_trend

SERIES = 1000
SLOPE = np.log(0.95)
CASES = {
    # name: (first count, CVs of the counts, SD between years, errors given, how years vary)
    "CV 5 to 30%, no scatter": (1000, (0.05, 0.3), 0, True, "alone"),
    "CV 5 to 30%, scatter 15%": (1000, (0.05, 0.3), 0.15, True, "alone"),
    "The same, errors not given": (1000, (0.05, 0.3), 0.15, False, "alone"),
    "About 3 animals, with zeros": (3, (0, 0), 0.3, False, "poisson"),
    "About 15 animals, scatter 80%": (15, (0, 0), 0.8, False, "poisson"),
    "Scatter 15% that carries over": (1000, (0.05, 0.3), 0.15, True, "walk"),
}


def coverage(case: tuple, occasions: int, series: int = SERIES) -> float:
    first, cvs, scatter, given, kind = case
    rng, years, held = np.random.default_rng(0), np.arange(occasions), []
    for _ in range(series):
        ups = rng.normal(0, scatter, occasions)
        true = first * np.exp(SLOPE * years + (ups.cumsum() if kind == "walk" else ups))
        cv = rng.uniform(*cvs, occasions)
        spread = np.log1p(cv**2)
        totals = true * rng.lognormal(-spread / 2, np.sqrt(spread))
        totals = rng.poisson(totals) if kind == "poisson" else totals
        line = fit_trend(years, totals, cv * totals if given else np.full(occasions, np.nan))
        if line and not np.isnan(line.critical_value):
            held.append(line.change[1] <= np.expm1(SLOPE) <= line.change[2])
    return float(np.mean(held)) if held else np.nan


if __name__ == "__main__":
    print("Occasions:", *(lengths := (2, 3, 5, 10, 20)))
    for name, case in CASES.items():
        print(f"| {name} |", *(f"{coverage(case, n):.1%} |" for n in lengths), flush=True)
