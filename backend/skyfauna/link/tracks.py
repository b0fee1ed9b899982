"""An animal's sightings within one pass, summed up: where it was, and how it was moving."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.link.flight import Flight
from skyfauna.link.motion import OWN_SHARE, sums

_LEAST_PACE, _PACE_POWER = 0.1, 0.5
_TABLE_WEIGHT = 1.0  # in animals


@dataclass(frozen=True)
class Tracks:
    first: Array
    last: Array
    """Sightings."""
    seconds: Array
    xy_m: Array
    velocity_m_s: Array
    """Beside its group's, and shrunk by how little a few seconds can show."""
    speed_m_s: Array
    """Its group's typical speed: the species', corrected by how restless the group was."""
    pace: Array
    """Its own speed against the group's."""
    box_error_m: float


def tracks_of(flight: Flight, track: Array, look: Array, xy_m: Array, step_m: float) -> Tracks:
    """`xy_m` are the sightings without their photos' own errors."""
    rows, sizes = pd.Series(np.arange(len(track))).groupby(track), np.bincount(track)
    first, last, count = rows.min().to_numpy(), rows.max().to_numpy(), len(sizes)
    seconds = np.bincount(track, flight.seconds[flight.photo]) / sizes
    middle_m = sums(track, xy_m, count) / sizes
    later_s, off_m = flight.seconds[flight.photo] - seconds[track], xy_m - middle_m[track]
    spread_s2 = np.bincount(track, later_s**2)
    timed = spread_s2 > 0.1
    velocity = sums(track, later_s * off_m, count) / np.where(timed, spread_s2, np.inf)

    misfit = np.bincount(track, np.abs(off_m - velocity[track] * later_s) ** 2)
    long = sizes > 2
    each = misfit[long] / (2 * (sizes - 1 - timed)[long])
    box_error_m = np.sqrt(np.median(each) / 0.75) if long.sum() > 3 else step_m / 2
    box_error_m = float(np.clip(box_error_m, 0.02, step_m))

    look, noise = look[first], box_error_m**2 / spread_s2.clip(0.1)
    table = pd.Series(flight.speed_m_s[first]).groupby(look).transform("max").to_numpy()
    # One animal alone shows nothing: its movement passes for the photos' errors.
    told = (
        timed * (1 - 1 / np.bincount(look))[look] / (1 + noise / (0.01 + (OWN_SHARE * table) ** 2))
    )
    excess = np.bincount(look, told * (np.abs(velocity) ** 2 / 2 - noise)).clip(0)[look]
    own = (excess + _TABLE_WEIGHT * (OWN_SHARE * table) ** 2 / 2) / (
        np.bincount(look, told)[look] + _TABLE_WEIGHT
    )
    speed_m_s = np.minimum(np.sqrt(2 * own) / OWN_SHARE, 4 * table)
    known = (own + 1e-9) / (own + noise)
    velocity *= known
    pace = (np.abs(velocity) ** 2 / 2 + (1 - known + _LEAST_PACE) * own + 1e-9) / (
        (1 + _LEAST_PACE) * own + 1e-9
    )
    return Tracks(
        first, last, seconds, middle_m, velocity, speed_m_s, pace**_PACE_POWER, box_error_m
    )
