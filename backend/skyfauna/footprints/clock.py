"""The difference between a camera's clock and a log's, found from where the photos were taken."""

import numpy as np

from skyfauna.footprints.flightlog import ZONE_STEP_S
from skyfauna.geometry import Array, middle, offsets_m

# These are guesses.
LONGEST_GAP_S = 30  # between two rows of a log, over which positions are interpolated
SAME_PLACE_M = 100.0  # between two receivers on one aircraft: a camera's fix may be seconds old
_WELL_MATCHED_M = 30.0  # several times the error of plain GPS
_NO_BETTER_M = 5.0  # an offset must gain more than GPS noise could, to replace the stated one
_PROBE_PHOTOS = 6  # from which candidate offsets are drawn
_NEAREST_STEPS = 30  # of the track, each of which gives a candidate offset for a probe photo
_SCORED_PHOTOS = 200  # on which each candidate offset is scored


def covered(logged_s: Array, wanted_s: Array) -> Array:
    """Which times lie on the track, and not in a gap of it."""
    ends = np.concatenate([[-np.inf], logged_s, [np.inf]])
    after, before = np.searchsorted(ends, wanted_s), np.searchsorted(ends, wanted_s, "right") - 1
    return np.asarray(ends[after] - ends[before] <= LONGEST_GAP_S)


def correction_s(
    logged_s: Array, track: Array, taken_s: Array, places: Array, stated: bool
) -> float:
    """Seconds to add to `taken_s` to put the photos' own places on the track, or 0 if none do.

    An offset that the user `stated` holds unless it is plainly wrong.
    """
    centre, step = middle(places), len(places) // _SCORED_PHOTOS + 1
    path, spots = (offsets_m(centre, lonlat) @ (1, 1j) for lonlat in (track, places[::step]))
    taken_s = taken_s[::step]

    def misses_m(shift_s: float) -> Array:
        """Each photo's distance from the track at its shifted time, if the log covers that."""
        apart = np.abs(np.interp(taken_s + shift_s, logged_s, path) - spots)
        return np.asarray(apart[covered(logged_s, taken_s + shift_s)])

    def cost_m(shift_s: float) -> float:
        misses = misses_m(shift_s).clip(max=SAME_PLACE_M)
        return float(SAME_PLACE_M - (SAME_PLACE_M - misses).sum() / len(spots))

    if len(path) < 2 or (
        len(now := misses_m(0)) and np.median(now) < (SAME_PLACE_M if stated else _NO_BETTER_M)
    ):
        return 0.0
    probes = np.unique(np.linspace(0, len(spots) - 1, _PROBE_PHOTOS).astype(int))
    shifts = np.concatenate(
        [_passing_s(logged_s, path, complex(spots[n])) - taken_s[n] for n in probes]
    )
    best = min(shifts, key=cost_m)
    # A time zone alone is the likeliest cause.
    if cost_m(zone := round(best / ZONE_STEP_S) * ZONE_STEP_S) < cost_m(best) + 1:
        best = zone
    matched = (misses_m(best) < _WELL_MATCHED_M).sum()
    convincing = matched >= max(min(3, len(spots)), len(misses_m(best)) / 2)
    return float(best) if convincing and cost_m(best) < cost_m(0) - _NO_BETTER_M else 0.0


def _passing_s(logged_s: Array, path: Array, spot: complex) -> Array:
    """The times at which the track passes closest to a spot."""
    steps = np.diff(path)
    shares = (((spot - path[:-1]) * steps.conj()).real / (np.abs(steps) ** 2 + 1e-9)).clip(0, 1)
    nearest = np.abs(path[:-1] + shares * steps - spot).argsort()[:_NEAREST_STEPS]
    return np.asarray((logged_s[:-1] + shares * np.diff(logged_s))[nearest])
