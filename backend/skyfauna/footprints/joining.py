"""Giving each photo its row of a flight log, by name or by time."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.files import absolute
from skyfauna.footprints.flightlog import FlightLog
from skyfauna.footprints.lenses import lens_of
from skyfauna.footprints.shot import PLAIN_GPS_ERROR_M, Shot
from skyfauna.geometry import offsets_m
from skyfauna.settings import FootprintSettings

LONGEST_GAP_S = 30
_ZONE_SIZED_OFFSET_S = 900
_WRAPPING = ("lon", "gimbal_yaw", "gimbal_roll", "heading", "course")


def join(
    shots: list[Shot], log: FlightLog, settings: FootprintSettings, reporter: Reporter
) -> None:
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(log.names or ()):
        rows[_parts(name)[-1]].append(row)
    stems = {_parts(shot.image)[-1] for shot in shots}
    if stems.isdisjoint(rows):
        _by_time(shots, log, settings.time_offset)
        return
    _by_name(shots, log, rows)
    if absent := [name for name in log.names or () if name and _parts(name)[-1] not in stems]:
        reporter.warning(f"{log.path.name} lists photos that were not given: {some(absent)}.")


def shots_of(log: FlightLog, settings: FootprintSettings) -> list[Shot]:
    """A Shot a row, for a log whose photos are not at hand."""
    size = re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7,]\s*([1-9]\d*)\s*", settings.photo_size or "")
    lens = size and lens_of({}, (int(size[1]), int(size[2])), False, settings)
    if not (lens and log.names):
        raise UserError(
            f"{log.path} was given without photos. That needs a column of photo names, and the "
            "camera: --focal-mm, --sensor-width-mm and --photo-size."
        )
    shots = []
    for name, time, values in zip(log.names, log.times(()), _records(log.values), strict=True):
        shot = Shot(absolute(name.replace("\\", "/"), log.path.parent), lens=lens)
        shot.time = time and time.replace(tzinfo=None)
        _take(shot, values, log)
        shots.append(shot)
    return shots


def _parts(name: str) -> tuple[str, ...]:
    """A path's folders and stem, in lower case."""
    path = PurePosixPath(name.strip().lower().replace("\\", "/"))
    return (*path.parts[:-1], re.sub(r"\.[a-z]\w{1,3}$", "", path.name))


def _shared_tail(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    pairs = zip(a[::-1], b[::-1], strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


def _by_name(shots: list[Shot], log: FlightLog, rows: Mapping[str, list[int]]) -> None:
    """Where names repeat, folders decide. A row goes only to the photo that it fits best."""
    names = [_parts(name) for name in log.names or ()]
    records = _records(log.values)
    claims: defaultdict[int, list[tuple[int, Shot]]] = defaultdict(list)
    for shot in shots:
        parts = _parts(shot.image)
        fits = {row: _shared_tail(parts, names[row]) for row in rows.get(parts[-1], ())}
        best = [row for row, fit in fits.items() if fit == max(fits.values())]
        shot.no_position = f"it has no GPS position, and {log.path.name} gives none"
        if any(records[row] != records[best[0]] for row in best):
            shot.problem = f"{log.path.name} has {len(best)} rows with its name. Add their folders"
        elif best:
            claims[best[0]].append((fits[best[0]], shot))
    undated = any(shot.time is None for claim in claims.values() for _, shot in claim)
    times = log.times({shot.time.date() for shot in shots if shot.time}) if undated else None
    for row, claim in claims.items():
        closest = [shot for fit, shot in claim if fit == max(fit for fit, _ in claim)]
        for shot in closest:
            if len(closest) > 1:
                shot.problem = f"{log.path.name} has one row for several photos with its name"
                continue
            _take(shot, records[row], log)
            if shot.time is None and times and (time := times[row]):
                shot.time = time.replace(tzinfo=None)


def _by_time(shots: list[Shot], log: FlightLog, offset_s: float) -> None:
    timed = [(shot, shot.time) for shot in shots if shot.time]
    times = log.times({(time + timedelta(seconds=offset_s)).date() for _, time in timed})
    known = [time for time in times if time]
    if not (known and timed):
        lacking = "the photos have no times" if known else "it has no times"
        raise UserError(f"{log.path} names none of the photos, and {lacking} to join them by.")
    if not any(time.second or time.microsecond for time in known) and len(set(known)) < len(known):
        raise UserError(f"{log.path}: its times have lost their seconds. Save them in full.")
    start, log_zone = known[0].replace(tzinfo=None), known[0].utcoffset()

    def seconds(time: datetime | None) -> float:
        return (time.replace(tzinfo=None) - start).total_seconds() if time else np.nan

    track = log.values.set_axis([seconds(time) for time in times]).dropna(subset=["lat", "lon"])
    track = track[track.index.notna() & track[["lat", "lon"]].any(axis=1)].sort_index()
    track = track[~track.index.duplicated()]
    wanted = np.array([seconds(time) + offset_s for _, time in timed])
    # A large offset from the user already includes the time zone.
    if log_zone is not None and abs(offset_s) < _ZONE_SIZED_OFFSET_S:
        zones = [log_zone if shot.utc_offset is None else shot.utc_offset for shot, _ in timed]
        wanted += [(log_zone - zone).total_seconds() for zone in zones]
    logged = np.concatenate([[-np.inf], track.index, [np.inf]])
    gaps = (
        logged[np.searchsorted(logged, wanted)]
        - logged[np.searchsorted(logged, wanted, "right") - 1]
    )
    covered = gaps <= LONGEST_GAP_S
    if not covered.any():
        raise UserError(
            f"{log.path} runs from {min(known)} to {max(known)}, but the photos start at "
            f"{min(time for _, time in timed)}. Give --time-offset in seconds."
        )
    records = _records(_interpolated(track, wanted))
    for (shot, _), values, inside in zip(timed, records, covered, strict=True):
        shot.no_position = f"it has no GPS position, and {log.path.name} does not cover its time"
        if inside:
            _take(shot, values, log)


def _interpolated(track: pd.DataFrame, seconds: np.ndarray) -> pd.DataFrame:
    if "course" not in track and len(track) > 1:
        places, rows = track[["lon", "lat"]].to_numpy(), np.arange(len(track))
        steps = offsets_m(places[np.maximum(rows - 1, 0)], places[np.minimum(rows + 1, rows[-1])])
        track = track.assign(
            course=np.where(steps.any(1), np.degrees(np.arctan2(*steps.T)), np.nan)
        )
    columns = {}
    for name, column in track.items():
        if (column := column.dropna()).empty:
            continue
        values = np.unwrap(column, period=360) if name in _WRAPPING else column
        columns[name] = np.interp(seconds, column.index, values)
        if name in _WRAPPING:
            columns[name] = (columns[name] + 180) % 360 - 180
    return pd.DataFrame(columns)


def _records(values: pd.DataFrame) -> list[dict[str, float]]:
    rows = values.to_dict("records")
    return [{name: value for name, value in row.items() if np.isfinite(value)} for row in rows]


def _take(shot: Shot, values: Mapping[str, float], log: FlightLog) -> None:
    if log.replaces_yaw and "heading" in values:
        shot.gimbal_yaw = None
    if "altitude_m" in values:
        shot.altitude_datum = log.altitude_datum
    if "lat" in values:
        shot.gps_error_m = PLAIN_GPS_ERROR_M
    for name, value in values.items():
        setattr(shot, name, value)
