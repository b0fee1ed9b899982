"""Read recorded counts, with one row per photo, plot or block, from a table or a layer."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from pyproj import CRS
from pyproj.exceptions import CRSError

from skyfauna.errors import UserError
from skyfauna.files import Location
from skyfauna.geometry import WGS84, Array, centres_lonlat, flatten, true_areas_m2
from skyfauna.layers.reader import LAYER_SUFFIXES, Source, layer_names, read_layers
from skyfauna.layers.tally import COUNT, as_tally, with_count_column
from skyfauna.tables import Table, column_key, read_table, table_of
from skyfauna.text import as_name, folded, one_spelling

AREAS_M2 = {"area_m2": 1.0, "area_ha": 1e4, "area_km2": 1e6}
AREA_COLUMNS = {
    "area_m2": "aream2 areasqm aream",
    "area_ha": "areaha hectares ha",
    "area_km2": "areakm2 areasqkm areakm km2",
}
_ENDS_OF_NAMES = "", "id", "no", "nr", "number", "name", "label"
_COLUMNS = {
    "x": "x easting east",
    "y": "y northing north",
    "lon": "lon longitude long lng centrelon",
    "lat": "lat latitude centrelat",
    "crs": "crs epsg srs",
    "wkt": "wkt geometry geom",
    **AREA_COLUMNS,
    "occasion": "occasion survey date",
    "line": " ".join(
        [name + end for name in ("line", "transect", "strip") for end in _ENDS_OF_NAMES]
        + ["linederived", "samplelabel"]
    ),
    "stratum": "stratum strata",
    **{name: name for name in ("visit", "found", "counted", "phase", "inclusion")},
    "own_area": "ownaream2",
    "own_animals": "ownanimals",
    "same_as": "sameas",
    "id": "id plot block unit",
    "photo": "photo image frame picture photoid imageid",
    "initial": "initial initialsample",
    "network": "network",
    "network_size": "networksize m",
}
_PLOTS = "plot", "block", "unit", "segment"
_LABELS = "label", "class", "ageclass", "species"  # the finest first
# Padding that is ignored when names are compared: T1 is T-01, and 1 is 1.0.
_PADDING = re.compile(r"(?<=[a-z])[ _-]0*(?=\d)|(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")
_OCCASIONS_APART_M = 1e8  # more than any distance on the Earth
_MISTYPED = 0.25  # the largest share of a table's repeated areas taken to be typing errors. A guess


@dataclass(frozen=True)
class Counts:
    rows: GeoDataFrame
    """Every column of the input, with each row's geometry if it has one."""
    table: Table

    def has(self, column: str) -> bool:
        return column in self.table.cells

    @property
    def searched(self) -> bool:
        return all(map(self.has, ("visit", "found", "phase")))

    def occasions(self) -> pd.Series:
        """Each row's occasion. Except in a search's output, `visit` may number repeated counts."""
        visits = self.groups("visit")
        repeats = not (self.searched or self.has("occasion")) and visits.duplicated().any()
        return visits if repeats else self.groups("occasion")

    def labels(self) -> pd.Series:
        """Each row's species or class, and "" where it has none."""
        header = [name.strip() for name in self.table.header]
        keys = [
            None if name == self.table.headers["count"] else column_key(name) for name in header
        ]
        for key in filter(keys.__contains__, _LABELS):
            cells = one_spelling(pd.Series(self.table.column(keys.index(key)), dtype=str))
            # A column `label` in which nothing repeats names the plots.
            if cells.any() and (key != "label" or cells.duplicated().any()):
                return cells
        return pd.Series("", range(len(self.rows)), str)

    def check_distinct(self) -> None:
        """Refuse two rows for one plot, as for two species. Its area would count twice."""
        key = self.groups("id").replace("", None) if self.has("id") else self.rows.geometry.to_wkb()
        self._check_once(key, "repeats a plot. Keep one row for each plot and occasion.")

    def _check_once(self, key: pd.Series, complaint: str) -> None:
        keys = [key, self.occasions(), self.groups("stratum"), self.groups("line")]
        self._refuse(pd.concat(keys, axis=1).duplicated() & key.notna(), complaint)

    def _refuse(self, wrong: pd.Series, complaint: str) -> None:
        if wrong.any():
            line = self.table.lines[wrong.idxmax()]
            raise UserError(f"{self.table.path}, line {line} {complaint}")

    def numbers(self, column: str) -> Array:
        """A column's numbers, with NaN for blank cells."""
        return np.array(self.table.parsed(column, self.table.number, "a number"), float)

    def animals(self, column: str, whole: bool = False) -> Array:
        def parse(cell: str) -> float:
            value = self.table.number(cell)
            if not 0 <= value < 1e12 or (whole and value % 1):
                raise ValueError(cell)
            return value

        return np.array(self.table.parsed(column, parse, "a count of animals"), float)

    def groups(self, column: str) -> pd.Series:
        """A column's names without case or padding. All are "" if the column is absent."""
        if not self.has(column):
            return pd.Series("", range(len(self.rows)), str)
        names = pd.Series([as_name(folded(cell)) for cell in self.table.cells[column]], dtype=str)
        return names.groupby(names.map(partial(_PADDING.sub, ""))).transform("first")

    def own_areas_m2(self, asked: str, needed: bool) -> Array:
        """Each row's area. If rows are groups of animals, each has a share of its transect's.

        `asked` is the --rows option. If the areas are `needed` and the layout is ambiguous, it
        raises UserError.
        """
        layout = asked
        rows = pd.DataFrame({"area": areas_in(self.table), "count": self.numbers("count")})
        lines = rows.groupby([self.occasions(), self.groups("stratum"), self.groups("line")])
        sizes, path = lines["area"].transform("size").to_numpy(), self.table.path
        repeated = self.has("line") and sizes.max() > 1 and lines["area"].nunique().max() == 1
        if layout == "groups" and not (repeated or sizes.max() == 1):
            raise UserError(f"{path}: --rows groups needs a column transect, with one area each.")
        unknown = layout == "auto" and self.has("line") and not self._names_plots()
        if unknown and needed and not (repeated or self.has("photo")):
            usual = lines["area"].transform(lambda areas: areas.mode().min())[sizes > 1]
            slips = (rows["area"][usual.index] - usual).abs() > 0
            if usual.nunique() > 1 and slips.mean() <= _MISTYPED:
                self._refuse(
                    slips,
                    "has another area than the rest of its transect. Correct it or, if each row "
                    "has its own area, give --rows plots.",
                )
        if unknown and repeated:
            empty, alike = rows["count"] == 0, rows["area"].nunique() == 1
            nothing_seen = empty & (self.groups("photo") == "")
            by_species = "species" in map(column_key, self.table.header)
            # A count of 0 among a transect's other rows cannot be a group, so it suggests plots.
            no_group = (empty & (sizes > 1)).any()
            if no_group and (alike or self.has("photo")) and not by_species:
                layout = "plots"
            # Equal areas may also be photos. Then only an empty transect shows that rows are
            # groups.
            elif not no_group and (nothing_seen.any() or not (alike or self.has("photo"))):
                layout = "groups"
            elif needed:
                raise UserError(
                    f"{path} repeats one area on every row of a transect. If that is the whole "
                    "transect's area, give --rows groups. If it is each row's, give --rows plots."
                )
        if layout != "groups" and asked == "auto" and needed and not self._names_plots():
            self._check_once(
                self.groups("photo").replace("", None),
                "repeats a photo, whose area would count twice. Keep one row for each photo or, "
                "if each row has its own ground, give --rows plots.",
            )
        if layout != "groups":
            return self.areas_m2()
        self._refuse(
            rows["count"].isna() & (sizes == 1),
            "has no count. Write 0 if nothing was seen on that transect, or remove the row if it "
            "was not flown.",
        )
        return lines["area"].transform("first").to_numpy() / sizes

    def _names_plots(self) -> bool:
        return self.has("wkt") or any(column_key(name) in _PLOTS for name in self.table.header)

    def areas_m2(self) -> Array:
        """Each row's area from a column, or else from its polygon, or else NaN."""
        given = areas_in(self.table)
        drawn = true_areas_m2(self.rows.geometry) if np.isnan(given).any() else given
        return np.where(np.isnan(given) & (drawn > 0), drawn, given)

    def centres_m(self) -> Array:
        self._refuse(
            self.rows.geometry.isna(),
            "has no place. A search needs x and y, or lon and lat, in every row.",
        )
        return centres_apart(self.rows.geometry, self.occasions())


