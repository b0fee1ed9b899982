"""A flight log, CSV or GPX, as columns named for the fields of a Shot."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
from defusedxml import ElementTree

from skyfauna.errors import UserError
from skyfauna.files import within_limit
from skyfauna.tables import MAX_TABLE_MB, Table, read_table

_COLUMNS = {
    "name": "sourcefile path filepath filename file image imagename photo photoname name label",
    "time": "datetimeoriginal datetime timestamp time gpstime gpsdatetime createdate",
    "date": "date gpsdate",
    "latitude": "gpslatitude latitude lat gpslat y",
    "longitude": "gpslongitude longitude lon long lng gpslon gpslong x",
    "above_ground_m": "agl heightagl altitudeagl altagl heightaboveground altitudeaboveground "
    "abovegroundaltitude radaraltitude radalt height",
    "above_takeoff_m": "relativealtitude relalt heightabovetakeoff altitudeabovetakeoff",
    "altitude_m": "absolutealtitude altitudemsl altmsl msl amsl asl altitudeamsl altitudeasl "
    "altitudeabovesealevel gpsaltitude altitude alt elevation ele z",
    "ellipsoid_m": "ellipsoidheight ellipsoidalheight ellipsoidaltitude ellh hae",
    "gimbal_yaw": "gimbalyaw camerayaw gimbalheading",
    "gimbal_pitch": "gimbalpitch camerapitch",
    "gimbal_roll": "gimbalroll cameraroll",
    "heading": "flightyaw heading trueheading compassheading gpsimgdirection",
    "course": "course track gpstrack bearing",
    "yaw": "yaw",
    "pitch": "pitch",
    "roll": "roll",
}
_LENGTHS = ("above_ground_m", "above_takeoff_m", "altitude_m", "ellipsoid_m")
_LOOKS_DOWN_DEG = -30


@dataclass(frozen=True)
class FlightLog:
    path: Path
    values: pd.DataFrame
    """Floats, NaN where blank. Columns that the log lacks are absent."""
    names: list[str] | None
    times: Callable[[Collection[date]], list[datetime | None]]
    """Read on demand: a log joined by name must not fail on how it spells its dates."""
    altitude_datum: str = "sea-level"
    replaces_yaw: bool = False
    """Whether its heading is the camera's own, and so replaces a gimbal's tag."""


def read_log(path: Path) -> FlightLog:
    log = _gpx(path) if path.suffix.lower() == ".gpx" else _csv(path)
    if log.values.empty:
        raise UserError(f"{path} holds no positions.")
    return log


def _csv(path: Path) -> FlightLog:
    table = read_table(path, _COLUMNS, ("latitude", "longitude"))
    numeric = [name for name in table.cells if name not in ("name", "time", "date")]
    values = pd.DataFrame(
        {name: table.metres(name) if name in _LENGTHS else table.degrees(name) for name in numeric},
        dtype=float,
    ).rename(columns={"latitude": "lat", "longitude": "lon"})
    # A bare pitch near -90 is the camera's. Near 0 it is the aircraft's, over a camera facing down.
    of_camera = "gimbal_pitch" in values or (
        "pitch" in values and values["pitch"].median() < _LOOKS_DOWN_DEG
    )
    owner = "gimbal" if of_camera else "aircraft"
    bare = {"pitch": f"{owner}_pitch", "roll": f"{owner}_roll", "ellipsoid_m": "altitude_m"}
    renames = {old: new for old, new in bare.items() if old in values and new not in values}
    replaces_yaw = "yaw" in values
    if replaces_yaw:
        values["heading"] = values.pop("yaw")
    values = values.rename(columns=renames).drop(columns=list(bare), errors="ignore")
    datum = "ellipsoid" if "ellipsoid_m" in renames else "sea-level"
    dated = _with_dates(table)
    return FlightLog(
        path,
        values,
        table.cells.get("name"),
        lambda likely: dated.times("time", likely),
        datum,
        replaces_yaw,
    )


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
