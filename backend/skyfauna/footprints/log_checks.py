"""What a log says, checked against the photos' own tags before it is believed."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.footprints.clock import SAME_PLACE_M
from skyfauna.footprints.flightlog import FlightLog
from skyfauna.footprints.shot import Shot
from skyfauna.geometry import Array, middle, offsets_m
from skyfauna.tables import FOOT_M

CHOOSE = "Give --trust log or --trust tags"
HEIGHTS = {
    "above_takeoff_m": "height above take-off",
    "altitude_m": "altitude",
    "above_ground_m": "height above the ground",
}
# These are guesses at how far a log and the tags may differ, and still agree.
_SAME_FLIGHT_M = 1000  # from the middle photo to the nearest point of its log
SAME_HEIGHT_M = 2.0  # between two readings of one barometer, a moment apart
_SAME_HEIGHT_SHARE = 0.03  # of the height, added to that
_SAME_PITCH_DEG = 15  # several times the error of a gimbal
_SAME_YAW_DEG = 30  # several times the error of a compass
_LOOKS_DOWN_DEG = -10  # the flattest pitch at which a photo is placed
_SPOT_ROWS = 20_000  # rows of a log that are sampled to find where it lies


def tagged_places(shots: Sequence[Shot]) -> Array:
    """Each photo's longitude and latitude, or NaN. All are NaN if the GPS is stuck on one fix."""
    places = np.array([(shot.lon, shot.lat) for shot in shots], float).reshape(-1, 2)
    places[~(np.abs(places[:, 1]) <= 90) | ~places.any(1)] = np.nan
    known = places[np.isfinite(places).all(1)]
    return places * np.nan if len(known) > 2 and not np.ptp(known, axis=0).any() else places