def centres_apart(shapes: GeoSeries, occasions: pd.Series) -> Array:
    """Centres in metres. Occasions are moved far apart, so that they are never neighbours."""
    if shapes.crs and shapes.crs.is_geographic:
        centres = flatten(centres_lonlat(shapes))
    elif shapes.crs and shapes.crs.is_projected:
        # Map units may be feet, or stretched as in the Mercator projection.
        centres = shapely.get_coordinates(shapely.centroid(shapes.to_numpy()))
        step = GeoSeries([shapely.box(*centres[0], *centres[0] + 1)], crs=shapes.crs)
        centres = centres * np.sqrt(true_areas_m2(step)[0])
    else:
        centres = shapely.get_coordinates(shapely.centroid(shapes.to_numpy()))
    return centres + np.outer(occasions.factorize()[0], (_OCCASIONS_APART_M, 0))


def areas_in(table: Table) -> Array:
    for column, unit_m2 in AREAS_M2.items():
        if column in table.cells:
            areas = np.array(table.parsed(column, table.number, "an area"), float)
            if (wrong := areas < 0).any():
                raise UserError(
                    f"{table.path}, line {table.lines[wrong.argmax()]}: a negative area."
                )
            return areas * unit_m2
    return np.full(len(table), np.nan)


def read_counts(source: Location, column: str | None) -> Counts:
    """Read a table or layer. Without `column`, the counts are found under their usual names."""
    path = Source.of(source).path
    names = {"count": column_key(column) if column else f"{COUNT} found", **_COLUMNS}
    if path.suffix.lower() in LAYER_SUFFIXES:
        main = "units" if "units" in layer_names(path) else "footprints"
        frame = read_layers(source, main).frames[main].reset_index(drop=True)
        cells = pd.DataFrame(frame).drop(columns="geometry", errors="ignore")
        table = table_of(path, cells, names)
        if "count" not in table.cells:
            raise UserError(f"{path} has no field named {column or 'count'}.")
        table = with_count_column(table, column)
        shapes = frame.geometry if isinstance(frame, GeoDataFrame) else _shapes(table)
        rows = GeoDataFrame(cells, geometry=shapes)
    else:
        called = {"count": column or "count"}
        table = as_tally(read_table(path, names, ["count"], 1, called, with_summaries=True), column)
        rows = GeoDataFrame(_cells(table), geometry=_shapes(table))
    if rows.empty:
        raise UserError(f"{path} has no rows.")
    if rows.crs and rows.crs.geodetic_crs:
        first = centres_lonlat(rows.geometry.dropna().iloc[:1000])
        if not (np.abs(first[:, 1]) <= 90).all():
            raise UserError(f"{path}: its coordinates do not fit its CRS, {rows.crs.name}.")
    return Counts(rows, table)


