"""The table of results: one row per occasion, section and label, with their sums."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.interval import Estimate, quotient
from skyfauna.estimate.totals import Cell, Totals
from skyfauna.events import some
from skyfauna.survey.count import ALL, RESULTS
from skyfauna.text import folded

Labels = tuple[str, ...]

RATIO_COLUMNS = "occasion section ratio value se low high standing"


@dataclass(frozen=True)
class Occasion:
    name: str
    totals: Totals
    standing: str
    visible: Callable[[Cell], Estimate]
    """The estimate before the correction for availability, which cancels in a ratio."""
    present: Callable[[Estimate], Estimate]

    def sections(self) -> Iterator[tuple[str | None, str]]:
        """Each section's key and name, and then those of their sum."""
        if study := self.totals.study:
            yield from ((key, name) for key, name in study.strata["name"].items() if key)
        yield None, ALL

    def was_seen(self, section: str | None) -> bool:
        return not (self.totals.study and self.totals.area_km2(section) == 0)


def results_table(
    occasions: Sequence[Occasion], labels: Mapping[str, str], asked: Labels
) -> GeoDataFrame:
    """The results. A sum is estimated like any other cell, so it allows for correlation.

    `labels` maps folded names to their spelling. A section that no image shows has no total, and
    not a total of 0.
    """
    rows, crs = [], None
    groups = [*(((key,), name) for key, name in labels.items()), (asked, ALL)]
    for one in occasions:
        study, crs = one.totals.study, one.totals.sample.crs
        for section, name in one.sections():
            area_km2, shape = one.totals.area_km2(section), None
            if study and study.shapes is not None:
                crs, shape = study.shapes.crs, study.shapes.get(section, study.shapes.union_all())
            for keys, label in groups:
                cell = Cell(section, keys)
                details = one.totals.design(cell).details
                row = {"occasion": one.name, "section": name, "label": label, "geometry": shape}
                if one.was_seen(section):
                    row |= one.present(one.visible(cell)).figures()
                    row |= {"counted": details["counted"], "standing": one.standing}
                rows.append(row | {"area_km2": area_km2, "covered": details.get("covered", 1.0)})
    table = pd.DataFrame(rows).reindex(columns=[*RESULTS.split(), "covered", "geometry"])
    table["cv"] = table["se"] / table["total"].where(table["total"] > 0)
    table["per_km2"] = table["total"] / table["area_km2"].where(table["area_km2"] > 0)
    decimals = dict.fromkeys(("counted", "total", "se", "low", "high", "per_km2", "cv"), 4)
    return GeoDataFrame(table.round(decimals | {"area_km2": 9, "covered": 6}), crs=crs)


def ratios_table(
    occasions: Sequence[Occasion], ratios: Sequence[str], labels: Mapping[str, str]
) -> pd.DataFrame:
    rows = []
    for ratio in ratios:
        top, bottom = _checked_sides(ratio, labels)
        for one in occasions:
            for section, name in one.sections():
                row: dict[str, object] = {"occasion": one.name, "section": name, "ratio": ratio}
                if one.was_seen(section) and (below := one.visible(Cell(section, bottom))).total:
                    shared = _covariance(one, section, top, bottom)
                    got = quotient(one.visible(Cell(section, top)), below, shared).figures()
                    row |= got | {"value": got["total"], "standing": one.standing}
                rows.append(row)
    table = pd.DataFrame(rows).reindex(columns=RATIO_COLUMNS.split())
    return table.replace(np.inf, np.nan).round(6)


def _covariance(one: Occasion, section: str | None, top: Labels, bottom: Labels) -> float:
    """In any design, 2 Cov(A, B) = V(A|B) + V(A&B) - V(A-B) - V(B-A)."""
    a, b = set(top), set(bottom)
    either, both, only_a, only_b = (
        one.visible(Cell(section, tuple(sorted(keys)))).variance if keys else 0.0
        for keys in (a | b, a & b, a - b, b - a)
    )
    return (either + both - only_a - only_b) / 2


def sides_of(ratio: str) -> list[Labels]:
    """The folded labels on each side of the slash in a ratio such as pup/(cow+bull)."""
    return [
        tuple(sorted({folded(name) for name in side.strip(" ()").split("+")}))
        for side in ratio.split("/")
    ]


def _checked_sides(ratio: str, labels: Mapping[str, str]) -> list[Labels]:
    sides = sides_of(ratio)
    if len(sides) != 2 or not {*sides[0], *sides[1]} <= set(labels):
        raise UserError(
            f"--ratio {ratio} must be two of the survey's labels with / between them, as pup/cow. "
            f"Its labels are: {some(list(labels.values())) or 'none'}."
        )
    return sides
