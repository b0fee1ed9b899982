"""The counts that a report shows, and their tables."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.report.words import NONE, Table, area_unit, figure, share
from skyfauna.settings import EstimateSettings
from skyfauna.survey.count import ALL, DRAFT, RESULTS, Count

_ALL_SECTIONS, _ALL_CLASSES = "All sections", "all"
_DATE = r"\d{4}-\d\d-\d\d"
_WHOLLY_SEEN = 0.9995  # the least share that rounds to 100.0%


@dataclass(frozen=True, eq=False)
class Occasion:
    name: str
    count: Count
    images: set[str]
    table: pd.DataFrame
    """Empty if the count has no total."""
    ratios: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["section"]))

    @classmethod
    def of(cls, name: str, count: Count, images: set[str]) -> "Occasion":
        if not count.total:
            return cls(name, count, images, pd.DataFrame(columns=RESULTS.split()))
        return cls(name, count, images, count.table, count.ratios)

    @classmethod
    def of_total(cls, name: str, count: Count, images: set[str]) -> "Occasion":
        """An occasion for a total from an estimate file, which has no table."""
        row = {"occasion": name, "section": ALL, "label": ALL, "standing": count.standing}
        row |= count.total.figures() if count.total else {}
        rows = pd.DataFrame([row]).reindex(columns=[*RESULTS.split(), "study_km2", "covered"])
        rows = rows.assign(area_km2=rows["study_km2"], per_km2=rows["total"] / rows["study_km2"])
        return cls(name, count, images, rows.assign(cv=rows["se"] / rows["total"]))

    @property
    def day(self) -> str | None:
        return self.name[:10] if re.match(_DATE, self.name) else None

    @property
    def title(self) -> str:
        if self.day:
            return self.name
        return "All occasions" if self.name.lower() in ("", ALL) else f"Occasion {self.name}"

    @property
    def animals(self) -> GeoDataFrame:
        return self.count.animals[self.count.animals["image"].isin(self.images)]

    @property
    def sections(self) -> GeoSeries | None:
        """The sections' polygons by name. A study area with no sections has one, named `ALL`."""
        if not isinstance(rows := self.table, GeoDataFrame) or rows.geometry.isna().all():
            return None
        shapes = rows.drop_duplicates("section").set_index("section").geometry
        return shapes.drop(ALL) if len(shapes) > 1 else shapes

    def without_sections(self) -> "Occasion":
        table, ratios = (
            pd.DataFrame(rows[rows["section"] == ALL]).drop(columns="geometry", errors="ignore")
            for rows in (self.table, self.ratios)
        )
        problem = self.count.problem and "Write the report without coarsening to see why."
        return replace(self, table=table, ratios=ratios, count=replace(self.count, problem=problem))


@dataclass(frozen=True, eq=False)
class Results:
    occasions: list[Occasion]
    """In order of time."""
    settings: EstimateSettings
    past: pd.DataFrame
    """Earlier counts, as the rows of a trend's series."""
    cautions: list[str]

    def without_sections(self) -> "Results":
        """Drop the sections, whose names and counts would undo a coarsened map."""
        past = self.past
        past = past[past["section"] == ALL].assign(source="past counts") if len(past) else past
        return replace(self, occasions=[o.without_sections() for o in self.occasions], past=past)


def results_table(occasion: Occasion) -> Table | None:
    """The occasion's results. A column that would be empty or constant is left out."""
    if (rows := occasion.table).empty:
        return None
    if len(labels := rows["label"][rows["label"] != ALL].unique()) == 1:
        rows = rows[rows["label"] == labels[0]]
    last = ~rows["section"].duplicated(keep="last")
    columns = _sections(rows, ~rows["section"].duplicated())
    columns["Class"] = rows["label"].replace(ALL, _ALL_CLASSES)
    names, seen = len(columns), rows["total"].notna()
    columns["Counted"] = _whole(rows["counted"])
    columns["Total"] = _whole(rows["total"]).where(seen, "not surveyed")
    if (spread := rows["high"] > rows["low"]).any():
        ends = _whole(rows["low"]) + " to " + _whole(rows["high"])
        columns[range_head(occasion.count.standing == DRAFT)] = ends.where(spread, NONE)
        columns["SE"] = rows["se"].map("{:,.1f}".format).where(spread, NONE)
        columns["CV"] = rows["cv"].where(spread).map(share)
    if (rows["area_km2"] > 0).any():
        unit, scale = area_unit(rows["area_km2"].max())
        columns[f"Area ({unit})"] = (rows["area_km2"] * scale).map(figure).where(last, "")
        columns[f"Per {unit}"] = (rows["per_km2"] / scale).map(figure)
    if (rows["covered"] < _WHOLLY_SEEN).any():
        columns["Covered"] = rows["covered"].map(share).where(last, "")
    sums = last if len(labels) > 1 else rows["section"] == ALL
    return _table(columns, names, sums, f"{occasion.title}: {occasion.count.standing}")


def ratios_table(occasions: list[Occasion]) -> Table | None:
    """The ratios, with the last occasion first."""
    shown = [one for one in occasions[::-1] if len(one.ratios)]
    if not shown:
        return None
    rows = pd.concat([one.ratios.assign(occasion=one.title) for one in shown], ignore_index=True)
    rows = rows.sort_values("ratio", kind="stable")
    columns = {"Ratio": rows["ratio"].where(~rows["ratio"].duplicated(), "")}
    if len(shown) > 1:
        columns["Occasion"] = rows["occasion"].where(~rows.duplicated(["ratio", "occasion"]), "")
    columns |= _sections(rows, rows["section"].notna())
    names, spread = len(columns), rows["high"].fillna(np.inf) > rows["low"]
    columns["Value"] = rows["value"].map(figure)
    high = rows["high"].map(figure).replace(NONE, "no limit")
    for draft in (False, True):
        if (own := spread & ((rows["standing"] == DRAFT) == draft)).any():
            ends = rows["low"].map(figure) + " to " + high
            columns[range_head(draft)] = ends.where(own, NONE)
    return _table(columns, names, (rows["section"] == ALL) & ("Section" in columns))


def range_head(draft: bool) -> str:
    """The heading. A draft's range omits the detector's errors, so it is not an interval."""
    return "Draft range" if draft else "95% interval"


def _sections(rows: pd.DataFrame, named: pd.Series) -> dict[str, pd.Series]:
    names = rows["section"].replace(ALL, _ALL_SECTIONS).where(named, "")
    return {"Section": names} if (rows["section"] != ALL).any() else {}


def _whole(values: pd.Series) -> pd.Series:
    return values.map("{:,.0f}".format).where(values.notna(), NONE)


def _table(columns: dict[str, pd.Series], names: int, bold: pd.Series, caption: str = "") -> Table:
    return Table([*columns], pd.DataFrame(columns).to_numpy().tolist(), names, [*bold], caption)
