"""Alignment: correcting the tagged poses so that overlapping photos agree."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from skyfauna.events import Reporter, track
from skyfauna.footprints import adjustment
from skyfauna.footprints.adjustment import Priors, Solution, Ties
from skyfauna.footprints.camera import Pose
from skyfauna.footprints.matcher import Match, Matcher
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.view import View
from skyfauna.geometry import Array, chains, flatten, offsets_m, travel

# These are guesses, checked on one real flight by footprints_accuracy.py.
_CANDIDATES = 40  # the nearest photos, among which a photo's neighbours are chosen
_ON_OWN_LINE = 3  # neighbours that a photo is matched with on its own flight line
_ON_OTHER_LINES = 4  # and on the other lines
_NEIGHBOUR_REACH = 0.8  # the furthest apart that neighbours lie, as a share of their diagonal
_LEAST_TIES = 5  # tie points within range, per pair
_WORST_MISFIT = 0.03  # a pair's median residual, as a share of the height. Above it, it is dropped
_ROUNDS = 3  # the most times that the adjustment is run
_GREATEST_SCALE_FACTOR = 3**0.5  # by which a match may disagree with the tags, either way
_LEAST_GPS_ERROR_M = 0.1  # even with RTK
_OWN_HEIGHT_ERROR = 0.03  # of one photo against its neighbours, as a share of the height
_FOCAL_LENGTH_ERROR = 0.05  # as a share of the focal length
_RELIEF_ERROR = 0.005  # from ground and animals that stand off the plane, as a share of the height
_MOUNT_TILT_ERROR = 0.01  # in radians, shared by all photos
_SHARED_GPS_ERROR = 0.65  # the share of GPS error that drifts too slowly to average out


@dataclass(frozen=True)
class _Pair:
    photos: tuple[int, int]
    tangents: Array
    """(tie, end, right down): each tie point's ray in each camera. See `Lens.tangents`."""
    landings: Array
    """(tie, end, east north down) from each camera, by the tags."""
    apart_m: Array
    """East and north from the first camera to the second, by GPS."""


def shift_m(a: Shot, b: Shot, match: Match | None) -> float | None:
    """How far apart their tie points show the cameras to have been, if their heights are right."""
    pair = _pair(a, b, match)
    return abs(_similarity(pair)[1]) if pair else None


def align(shots: list[Shot], matcher: Matcher, reporter: Reporter) -> None:
    """Improve each `view` and `error_m` in place. A photo that matches nothing keeps its tags."""
    placed = [(shot, shot.view) for shot in shots if shot.view and Path(shot.image).exists()]
    if len(placed) < 2:
        return
    shots, views = map(list, zip(*placed, strict=True))
    pairs, candidates = [], _neighbours(shots, views)
    matches = matcher.match(
        [(shots[a], shots[b]) for a, b in candidates], "Matching photos", reporter
    )
    for a, b in track(candidates[::-1], len(candidates), "Checking matches", reporter):
        pair = _pair(shots[a], shots[b], matches.pop(), (a, b))
        if pair and _plausible(pair, shots[a], views[a]):
            pairs.append(pair)
    # A pair that the rest contradicts matched waves, drifting ice or a repeated pattern.
    for attempt in range(1, _ROUNDS + 1):
        if not pairs:
            return
        blocks = _blocks(len(shots), pairs)
        stage = "Aligning photos" + (f" (round {attempt})" if attempt > 1 else "")
        priors = _priors(shots, views, blocks)
        solution = adjustment.adjust(_ties(views, pairs), priors, stage, reporter)
        ends = np.cumsum([len(pair.tangents) for pair in pairs])[:-1]
        misfits = [float(np.median(part)) for part in np.split(solution.misfit_m, ends)]
        good = [
            pair
            for pair, misfit in zip(pairs, misfits, strict=True)
            if misfit < _WORST_MISFIT * views[pair.photos[0]].pose.height_m
        ]
        if attempt == _ROUNDS or len(good) == len(pairs):
            break
        pairs = good
    _apply(
        shots, views, solution, blocks, dict(zip((p.photos for p in pairs), misfits, strict=True))
    )


def _neighbours(shots: list[Shot], views: list[View]) -> list[tuple[int, int]]:
    """The pairs to match: a few per photo, so that the work grows linearly with the photos."""
    grid = np.array([[1, 1], [0, 0], [2, 0], [0, 2], [2, 2]])
    landed = np.array([view.landing(view.centre_px * grid)[0][:, :2] for view in views])
    centres = flatten(np.array([(view.pose.lon, view.pose.lat) for view in views])) + landed[:, 0]
    radii = np.linalg.norm(landed[:, 1:] - landed[:, :1], axis=-1).mean(1)
    pairs = set()
    occasions = np.array([shot.occasion for shot in shots])
    points = np.column_stack([centres, 1e7 * occasions])  # puts occasions far apart
    metres, nearest = KDTree(points).query(points, min(_CANDIDATES, len(points)))
    for a, shot in enumerate(shots):
        near = [
            b
            for b, m in zip(nearest[a].tolist(), metres[a], strict=True)
            if b != a and m < _NEIGHBOUR_REACH * (radii[a] + radii[b])
        ]
        own = [b for b in near if shots[b].line == shot.line]
        other = [b for b in near if shots[b].line != shot.line]
        pairs |= {(min(a, b), max(a, b)) for b in own[:_ON_OWN_LINE] + other[:_ON_OTHER_LINES]}
    return sorted(pairs)


