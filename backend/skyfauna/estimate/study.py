"""The ground that a sample stands for: a study area, whole or in strata."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.geometry import Array, true_areas_m2
from skyfauna.layers.counts import AREA_COLUMNS, areas_in
from skyfauna.layers.reading import read_layers
from skyfauna.settings import EstimateSettings
from skyfauna.tables import MAX_TABLE_MB, is_table, read_table, table_of
from skyfauna.text import folded, read_text

_COLUMNS = {"stratum": "stratum strata", "units": "units n blocks strips", **AREA_COLUMNS}


@dataclass(frozen=True)
class Study:
    strata: pd.DataFrame
    """By name: `area_m2`, and `units` where that is known."""
    shapes: GeoSeries | None = None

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


def study_of(settings: EstimateSettings, crs: CRS | None) -> Study | None:
    """`crs` is the sample's."""
    path, units = settings.study_area, settings.units or np.nan
    if settings.study_km2:
        return Study(pd.DataFrame({"area_m2": settings.study_km2 * 1e6, "units": units}, [""]))
    if not path:
        return None
    if is_table(path):
        table, shapes = read_table(path, _COLUMNS, ["stratum"]), None
    else:
        frame = _polygons(path, crs)
        table, shapes = table_of(path, frame.drop(columns="geometry"), _COLUMNS), frame.geometry
    names = np.array([*map(folded, table.cells.get("stratum", [""] * len(table)))], object)
    rows = {"area_m2": areas_in(table), "units": table.parsed("units", table.number, "a number")}
    strata = pd.DataFrame(rows, names, dtype=float).groupby(level=0).sum(min_count=1)
    if len(strata) == 1 and settings.units:
        strata["units"] = units
    if shapes is not None:
        shapes = GeoDataFrame(geometry=shapes.set_axis(names)).dissolve(level=0).geometry
        strata["area_m2"] = true_areas_m2(shapes) if shapes.crs else shapes.area
        if shapes.union_all().area < 0.999 * shapely.area(shapes.to_numpy()).sum():
            raise UserError(f"{path}: its strata overlap.")
        shapes = shapes.to_crs(crs) if crs and shapes.crs else shapes
    if not (strata["area_m2"] > 0).all() or strata.empty:
        raise UserError(f"{path} needs each stratum's area, as area_km2, area_ha or area_m2.")
    return Study(strata, shapes)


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
