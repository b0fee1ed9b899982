"""Where each track was, and how it and its herd were moving, as far as a few seconds show.

Constants that name no source were tuned on the first half of benchmarks/linking.py's goat tracks.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.link.flight import Flight
from skyfauna.link.frames import in_one_frame
from skyfauna.link.groups import means, pair_keys, sums
from skyfauna.link.motion import squared
from skyfauna.link.tracks import Tracker

_TABLE_WEIGHT = 5  # what the species table's speed is worth, in animals
_STEADY = 3  # multiple of the usual speed at which an animal keeps its whole velocity
_LEAST_STEADY = 0.2  # share of its velocity that a slow animal keeps
_SURVEY_DRIFT = 0.8  # prior scale of the velocity common to all herds, times the usual speed
_HERD_DRIFT = 0.7  # and of one herd's velocity about that
_LEAST_ERROR_M = 0.5  # how far even aligned photos mislead about that velocity; a guess


class Velocities:
    def __init__(self, flight: Flight, tracker: Tracker, track: Array, herd: Array) -> None:
        xy_m, sizes = in_one_frame(flight, tracker.view, track, tracker.step_m), np.bincount(track)
        self.xy_m, self.seconds = means(track, xy_m), means(track, flight.seconds[flight.photo])
        later_s, off_m = flight.seconds[flight.photo] - self.seconds[track], xy_m - self.xy_m[track]
        spread_s2 = np.bincount(track, later_s**2)
        timed, long = spread_s2 > 0.1, sizes > 2
        velocity = sums(track, later_s * off_m) / np.where(timed, spread_s2, np.inf)
        misfit = np.bincount(track, squared(off_m - velocity[track] * later_s))
        each = misfit[long] / (2 * (sizes - 1 - timed)[long])
        box_m = np.sqrt(np.median(each) / 0.75) if long.sum() > 3 else tracker.step_m
        self.box_m = float(np.clip(box_m, 0.02, max(tracker.step_m, 0.02)))

        noise = 2 * self.box_m**2 / spread_s2.clip(0.1)
        table = pd.Series(means(track, flight.speed_m_s)).groupby(herd).transform("max").to_numpy()
        # One animal alone shows nothing: its movement passes for the photos' errors.
        told = timed * (1 - 1 / np.bincount(herd))[herd] / (1 + noise / (0.005 + table**2)) ** 2
        excess = np.bincount(herd, told * (squared(velocity) - noise)).clip(0)
        usual = (excess[herd] + _TABLE_WEIGHT * table**2 + 1e-8) / (
            np.bincount(herd, told)[herd] + _TABLE_WEIGHT
        )
        self.speed_m_s = np.sqrt(usual)
        """Its herd's: the species', corrected by how restless the animals were."""
        known = timed * usual / (usual + noise)
        velocity *= known
        steady = np.clip(np.abs(velocity) / (_STEADY * table + 1e-9), _LEAST_STEADY, 1)
        self.velocity_m_s = steady * velocity
        """Against its herd's, and reduced to the part that is likely to last."""

        # A common velocity shows only against the photos' own positions, with one error per photo.
        view = np.unique(pair_keys(herd[track], flight.photo), return_inverse=True)[1]
        error_m = np.hypot(flight.error_m[flight.photo], _LEAST_ERROR_M)
        weight = later_s / (np.bincount(view)[view] * error_m**2)
        self._pull = sums(track, weight * (flight.xy_m - means(track, flight.xy_m)[track]))
        self._sureness = np.bincount(track, weight * later_s)
        self._usual_m_s = np.median(table) + 1e-3

    def together(self, groups: Sequence[Array]) -> Array:
        """The common velocity of each of these groups of tracks, drawn towards the survey's."""
        overall = self._pull.sum() / (
            self._sureness.sum() + (_SURVEY_DRIFT * self._usual_m_s) ** -2
        )
        pull, sureness = (
            np.array([one[rows].sum() for rows in groups]) for one in (self._pull, self._sureness)
        )
        prior = (_HERD_DRIFT * self._usual_m_s) ** -2
        return (pull + prior * overall) / (sureness + prior)