def _pair(a: Shot, b: Shot, match: Match | None, photos: tuple[int, int] = (0, 1)) -> _Pair | None:
    if not (match and a.view and b.view):
        return None
    ends = list(zip((a.view, b.view), match, strict=True))
    landings, in_range = (
        np.stack(part, 1) for part in zip(*(v.landing(px) for v, px in ends), strict=True)
    )
    tangents = np.stack([view.lens.tangents(pixels) for view, pixels in ends], 1)
    places = np.array([(view.pose.lon, view.pose.lat) for view, _ in ends])
    if (near := in_range.all(1)).sum() < _LEAST_TIES:
        return None
    return _Pair(photos, tangents[near], landings[near], offsets_m(*places))


def _similarity(pair: _Pair) -> tuple[complex, complex]:
    """The similarity transform between the photos' ground, as a complex factor and shift."""
    here, there = (pair.landings[..., :2] @ (1, 1j)).T
    factor, shift = np.linalg.lstsq(np.column_stack([there, np.ones(len(there))]), here)[0]
    return factor, shift


def _plausible(pair: _Pair, shot: Shot, view: View) -> bool:
    """Whether the photos show a move about as long as GPS says, in any direction."""
    factor, shift = _similarity(pair)
    slack = 3 * np.hypot(shot.gps_error_m, np.radians(shot.tilt_error_deg) * view.pose.height_m)
    flown = np.linalg.norm(pair.apart_m)
    most = _GREATEST_SCALE_FACTOR
    return bool(
        1 / most < abs(factor) < most and flown / most - slack < abs(shift) < flown * most + slack
    )


def _blocks(count: int, pairs: list[_Pair]) -> Array:
    a, b = np.array([pair.photos for pair in pairs]).T
    return chains(a, b, count)


def _ties(views: list[View], pairs: list[_Pair]) -> Ties:
    counts = [len(pair.tangents) for pair in pairs]
    photos = np.repeat([pair.photos for pair in pairs], counts, axis=0)
    drops = np.concatenate([pair.landings[..., 2] for pair in pairs])
    return Ties(
        photos,
        np.concatenate([pair.tangents for pair in pairs]),
        drops - np.array([view.pose.height_m for view in views])[photos],
        np.repeat([pair.apart_m for pair in pairs], counts, axis=0),
    )


def _priors(shots: list[Shot], views: list[View], blocks: Array) -> Priors:
    heights = np.array([view.pose.height_m for view in views])
    gps_m = [max(shot.gps_error_m, _LEAST_GPS_ERROR_M) for shot in shots]
    yaw, tilt = np.array([(shot.yaw_error_deg, shot.tilt_error_deg) for shot in shots]).T
    errors = np.column_stack([gps_m, gps_m, [_OWN_HEIGHT_ERROR] * len(shots), yaw, tilt, tilt])
    groups = pd.Series(list(zip(blocks, (view.lens for view in views), strict=True))).factorize()[0]
    height_errors = np.hypot([shot.height_error_m for shot in shots] / heights, _FOCAL_LENGTH_ERROR)
    angles = np.array([view.pose.angles_deg for view in views])
    return Priors(heights, angles, errors, groups, height_errors)


def _apply(
    shots: list[Shot],
    views: list[View],
    solution: Solution,
    blocks: Array,
    misfits_m: dict[tuple[int, int], float],
) -> None:
    by_photo = defaultdict(list)
    for photos, misfit in misfits_m.items():
        for photo in photos:
            by_photo[photo].append(misfit)
    sizes = np.bincount(blocks)
    numbers = np.cumsum(sizes > 1)
    for photo, misfits in by_photo.items():
        shot, view, change = shots[photo], views[photo], solution.changes[photo]
        if not shot.view or shot.error_m is None:
            continue
        lon, lat = travel(view.pose.lon, view.pose.lat, change[adjustment.EAST_NORTH])
        yaw, roll, pitch = view.pose.angles_deg + change[adjustment.ANGLES]
        height = view.pose.height_m * np.exp(change[adjustment.LOG_HEIGHT])
        if view.terrain and np.isnan(view.terrain.elevation_m(np.array([lon, lat]))):
            continue
        pose = Pose(lon, lat, height, (yaw + 180) % 360 - 180, pitch, roll)
        lens = replace(view.lens, k1=view.lens.k1 + solution.distortion[photo])
        shot.view = replace(view, pose=pose, lens=lens)
        shot.block = int(numbers[blocks[photo]])
        # Tie points lie on the best-fitting plane, so their residuals alone understate the error.
        shot.block_error_m = float(np.hypot(np.mean(misfits), _RELIEF_ERROR * height))
        # Matching cannot see an error that all photos share: GPS drift, or a tilted mount.
        shared = np.hypot(_SHARED_GPS_ERROR * shot.gps_error_m, _MOUNT_TILT_ERROR * height)
        averaged = shot.error_m / np.sqrt(sizes[blocks[photo]])
        shot.error_m = float(np.linalg.norm([shared, averaged, shot.block_error_m]))
