"""Candidate links between passes, where the animals have had time to move."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from skyfauna.geometry import Array
from skyfauna.link.absence import Absences, Grounds
from skyfauna.link.along import Along
from skyfauna.link.crowds import fitted
from skyfauna.link.flight import Flight, Kinds, density_around
from skyfauna.link.meetings import MOST_ANIMALS, meetings_of, members
from skyfauna.link.motion import COMMON_SHARE, OWN_SHARE, moved_m
from skyfauna.link.registration import REACH, Registered, register
from skyfauna.link.scene import Likeness, Movement, Scene
from skyfauna.link.tracks import tracks_of

# A group may be lying still, resting, grazing, walking or running.
_ACTIVITY = np.array([0, 0.25, 0.45, 0.8, 1.4])
_ACTIVITY_PRIOR = np.array([0.06, 0.14, 0.35, 0.3, 0.15])
# The rest were tuned on simulated flights over goats.
_DRIFT, _LEAST_DRIFT, _DRIFT_POWER = 0.55, 0.25, 0.7
_RESTING, _KEEPS_HEADING_S, _LONGEST_WATCH_S = 0.1, 10, 900
_STRANGERS, _OPEN_HERD, _HERD_RARITY = (0.37, 0.8), 45, 50.0
_EARLIER_LOOKS, _FARTHEST = 4, 1.5


class Across:
    """A track is an animal's sightings within one pass."""

    def __init__(
        self, flight: Flight, along: Along, track: Array, missed: float, spare: Array
    ) -> None:
        tracks = tracks_of(flight, track, along.look, along.in_one_frame(track), along.step_m)
        self._flight, self._step_m = flight, max(1.2 * tracks.box_error_m, 0.4 * along.step_m)
        self.first, self.last = tracks.first, tracks.last
        self._seconds, self._xy_m, self._speed_m_s = tracks.seconds, tracks.xy_m, tracks.speed_m_s
        self.passes, look = flight.passes[flight.photo[self.first]], along.look[self.first]
        self._error_m = flight.error_m[flight.photo[self.first]]
        lengths = pd.Series(along.kinds.log_length).groupby(track).mean().to_numpy()
        self.kinds = Kinds(flight.label[self.first], lengths, along.kinds.spread)
        grounds = self._grounds(missed)
        self.absences, usual_s = self._absences(grounds)

        moved = float(moved_m(usual_s, self._speed_m_s.max()))
        # A small herd holds fewer strangers than its density suggests.
        strangers = np.clip(np.bincount(look)[look] / _OPEN_HERD, *_STRANGERS)
        density = density_around(self._xy_m, look, OWN_SHARE * moved) * strangers
        onward_m = tracks.velocity_m_s * min(usual_s / 3, _KEEPS_HEADING_S)
        self._scene = Scene(
            xy_m=self._xy_m,
            onward_m=onward_m,
            pace=tracks.pace,
            resting=_RESTING / (_RESTING + tracks.pace**4),
            error_m=np.hypot(0.8 * self._error_m, 0.3),
            ground=self.passes,
            grounds=grounds,
            density=density,
            spare=spare,
            likeness=self.kinds,
            candidates=16,
            edge_m=0.3 + 0.8 * np.median(self._error_m),
            rarity=_HERD_RARITY,
        )
        pairs = self._near_looks(look, REACH * np.hypot(moved, np.sqrt(2) * self._error_m.max()))
        self._meetings = list(meetings_of(self._xy_m, pairs, self._reach_m))
        self._movement = fitted(self._scene, self._meetings, self._expected())

    def registered(self, likeness: Likeness, done: Callable[[float], None]) -> Registered:
        """Its rows are tracks."""
        scene = replace(self._scene, likeness=lambda a, b: self.kinds(a, b) + likeness(a, b))
        return register(scene, self._meetings, self._movement, done)

    def _grounds(self, missed: float) -> Grounds:
        flight, passes = self._flight, members(self._flight.passes)
        shapes = np.array([shapely.union_all(flight.covered[photos]) for photos in passes])
        deep = np.bincount(flight.passes, np.nan_to_num(shapely.area(flight.covered)))
        deep = deep / shapely.area(shapes).clip(1e-9)
        # The ends of a line, and its ragged edges, are in fewer photos than the rest.
        return Grounds(shapely.simplify(shapes, 0.5), missed ** (1 + 0.8 * (deep - 1)))

    def _absences(self, grounds: Grounds) -> tuple[Absences, float]:
        """And how long it usually is until another pass covers an animal."""
        flight = self._flight
        reach_m = (1 + 1j) * (2 * self._error_m + moved_m(60, self._speed_m_s))
        low, high = self._xy_m - reach_m, self._xy_m + reach_m
        track, photo = shapely.STRtree(flight.covered).query(
            shapely.box(low.real, low.imag, high.real, high.imag)
        )
        near = pd.Series(flight.seconds[photo]).groupby([track, flight.passes[photo]]).mean()
        track, other = (near.index.get_level_values(n).to_numpy(int) for n in (0, 1))
        seconds = np.abs(near.to_numpy() - self._seconds[track])
        track, other, seconds = (
            one[other != self.passes[track]] for one in (track, other, seconds)
        )
        moved = moved_m(seconds, self._speed_m_s[track])
        spread_m = np.hypot(0.6 * moved, np.sqrt(2) * self._error_m[track] + self._step_m)
        unseen = grounds.exposure(self._xy_m[track], other).unseen(spread_m)
        soonest = pd.Series(seconds).groupby(track).min()
        usual_s = (
            min(soonest.quantile(0.75), _LONGEST_WATCH_S) if len(soonest) else np.ptp(self._seconds)
        )
        return Absences(track, other, unseen), float(usual_s)

    def _near_looks(self, look: Array, reach_m: float) -> list[tuple[Array, Array]]:
        """For each look, the few earlier ones that could be the same group."""
        looks = members(look)
        table = pd.DataFrame({"x": self._xy_m.real, "y": self._xy_m.imag}).groupby(look)
        boxes = shapely.box(*table.min().to_numpy().T - 0.1, *table.max().to_numpy().T + 0.1)
        first = np.array([rows[0] for rows in looks])
        seconds = np.bincount(look, self._seconds) / np.bincount(look)
        new, old = shapely.STRtree(boxes).query(boxes, "dwithin", reach_m)
        new, old = (end[self.passes[first[old]] < self.passes[first[new]]] for end in (new, old))
        spread_m = self._spread_m(first[old], first[new], seconds[new] - seconds[old], 1.0)
        far = shapely.distance(boxes[old], boxes[new]) / spread_m
        # A herd's shape says too little to follow it far: it would be taken for its neighbour.
        pairs = pd.DataFrame({"old": old, "new": new, "far": far.round()})[far < _FARTHEST]
        pairs = pairs.assign(back=-self.passes[first[pairs["old"]]]).sort_values(["far", "back"])
        # A crowd's earliest looks overlap it by a fringe, which tells little and costs much.
        most = np.where(np.bincount(look)[pairs["new"]] > MOST_ANIMALS, 2, _EARLIER_LOOKS)
        pairs = pairs[pairs.groupby("new").cumcount() < most].sort_values("new", kind="stable")
        return [(looks[a], looks[b]) for a, b in zip(pairs["old"], pairs["new"], strict=True)]

    def _spread_m(self, old: Array, new: Array, seconds: Array, share: Array | float) -> Array:
        moved = moved_m(seconds, np.maximum(self._speed_m_s[old], self._speed_m_s[new]))
        return np.hypot(np.hypot(self._error_m[old], self._error_m[new]), share * moved) + 0.01

    def _reach_m(self, old: Array, new: Array) -> float:
        seconds = self._seconds[new].mean() - self._seconds[old].mean()
        return REACH * float(self._spread_m(old[0], new[0], seconds, COMMON_SHARE / 2))

    def _expected(self) -> Movement:
        ends = np.array([(one.old[0], one.new[0]) for one in self._meetings], int).reshape(-1, 2)
        times = [self._seconds[m.new].mean() - self._seconds[m.old].mean() for m in self._meetings]
        old, new, seconds = ends[:, :1], ends[:, 1:], np.array(times)[:, None]
        moved = moved_m(seconds, np.maximum(self._speed_m_s[old], self._speed_m_s[new]))
        # Lying animals keep their places as well as they do between photos, or better.
        own_m = np.hypot(self._step_m, OWN_SHARE * moved * _ACTIVITY)
        drift = _DRIFT * np.maximum(_ACTIVITY, _LEAST_DRIFT) ** _DRIFT_POWER
        return Movement.of(
            own_m, self._spread_m(old, new, seconds, drift), _ACTIVITY_PRIOR, _ACTIVITY > 0
        )
