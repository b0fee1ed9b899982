"""A flight log (CSV, GPX or OpenDroneMap's geo.txt) as columns named for the fields of a Shot."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from defusedxml import ElementTree
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from skyfauna.errors import UserError
from skyfauna.files import within_limit
from skyfauna.geometry import WGS84
from skyfauna.tables import MAX_TABLE_MB, Table, column_key, read_table
from skyfauna.text import read_text

# The headings that each column may have. Those that start with osd or custom come from the
# programs that decode DJI's flight records.
_COLUMNS = {
    "name": "sourcefile path filepath filename file image imagename photo photoname name label",
    "time": "datetimeoriginal datetime timestamp time gpstime gpsdatetime createdate "
    "datetimestamp customdatetime customupdatetime customupdatetimelocal datetimelocal timelocal",
    "local_time": "datetimelocal",
    "date": "date gpsdate customdate customdatelocal datelocal",
    "latitude": "gpslatitude latitude lat gpslat osdlatitude latitudedecimal ylatitude y",
    "longitude": "gpslongitude longitude lon long lng gpslon gpslong osdlongitude longitudedecimal "
    "xlongitude x",
    "lat_side": "gpslatituderef latituderef latref latdir lathemisphere ns northsouth",
    "lon_side": "gpslongituderef longituderef lonref longref londir lonhemisphere ew eastwest",
    "altitude_side": "gpsaltituderef altituderef",
    "above_ground_m": "agl heightagl altitudeagl altagl heightaboveground altitudeaboveground "
    "abovegroundaltitude radaraltitude radalt height",
    "above_takeoff_m": "relativealtitude relalt heightabovetakeoff altitudeabovetakeoff "
    "osdheight relativeheight",
    "altitude_m": "absolutealtitude altitudemsl altmsl msl amsl asl altitudeamsl altitudeasl "
    "altitudeabovesealevel heightmsl osdaltitude gpsaltitude altitude altitudemeter zaltitude "
    "alt elevation ele z",
    "ellipsoid_m": "ellipsoidheight ellipsoidalheight ellipsoidaltitude ellh hae",
    "gimbal_yaw": "gimbalyaw camerayaw gimbalheading",
    "gimbal_pitch": "gimbalpitch camerapitch",
    "gimbal_tenths": "gimbalpitchraw",
    "gimbal_roll": "gimbalroll cameraroll",
    "heading": "flightyaw heading trueheading compassheading gpsimgdirection osdyaw",
    "course": "course track gpstrack bearing",
    "yaw": "yaw",
    "pitch": "pitch",
    "roll": "roll",
}
_TEXTS = ("name", "time", "local_time", "date", "lat_side", "lon_side", "altitude_side")
_LENGTHS = ("above_ground_m", "above_takeoff_m", "altitude_m", "ellipsoid_m")
_NEGATIVE_SIDES = {
    "lat_side": ("lat", "s|south"),
    "lon_side": ("lon", "w|west"),
    "altitude_side": ("altitude_m", "1|below.*"),
}
_IN_UTC = re.compile(r"utc|gmt|zulu|^gps(date)?time|^custom.updatetime$", re.IGNORECASE)
_GEO_TXT_CRS = re.compile(r"EPSG: ?\d+(\+\d+)?|\+proj=.*|WGS84 UTM (\d+) ?([NS])", re.IGNORECASE)
_LOOKS_DOWN_DEG = -30  # a median pitch below this is a camera's, not an aircraft's. A guess
_NO_READING = (-999, -9999, -99999)  # what loggers write for a height that they lack
ZONE_STEP_S = 900  # every time zone is a whole number of quarter hours


@dataclass(frozen=True)
class FlightLog:
    path: Path
    values: pd.DataFrame
    """Floats, NaN where blank. Columns that the log lacks are absent."""
    names: list[str] | None
    times: Callable[[Collection[date]], list[datetime | None]]
    """Parses the times only when called, so that odd dates cannot stop a join by name."""
    altitude_datum: str = "sea-level"
    replaces_yaw: bool = False
    """Whether its heading is the camera's own, and so replaces a gimbal's tag."""
    vague_height: bool = False
    """Whether `above_ground_m` is headed just "height", which does not say above what."""


def read_log(path: Path) -> FlightLog:
    log = _gpx(path) if path.suffix.lower() == ".gpx" else _geo_txt(path) or _csv(path)
    if log.values.empty:
        raise UserError(f"{path} holds no positions.")
    return log


def _csv(path: Path) -> FlightLog:
    table = read_table(path, _COLUMNS, ("latitude", "longitude"))
    headings = set(map(column_key, table.header))
    vague_height = column_key(table.headers.get("above_ground_m", "")) == "height"
    in_pixels = vague_height and not headings.isdisjoint(("width", "imagewidth"))
    numeric = [n for n in table.cells if n not in (*_TEXTS, "above_ground_m" if in_pixels else "")]
    values = pd.DataFrame(
        {name: table.metres(name) if name in _LENGTHS else table.degrees(name) for name in numeric},
        dtype=float,
    ).rename(columns={"latitude": "lat", "longitude": "lon"})
    lengths = [name for name in _LENGTHS if name in values]
    values[lengths] = values[lengths].mask(values[lengths].isin(_NO_READING))
    for side, (name, words) in _NEGATIVE_SIDES.items():
        if side in table.cells and name in values:
            negative = pd.Series(table.cells[side], dtype=str).str.fullmatch(words, case=False)
            values[name] = values[name].mask(negative, -values[name].abs())
    if "gimbal_tenths" in values:  # Litchi's, whose altitude is above take-off
        values["gimbal_pitch"] = values.pop("gimbal_tenths") / 10
        values = values.rename(
            columns={} if "above_takeoff_m" in values else {"altitude_m": "above_takeoff_m"}
        )
    datum = "ellipsoid" if "ellipsoid_m" in values and "altitude_m" not in values else "sea-level"
    # If the log has a gimbal pitch too, its plain yaw and pitch are the aircraft's.
    replaces_yaw = "yaw" in values and not {"pitch", "gimbal_pitch"} <= set(values)
    return FlightLog(
        path,
        _with_angles_assigned(values),
        table.cells.get("name"),
        partial(_times, _with_dates(table)),
        datum,
        replaces_yaw,
        vague_height,
    )


def _with_angles_assigned(values: pd.DataFrame) -> pd.DataFrame:
    """Columns headed just pitch and roll are the camera's if the pitch is near -90°.

    Otherwise they are the aircraft's.
    """
    of_camera = "gimbal_pitch" in values
    if "pitch" in values:
        of_camera = not of_camera and values["pitch"].median() < _LOOKS_DOWN_DEG
    owner = "gimbal" if of_camera else "aircraft"
    bare = {"pitch": f"{owner}_pitch", "roll": f"{owner}_roll", "ellipsoid_m": "altitude_m"}
    if "yaw" in values:
        values = values.drop(columns="heading", errors="ignore").rename(columns={"yaw": "heading"})
    renames = {old: new for old, new in bare.items() if new not in values}
    return values.rename(columns=renames).drop(columns=list(bare), errors="ignore")


def _times(table: Table, likely: Collection[date]) -> list[datetime | None]:
    """The log's times. UTC is turned to local time if the log has a column of that too."""
    times = table.times("time", likely)
    if not _IN_UTC.search(table.headers.get("time", "")):
        return times
    zone = UTC
    for time, local in zip(times, table.times("local_time", likely), strict=True):
        if time and local:
            ahead_s = (local.replace(tzinfo=None) - time.replace(tzinfo=None)).total_seconds()
            steps = round(ahead_s / ZONE_STEP_S)
            zone = timezone(timedelta(seconds=steps * ZONE_STEP_S)) if abs(steps) < 96 else UTC
            break
    try:
        return [time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(zone) for time in times]
    except OverflowError as error:
        raise UserError(f"{table.path} has a time outside the calendar.") from error


