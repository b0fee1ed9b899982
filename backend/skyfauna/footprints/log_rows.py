"""Giving each photo its row of a flight log, by name or by time."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import compress

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.files import absolute, folded_parts, shared_tail
from skyfauna.footprints.clock import correction_s, covered
from skyfauna.footprints.flightlog import ZONE_STEP_S, FlightLog
from skyfauna.footprints.lenses import lens_of
from skyfauna.footprints.log_checks import (
    HEIGHTS,
    SAME_HEIGHT_M,
    checked,
    oriented,
    same_yaw,
    tagged_places,
)
from skyfauna.footprints.shot import PLAIN_GPS_ERROR_M, Shot
from skyfauna.geometry import Array, offsets_m
from skyfauna.settings import FootprintSettings

_WRAPPING = ("lon", "gimbal_yaw", "gimbal_roll", "heading", "course")  # at 360°

Rows = dict[int, dict[str, float]]
"""The log's values for each shot that has any, by the shot's place in the list."""


def join(
    shots: list[Shot], log: FlightLog, settings: FootprintSettings, reporter: Reporter
) -> None:
    if settings.trust != "log":
        log = oriented(log, shots, reporter)
    named: defaultdict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(log.names or ()):
        named[folded_parts(name)[-1]].append(row)
    stems = {folded_parts(shot.image)[-1] for shot in shots}
    if stems.isdisjoint(named):
        rows = _by_time(shots, log, settings, reporter)
    else:
        rows = _by_name(shots, log, named)
        if absent := [
            name for name in log.names or () if name and folded_parts(name)[-1] not in stems
        ]:
            reporter.warning(f"{log.path.name} lists photos that were not given: {some(absent)}.")
    found = [shots[number] for number in sorted(rows)]
    values = pd.DataFrame([rows[number] for number in sorted(rows)], dtype=float)
    values = values.reindex(columns=values.columns.union(["lon", "lat"]))
    if found and settings.trust == "auto":
        values = checked(values, found, log, reporter)
    for shot, record in zip(found, _records(values), strict=True):
        if settings.trust == "auto":
            shot.as_tagged = replace(shot)
        elif settings.trust == "tags":
            record = _untagged(shot, record)
        _apply_row(shot, record, log)


def shots_of(log: FlightLog, settings: FootprintSettings) -> list[Shot]:
    """One Shot per row, for a log whose photos are not at hand."""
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
        _apply_row(shot, values, log)
        shots.append(shot)
    return shots


def _by_name(shots: list[Shot], log: FlightLog, rows: Mapping[str, list[int]]) -> Rows:
    """Where names repeat, folders decide. A row goes only to the photo that it fits best."""
    names = [folded_parts(name) for name in log.names or ()]
    records = _records(log.values)
    claims: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for number, shot in enumerate(shots):
        parts = folded_parts(shot.image)
        fits = {row: shared_tail(parts, names[row]) for row in rows.get(parts[-1], ())}
        best = [row for row, fit in fits.items() if fit == max(fits.values())]
        shot.no_position = f"it has no GPS position, and {log.path.name} gives none"
        if any(records[row] != records[best[0]] for row in best):
            shot.problem = f"{log.path.name} has {len(best)} rows with its name. Add their folders"
        elif best:
            claims[best[0]].append((fits[best[0]], number))
    undated = any(shots[n].time is None for claim in claims.values() for _, n in claim)
    times = log.times({shot.time.date() for shot in shots if shot.time}) if undated else None
    joined: Rows = {}
    for row, claim in claims.items():
        closest = [number for fit, number in claim if fit == max(fit for fit, _ in claim)]
        for number in closest:
            shot = shots[number]
            if len(closest) > 1:
                shot.problem = f"{log.path.name} has one row for several photos with its name"
                continue
            joined[number] = records[row]
            if shot.time is None and times and (time := times[row]):
                shot.time = time.replace(tzinfo=None)
    return joined


def _by_time(
    shots: list[Shot], log: FlightLog, settings: FootprintSettings, reporter: Reporter
) -> Rows:
    taken = {number: shot.time for number, shot in enumerate(shots) if shot.time}
    offset = timedelta(seconds=settings.time_offset)
    times = log.times({(time + offset).date() for time in taken.values()})
    known = [time for time in times if time]
    if not (known and taken):
        lacking = "the photos have no times" if known else "it has no times"
        raise UserError(f"{log.path} names none of the photos, and {lacking} to join them by.")
    if not any(time.second or time.microsecond for time in known) and len(set(known)) < len(known):
        raise UserError(f"{log.path}: its times have lost their seconds. Save them in full.")
    start, log_zone = known[0].replace(tzinfo=None), known[0].utcoffset()

    def seconds(time: datetime, zone: timedelta | None) -> float:
        """Since the log's start. With no zone of its own, a time is taken to be in the log's."""
        ahead = timedelta() if zone is None or log_zone is None else zone - log_zone
        return (time.replace(tzinfo=None) - start - ahead).total_seconds()

    track = log.values.set_axis([seconds(t, t.utcoffset()) if t else np.nan for t in times])
    places = track[["lon", "lat"]]
    on_earth = (places.abs() <= [360, 90]).all(axis=1) & places.any(axis=1)
    track = track[track.index.notna() & on_earth].sort_index(kind="stable")
    track = track[~track.index.duplicated()]
    timed = [shots[number] for number in taken]
    # A large offset from the user already includes the time zone.
    zoned = abs(settings.time_offset) < ZONE_STEP_S
    wanted = settings.time_offset + np.array(
        [seconds(time, shots[n].utc_offset if zoned else None) for n, time in taken.items()]
    )
    if settings.trust != "log":
        wanted += _clock_errors_s(timed, wanted, track, bool(settings.time_offset), reporter)
    inside = covered(track.index.to_numpy(float), wanted)
    if not inside.any():
        first, *_, last = sorted([*known, known[0]], key=lambda t: seconds(t, t.utcoffset()))
        raise UserError(
            f"{log.path} runs from {first} to {last}, but the photos start at "
            f"{min(taken.values())}. Give --time-offset in seconds."
        )
    for shot in timed:
        shot.no_position = f"it has no GPS position, and {log.path.name} does not cover its time"
    records = _records(_interpolated(track, wanted))
    return dict(compress(zip(taken, records, strict=True), inside))


def _clock_errors_s(
    shots: list[Shot], taken_s: Array, track: pd.DataFrame, stated: bool, reporter: Reporter
) -> Array:
    """The seconds to add to each photo's time, found from its camera's geotagged photos."""
    places, errors_s = tagged_places(shots), np.zeros(len(shots))
    cameras = np.array([shot.camera for shot in shots])
    logged = track.index.to_numpy(float), track[["lon", "lat"]].to_numpy()
    for camera in np.unique(cameras):
        own = (cameras == camera) & np.isfinite(places).all(1)
        if own.any() and (error_s := correction_s(*logged, taken_s[own], places[own], stated)):
            errors_s[cameras == camera] = error_s
            reporter.note(
                f"The photos' own positions show a clock offset of {error_s:+,.1f} s from "
                f"{camera or 'the camera'} to the log, which was added."
            )
    return errors_s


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


def _untagged(shot: Shot, values: Mapping[str, float]) -> dict[str, float]:
    """The log's values that the photo's own tags do not give."""
    said = {name for name in values if getattr(shot, name) is not None}
    if not np.isfinite(tagged_places([shot])).all():
        said -= {"lon", "lat"}
    if shot.above_takeoff_m is not None:
        said |= set(HEIGHTS)
    if shot.gimbal_yaw is not None:
        said.add("heading")
    return {name: value for name, value in values.items() if name not in said}


def _apply_row(shot: Shot, values: Mapping[str, float], log: FlightLog) -> None:
    if log.replaces_yaw and "heading" in values:
        # A logged yaw that equals the aircraft's tagged heading says nothing of the gimbal.
        of_aircraft = shot.heading is not None and same_yaw(shot.heading, values["heading"])
        if not (shot.as_tagged and of_aircraft):
            shot.gimbal_yaw = None
    if "altitude_m" in values:
        # A logged altitude that equals the tags' has their datum: with RTK, the ellipsoid.
        own_m = shot.altitude_m
        copied = own_m is not None and abs(values["altitude_m"] - own_m) < SAME_HEIGHT_M
        if log.altitude_datum == "ellipsoid" or not copied:
            shot.altitude_datum = log.altitude_datum
    if "lat" in values:
        shot.gps_error_m = PLAIN_GPS_ERROR_M
    for name, value in values.items():
        setattr(shot, name, value)
