"""What the order of the photos shows: occasions, stray positions, courses and flight lines."""

from collections import defaultdict
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import shapely

from skyfauna.footprints.shot import Shot
from skyfauna.geometry import Array, flatten, middle, offsets_m

# These are guesses.
_FASTEST_M_S = 150  # of any survey aircraft
_STRAY_SLACK_M = 5000  # a position this much further than the aircraft could have flown is a stray
_STRAIGHT_DEG = 25  # a smaller bend does not end a flight line
_LEAST_STEPS = 2  # from photo to photo, in a flight line
_PAUSE_STEPS = 10  # a wait of this many usual intervals ends a line


def number_occasions(shots: list[Shot], gap_min: float) -> None:
    """`shots` are in order of time, with the undated last."""
    for before, shot in pairwise(shots):
        pause_s = (shot.time - before.time).total_seconds() if shot.time and before.time else 0
        shot.occasion = before.occasion + (pause_s > 60 * gap_min)


def follow_tracks(shots: list[Shot]) -> None:
    """Fill `course` and `line`, and mark positions that the aircraft cannot have reached."""
    lines = count(1)
    for track in _tracks([shot for shot in shots if shot.usable]):
        _mark_strays(track)
        if len(track := [shot for shot in track if shot.usable]) > 1:
            _courses_and_lines(track, lines)


def _tracks(shots: list[Shot]) -> list[list[Shot]]:
    """One track per camera and occasion. Folders that overlap in time are two aircraft."""
    folders: defaultdict[object, list[Shot]] = defaultdict(list)
    for shot in shots:
        folders[shot.occasion, shot.camera, Path(shot.image).parent].append(shot)
    tracks: list[list[Shot]] = []
    for folder in folders.values():
        earlier = next((track for track in tracks if _continues(track[-1], folder[0])), None)
        if earlier:
            earlier += folder
        else:
            tracks.append(folder)
    return tracks


def _continues(last: Shot, first: Shot) -> bool:
    same = (last.occasion, last.camera) == (first.occasion, first.camera)
    return bool(same and last.time and first.time and last.time < first.time)


def _places(track: list[Shot]) -> Array:
    return np.array([(shot.lon, shot.lat) for shot in track])


def _seconds(track: list[Shot]) -> Array:
    start = track[0].time
    return np.array(
        [(s.time - start).total_seconds() if s.time and start else np.nan for s in track]
    )


def _mark_strays(track: list[Shot]) -> None:
    places, seconds = _places(track), _seconds(track)
    centre = middle(places)
    anchor = int((places == centre).all(1).argmax())
    for order in (range(anchor + 1, len(track)), range(anchor - 1, -1, -1)):
        good = anchor
        for index in order:
            metres = np.linalg.norm(offsets_m(places[good], places[index]))
            if metres > _STRAY_SLACK_M + _FASTEST_M_S * abs(seconds[index] - seconds[good]):
                away = f"{metres / 1000:,.0f} km from the rest of the flight"
                track[index].problem = f"its GPS position is {away}"
            else:
                good = index


def _courses_and_lines(track: list[Shot], numbers: "count[int]") -> None:
    xy = flatten(_places(track))
    step_m = np.linalg.norm(np.diff(xy, axis=0), axis=1)
    # Simplify the track (Douglas-Peucker): where photos are close, GPS noise looks like turning.
    tolerance_m = max(0.3 * np.median(step_m), 1.5 * track[0].gps_error_m)
    path = shapely.linestrings(np.column_stack([xy, np.arange(len(xy))]))
    simple = shapely.simplify(path, tolerance_m, preserve_topology=False)
    bends = set(shapely.get_coordinates(simple, include_z=True)[:, 2].astype(int))
    waits = np.diff(_seconds(track))
    for pause in np.flatnonzero(waits > _PAUSE_STEPS * max(np.median(waits), 1)):
        bends |= {pause, pause + 1}
    legs: list[tuple[int, int]] = []
    for start, end in pairwise(sorted(bends | {0, len(track) - 1})):
        if legs and _goes_on(xy, legs[-1], (start, end)):
            start = legs.pop()[0]
        legs.append((start, end))
    # A photo at a bend belongs to the leg with more photos, and a hop between lines is a turn.
    owner = np.zeros(len(track), int)
    for leg in sorted(range(len(legs)), key=lambda leg: legs[leg][1] - legs[leg][0]):
        owner[legs[leg][0] : legs[leg][1] + 1] = leg
    lengths = np.array([np.linalg.norm(xy[end] - xy[start]) for start, end in legs])
    for leg, (start, end) in enumerate(legs):
        if lengths[leg] < tolerance_m:
            continue
        members = [track[index] for index in range(start, end + 1) if owner[index] == leg]
        beside = min(lengths[max(leg - 1, 0)], lengths[min(leg + 1, len(legs) - 1)])
        is_line = len(legs) == 1 or (end - start >= _LEAST_STEPS and lengths[leg] > beside / 2)
        line = next(numbers) if is_line and members else None
        course = np.degrees(np.arctan2(*offsets_m(*_places([track[start], track[end]]))))
        for shot in members:
            shot.line = line
            shot.course = float(course) if shot.course is None else shot.course


def _goes_on(xy: Array, leg: tuple[int, int], following: tuple[int, int]) -> bool:
    a, b = (complex(*(xy[end] - xy[start])) for start, end in (leg, following))
    return bool(abs(np.angle(a * b.conjugate(), deg=True)) < _STRAIGHT_DEG)