def _cells(table: Table) -> pd.DataFrame:
    """The table as a DataFrame: coordinates, counts and areas as numbers, and the rest as text."""
    columns: dict[str, object] = {}
    plain = {table.headers[n]: n for n in ("x", "y", "count", *AREAS_M2) if n in table.cells}
    for place, header in enumerate(table.header):
        name = header.strip() or f"column_{place + 1}"
        while name.lower() in {"geometry", "geom", "fid", *map(str.lower, columns)}:
            name += "_"
        if name in plain:
            values = pd.Series(table.parsed(plain[name], table.number, "a number"), dtype=float)
            columns[name] = values.convert_dtypes() if plain[name] == "count" else values
        elif any(cells := table.column(place)) or header.strip():
            columns[name] = pd.Series(cells, dtype=str)
    return pd.DataFrame(columns)


def _shapes(table: Table) -> GeoSeries:
    crs = _crs(table)
    if "wkt" in table.cells and crs:
        texts = [cell or None for cell in table.cells["wkt"]]
        shapes = shapely.from_wkt(texts, on_invalid="ignore")
        if (shapely.is_geometry(shapes) & ~shapely.is_empty(shapes)).all():
            return GeoSeries(shapely.make_valid(shapes), crs=crs)
    if {"lon", "lat"} <= set(table.cells) and not (crs and "x" in table.cells):
        places, crs = np.array([table.degrees(n) for n in ("lon", "lat")], float), WGS84
        if np.isfinite(places).any():
            return _points(places, crs)
        crs = None
    return _points(np.array([table.parsed(n, table.number, "a number") for n in "xy"], float), crs)


def _points(xy: Array, crs: CRS | None) -> GeoSeries:
    return GeoSeries(np.where(np.isfinite(xy).all(0), shapely.points(xy.T), None), crs=crs)


def _crs(table: Table) -> CRS | None:
    named = {re.sub(r"^(\d+)$", r"EPSG:\1", cell.upper()) for cell in table.cells.get("crs", ())}
    if len(named := named - {""}) > 1:
        raise UserError(f"{table.path} mixes coordinate systems: {', '.join(sorted(named)[:3])}.")
    try:
        return CRS(named.pop()) if named else None
    except CRSError as error:
        raise UserError(f"{table.path}: its CRS is not known. Write it as EPSG:32632.") from error