def _geo_txt(path: Path) -> FlightLog | None:
    """OpenDroneMap's geo.txt, or None if the file is something else.

    It holds a CRS, and then lines of name, x, y and perhaps z, yaw, pitch and roll.
    """
    first, *rest = re.split(r"\r\n?|\n", read_text(path, MAX_TABLE_MB).strip(), maxsplit=1)
    if not (declared := _GEO_TXT_CRS.fullmatch(first.strip())):
        return None
    names, rows = [], []
    for number, line in enumerate("".join(rest).splitlines(), 2):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        # A name with spaces in it ends at its extension.
        named = re.match(r"\s*(.+?\.[A-Za-z]\w{2,3}|\S+)\s+(\S+\s+\S.*)", line)
        try:
            if not named:
                raise ValueError
            rows.append([float(word) for word in named[2].split()[:6]])
            names.append(named[1])
        except ValueError as error:
            raise UserError(f"{path}, line {number} is not a photo's name, x and y.") from error
    columns = ["lon", "lat", "altitude_m", "heading", "pitch", "roll"]
    values = pd.DataFrame(rows, dtype=float).reindex(columns=range(6)).set_axis(columns, axis=1)
    values.loc[(values[columns[3:]] == 0).all(axis=1), columns[3:]] = np.nan  # 0 0 0 is unknown
    zone, side = declared[2], (declared[3] or "").upper()
    try:
        crs = (
            CRS(proj="utm", zone=zone, south=side == "S", datum="WGS84")
            if zone
            else CRS(declared[0].replace(": ", ":"))
        )
        to_lonlat = Transformer.from_crs(crs.to_2d(), WGS84, always_xy=True)
    except ProjError as error:
        raise UserError(f"{path}: its first line, {declared[0]!r}, is no known CRS.") from error
    values["lon"], values["lat"] = to_lonlat.transform(
        values["lon"].tolist(), values["lat"].tolist()
    )
    return FlightLog(path, _with_angles_assigned(values), names, lambda _: [None] * len(names))


def _with_dates(table: Table) -> Table:
    """The table with a separate date column folded into `time`."""
    if "date" not in table.cells:
        return table
    clock = table.cells.get("time", [""] * len(table))
    joined = [
        time if re.search(r"\d{4}\D|/", time) else f"{day} {time}".strip()
        for day, time in zip(table.cells["date"], clock, strict=True)
    ]
    headers = {"time": table.headers["date"]} | table.headers
    return replace(table, cells=table.cells | {"time": joined}, headers=headers)


def _gpx(path: Path) -> FlightLog:
    try:
        root = ElementTree.parse(within_limit(path, MAX_TABLE_MB)).getroot()
        points = root.findall(".//{*}trkpt") or root.findall(".//{*}wpt")
        numbers = [
            (point.get("lat"), point.get("lon"), point.findtext("{*}ele") or np.nan)
            for point in points
        ]
        values = pd.DataFrame(numbers, columns=["lat", "lon", "altitude_m"]).astype(float)
        stamps = [point.findtext("{*}time", "").strip() for point in points]
        times = [datetime.fromisoformat(stamp) if stamp else None for stamp in stamps]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not readable GPX: {error}.") from error
    names = [point.findtext("{*}name", "") for point in points]
    return FlightLog(path, values, names if any(names) else None, lambda _: times)
