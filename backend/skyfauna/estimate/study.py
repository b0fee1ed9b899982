"""The study area that a sample represents, whole or in strata."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.events import some
from skyfauna.geometry import Array, true_areas_m2
from skyfauna.layers.counts import AREA_COLUMNS, areas_in
from skyfauna.layers.reader import read_layers
from skyfauna.settings import EstimateSettings
from skyfauna.survey.count import ALL
from skyfauna.survey.verdict_matches import as_text, shapes_of
from skyfauna.tables import MAX_TABLE_MB, is_table, read_table, table_of
from skyfauna.text import as_name, folded, read_text

_COLUMNS = {"stratum": "stratum strata", "units": "units n blocks strips", **AREA_COLUMNS}


@dataclass(frozen=True)
class Study:
    strata: pd.DataFrame
    """By folded name: `name`, `area_m2`, and `units` where that is known."""
    shapes: GeoSeries | None = None

    def only(self, names: Sequence[str]) -> "Study":
        shapes = None if self.shapes is None else self.shapes[list(names)]
        return Study(self.strata.loc[list(names)], shapes)

    def stored(self) -> list[dict[str, Any]] | None:
        """The strata and their polygons as JSON values, or None if there are no polygons."""
        if self.shapes is None:
            return None
        rows = self.strata.assign(shape=as_text(self.shapes))
        return json.loads(rows.to_json(orient="records"))

    @classmethod
    def restored(cls, stored: list[dict[str, Any]], like: GeoDataFrame) -> "Study":
        rows = pd.DataFrame(stored).astype({"units": float})
        rows = rows.set_axis(rows["name"].map(folded).to_numpy(object))
        return cls(rows.drop(columns="shape"), shapes_of(rows, like))

    def stratum_at(self, points: Array, recorded: Array) -> Array:
        """Each point's stratum, or None outside the study area."""
        if self.shapes is None or not shapely.is_geometry(points).any():
            one = len(self.strata) == 1 and len(set(recorded)) == 1
            return np.full(len(points), self.strata.index[0]) if one else recorded
        names = np.full(len(points), None)
        for name, shape in self.shapes.items():
            shapely.prepare(shape)
            names[shapely.intersects(shape, points)] = name
        return names


def study_of(
    settings: EstimateSettings, crs: CRS | None, default: Study | None = None
) -> Study | None:
    """The study area that the settings give, or else the `default`, in the sample's CRS."""
    path = settings.study_area
    if settings.study_km2:
        units = settings.units or np.nan
        whole = {"name": "", "area_m2": settings.study_km2 * 1e6, "units": units}
        return Study(pd.DataFrame(whole, [""]))
    if not path:
        return default and _fitted(default, settings.units, crs)
    if is_table(path):
        table, shapes = read_table(path, _COLUMNS, ["stratum"]), None
    else:
        frame = _named(_polygons(path, crs), settings.section_field, path)
        table, shapes = table_of(path, frame.drop(columns="geometry"), _COLUMNS), frame.geometry
    given = [*map(as_name, table.cells.get("stratum", [""] * len(table)))]
    names = np.array([*map(folded, given)], object)
    if len(set(names)) > 1 and {"", ALL} & set(names):
        raise UserError(f"{path}: each section needs a name, and {ALL!r} is kept for their sum.")
    rows = {"area_m2": areas_in(table), "units": table.parsed("units", table.number, "a number")}
    strata = pd.DataFrame(rows, names, dtype=float).groupby(level=0).sum(min_count=1)
    strata["name"] = pd.Series(given, names).groupby(level=0).first().str.strip()
    if shapes is not None:
        shapes = GeoDataFrame(geometry=shapes.set_axis(names)).dissolve(level=0).geometry
        strata["area_m2"] = true_areas_m2(shapes) if shapes.crs else shapes.area
        if shapes.union_all().area < 0.999 * shapely.area(shapes.to_numpy()).sum():
            raise UserError(f"{path}: its strata overlap.")
    if not (strata["area_m2"] > 0).all() or strata.empty:
        raise UserError(f"{path} needs each stratum's area, as area_km2, area_ha or area_m2.")
    return _fitted(Study(strata, shapes), settings.units, crs)


def _fitted(study: Study, units: int | None, crs: CRS | None) -> Study:
    """In the sample's CRS, and with --units if the study area is a single stratum."""
    strata, shapes = study.strata, study.shapes
    if units and len(strata) == 1:
        strata = strata.assign(units=units)
    return Study(
        strata, shapes.to_crs(crs) if crs and shapes is not None and shapes.crs else shapes
    )


def _named(frame: GeoDataFrame, field: str | None, path: Path) -> GeoDataFrame:
    """Use the chosen field as the stratum."""
    if not field:
        return frame
    fields = {folded(name): name for name in frame.columns.drop("geometry")}
    if folded(field) not in fields:
        known = some(list(fields.values())) or "none"
        raise UserError(f"{path} has no field {field!r}. Its fields are: {known}.")
    rest = [name for key, name in fields.items() if key not in _COLUMNS["stratum"].split()]
    return frame[[*rest, "geometry"]].assign(stratum=frame[fields[folded(field)]])


def _polygons(path: Path, crs: CRS | None) -> GeoDataFrame:
    if path.suffix.lower() == ".wkt":
        text = read_text(path, MAX_TABLE_MB)
        frame = GeoDataFrame(geometry=[shapely.from_wkt(text, on_invalid="ignore")], crs=crs)
    else:
        frame = read_layers(path, "area").frames["area"]
    if isinstance(frame, GeoDataFrame):
        frame = frame[shapely.get_dimensions(frame.geometry.to_numpy()) == 2]
    if not isinstance(frame, GeoDataFrame) or frame.empty:
        raise UserError(f"{path} holds no polygons.")
    frame = frame if frame.crs else frame.set_crs(crs) if crs else frame
    if frame.crs and frame.crs.is_geographic and np.abs(frame.total_bounds).max() > 360:
        raise UserError(
            f"{path} is not in degrees, as the counts are. Save it as a layer with a CRS."
        )
    return frame.set_geometry(frame.make_valid(method="structure"))