def oriented(log: FlightLog, shots: Sequence[Shot], reporter: Reporter) -> FlightLog:
    """The log, with swapped or wrongly signed coordinates corrected to fit the photos."""
    logged = log.values[["lon", "lat"]].to_numpy()
    spots = logged[np.isfinite(logged).all(1)][:: len(logged) // _SPOT_ROWS + 1]
    own = tagged_places(shots)
    own = own[np.isfinite(own).all(1)]
    for order, signs in itertools.product((1, -1), ((1, 1), (1, -1), (-1, 1), (-1, -1))):
        turned = spots[:, ::order] * signs
        if len(own):
            fits = (_apart_m(middle(own), turned) < _SAME_FLIGHT_M).any()
        else:
            fits = 2 * (np.abs(turned) <= (360, 90)).all(1).sum() > len(turned)
        if fits and (order, signs) == (1, (1, 1)):
            break
        if fits:
            fault = "latitude and longitude swapped" if order < 0 else "the wrong hemisphere"
            reporter.warning(f"{log.path.name} has {fault}, which was put right.")
            lon, lat = (logged[:, ::order] * signs).T
            return replace(log, values=log.values.assign(lon=lon, lat=lat))
    return log


def checked(
    rows: pd.DataFrame, shots: Sequence[Shot], log: FlightLog, reporter: Reporter
) -> pd.DataFrame:
    """The log's values, one row per photo, without those that the tags show to be wrong."""
    tags = pd.DataFrame([vars(shot) for shot in shots])
    rows = _with_places_checked(rows, shots, log, reporter)
    if "above_ground_m" in rows:  # a radar or laser altimeter with no echo logs 0
        in_flight = tags["above_takeoff_m"].astype(float) > SAME_HEIGHT_M
        no_echo = (rows["above_ground_m"] <= 0) & in_flight
        rows = rows.assign(above_ground_m=rows["above_ground_m"].mask(no_echo))
    rows = _with_heights_named(rows, tags[list(HEIGHTS)].astype(float), log, reporter)
    if "gimbal_pitch" in rows:
        logged, tagged = rows["gimbal_pitch"], tags["gimbal_pitch"].astype(float)
        both = logged.notna() & (tagged < _LOOKS_DOWN_DEG)
        if (logged - tagged)[both].abs().median() > _SAME_PITCH_DEG:
            said = (
                f"{log.path.name} gives a camera pitch of {logged[both].median():.0f}°, and the "
                f"photos' tags {tagged[both].median():.0f}°."
            )
            if logged[both].median() < _LOOKS_DOWN_DEG:
                raise UserError(f"{said} {CHOOSE}.")
            reporter.warning(f"{said} The tags are used, since the log's would show no ground.")
            rows = rows.drop(columns=["gimbal_pitch", "gimbal_roll"], errors="ignore")
    return rows


def check_yaws(shots: Sequence[Shot], log: FlightLog) -> None:
    """Raise if the log and the tags disagree on most yaws, and alignment did not settle them."""
    compared = [
        (shot, shot.heading if shot.gimbal_yaw is None else shot.gimbal_yaw, tags.gimbal_yaw)
        for shot in shots
        if shot.usable and (tags := shot.as_tagged) and tags.gimbal_yaw is not None
    ]
    disputed = [
        (shot, logged, tagged)
        for shot, logged, tagged in compared
        if shot.block is None and logged is not None and not same_yaw(logged, tagged)
    ]
    if 2 * len(disputed) > len(compared):
        shot, logged, tagged = disputed[0]
        raise UserError(
            f"{log.path} gives {Path(shot.image).name} a yaw of {logged:.0f}°, and its own tags "
            f"{tagged:.0f}°. The images do not show which is right. {CHOOSE}."
        )


def same_yaw(a: float, b: float) -> bool:
    return abs((a - b + 180) % 360 - 180) < _SAME_YAW_DEG


def _apart_m(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.norm(offsets_m(a, b), axis=-1))


def _with_places_checked(
    rows: pd.DataFrame, shots: Sequence[Shot], log: FlightLog, reporter: Reporter
) -> pd.DataFrame:
    own, logged = tagged_places(shots), rows[["lon", "lat"]].to_numpy()
    both = np.isfinite(own + logged).all(1)
    apart_m = _apart_m(own, logged)
    agreed = np.flatnonzero(apart_m <= SAME_PLACE_M)
    if not len(disputed := np.setdiff1d(np.flatnonzero(both), agreed)):
        return rows
    if len(disputed) > len(agreed):
        first = disputed[0]
        theirs, ours = (f"{lat:.5f}, {lon:.5f}" for lon, lat in (logged[first], own[first]))
        raise UserError(
            f"{log.path} puts {Path(shots[first].image).name} at {theirs}, and its own tags put it "
            f"at {ours}. If they are joined by time, check --time-offset. {CHOOSE}."
        )
    # Where only a few positions disagree, trust the one nearer to a photo on which both agree.
    beside = logged[[agreed[np.abs(agreed - row).argmin()] for row in disputed]]
    wrong = disputed[~(_apart_m(beside, logged[disputed]) < _apart_m(beside, own[disputed]))]
    if len(wrong):
        names = some([Path(shots[row].image).name for row in wrong])
        reporter.warning(f"{log.path.name} puts {names} off the track, so their own tags are used.")
        rows = rows.copy()
        rows.loc[wrong, ["lon", "lat"]] = np.nan
    return rows


def _with_heights_named(
    rows: pd.DataFrame, tags: pd.DataFrame, log: FlightLog, reporter: Reporter
) -> pd.DataFrame:
    """Rename or convert a height column that equals another of the tags' heights, or is in feet."""

    def repeats(logged: pd.Series, field: str) -> bool:
        allowed_m = SAME_HEIGHT_M + _SAME_HEIGHT_SHARE * tags[field].abs()
        return bool(((logged - tags[field]).abs() - allowed_m).median() < 0)

    for column in [name for name in HEIGHTS if name in rows]:
        # Over level ground, the heights above it and above take-off are the same.
        own = "above_takeoff_m" if column == "above_ground_m" else column
        fields = [own, "altitude_m" if own == "above_takeoff_m" else "above_takeoff_m"]
        if column == "above_ground_m" and not log.vague_height:
            fields = [own]  # over the sea, a true height above the ground is an altitude too
        for unit_m, field in itertools.product((1, FOOT_M), fields):
            if not repeats(rows[column] * unit_m, field):
                continue
            if (unit_m, field) != (1, own):
                reporter.warning(
                    f"What {log.path.name} gives as the {HEIGHTS[column]} is the photos' own "
                    f"{HEIGHTS[field]}{' in feet' if unit_m != 1 else ''}, and is read as that."
                )
                values, rows = rows[column] * unit_m, rows.drop(columns=column)
                name = column if field == own else field
                rows = rows if name in rows else rows.assign(**{name: values})
            break
    return rows
