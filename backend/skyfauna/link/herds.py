"""The second step: tracks become animals between passes, where the herds have had time to move.

Its constants were tuned on simulated flights over the first half of the goats' hour.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.exposure import Absences, Grounds
from skyfauna.link.flight import Flight
from skyfauna.link.groups import as_points, clusters, means, members, pair_keys, runs
from skyfauna.link.hypotheses import REACH, Pairs, sampled, weighed
from skyfauna.link.motion import moved_m
from skyfauna.link.successors import Candidates, Successors
from skyfauna.link.tracks import Tracker
from skyfauna.link.velocities import Velocities
from skyfauna.link.view_pairs import Levels, Likeness, Meeting, Movement, Scene

# fmt: off
_LEVELS = np.array([
    [0.04, 1.1, 0,    0,    0, 12],    # lying still
    [0.02, 2.5, 0,    0,    0, 12],    # the same, in photos that fit together badly
    [0.23, 1.1, 0.22, 0.08, 0.2, 2],    # resting
    [0.30, 1.1, 0.45, 0.12,  1.4, 2.5],    # grazing
    [0.29, 1.1, 0.85, 0.15,  2, 3],  # milling about
    [0.12, 1.1, 0.7,  0.3,  2.4, 4],  # travelling together
])
# fmt: on
_CROWD = 100  # animals
_GAP_M = 18  # between herds
_IDLE = 5  # a lone box with higher odds of being false meets nothing
_NEIGHBOURS = np.array([4, 8, 16, 32])  # the ranks whose distances give the density
_STRAYS = 0.6  # the density far from any herd, against the survey's mean
_COHESION, _OPEN_HERD = 10, 60  # it fades in herds of more animals than that
_COMPACTNESS = 2.6
_RARITY = 0.5  # of a second herd, for each animal and each time that it is denser than the survey
_FARTHEST, _WATCH_S, _PASSES_BACK = 5, 300, 4  # usual movements, in at most so long; and passes
_KEEPS_VELOCITY_S = 16
_DETOUR = 0.1
_WANDERS = 0.35  # an animal's whole step, in usual movements, before its meeting is solved


class Herds:
    """Its rows are tracks. A herd is the tracks near one another in one pass."""

    def __init__(self, flight: Flight, tracker: Tracker, within: Successors) -> None:
        self._flight, track, given = flight, within.chain, within.candidates
        rows, sizes = pd.Series(np.arange(len(track))).groupby(track), np.bincount(track)
        self.first, self.last = rows.min().to_numpy(), rows.max().to_numpy()
        photo = flight.photo[self.first]
        self._passes, self._error_m = flight.passes[photo], flight.error_m[photo]
        false = (sizes == 1) * (given.false / given.unseen)[self.first]
        self._idle, real = false > _IDLE, 1 / (1 + false)
        apart = np.where(self._idle, -1 - np.arange(len(sizes)), self._passes)
        self._herd = self.herd = clusters(means(track, flight.xy_m), apart, _GAP_M)
        self._tracks = tracks = Velocities(flight, tracker, track, self._herd)
        grounds, flown_m2 = self._grounds(tracker.rates.missed)
        self._absences, around = self._absent(grounds), self._around(grounds)
        lengths = pd.Series(tracker.kinds.log_length).groupby(track).mean().to_numpy()
        self._kinds = replace(tracker.kinds, label=flight.label[self.first], log_length=lengths)
        size, mean = np.bincount(self._herd, real)[self._herd], real.sum() / flown_m2
        closed = 1 / (1 + (size / _OPEN_HERD) ** 2)
        cohesion = max(1 / (1 / _COHESION + 2 * tracker.rates.missed**2), _COMPACTNESS)
        packed = tracker.room.radius_m > tracker.step_m
        self._scene = Scene(
            xy_m=tracks.xy_m,
            velocity_m_s=tracks.velocity_m_s,
            ground=self._passes,
            grounds=grounds,
            density=around + _STRAYS * mean,
            cohesion=1 + (cohesion - 1) * closed,
            compactness=1 + (_COMPACTNESS - 1) * closed * (1 - 1 / size.clip(1)),
            false=false,
            likeness=self._kinds,
            room=tracker.room,
            candidates=6 if packed else 16,
        )
        self._meetings = [self._overlap(one) for one in self._met()] if packed else self._met()
        self._meetings = [one for one in self._meetings if len(one.old) and len(one.new)]
        self._movement = self._expected(real * around / mean)
        prior, boxes, own, drift, travel, freedom = _LEVELS.T
        levels = Levels(prior, freedom, boxes * tracks.box_m, own, drift, travel)
        self._levels = sampled(self._scene, self._meetings, self._movement, levels)[0]

    def candidates(
        self, likeness: Likeness, done: Callable[[float], None]
    ) -> tuple[Candidates, Pairs]:
        scene = replace(self._scene, likeness=lambda a, b: self._kinds(a, b) + likeness(a, b))
        met, passes = (
            weighed(scene, self._meetings, self._movement, self._levels, done),
            self._passes,
        )
        weight = self._absences.weights(met.old, met.new, met.odds, passes, scene.false)
        found = Candidates.of(met.old, met.new, weight, passes, self._absences, scene.false)
        on_the_way = self._unseen_on_the_way(met.old, met.new)
        return replace(found, weight=np.minimum(found.weight, weight * on_the_way)), met

    def blind(self, old: Array, new: Array) -> Array:
        """The chance that neither track's place was covered by the other's pass."""
        exposure, xy_m = self._scene.grounds.exposure, self._tracks.xy_m
        outside = [
            1 - exposure(xy_m[ours], self._passes[theirs]).inside(self._error_m[ours] + 0.01)
            for ours, theirs in ((old, new), (new, old))
        ]
        return outside[0] * outside[1]

    def _unseen_on_the_way(self, old: Array, new: Array) -> Array:
        """The chance that the passes between two tracks missed an animal that walked straight."""
        xy_m, first, gap = (
            self._tracks.xy_m,
            self._passes[old],
            self._passes[new] - self._passes[old],
        )
        pair, between = runs(first + 1, gap - 1)
        step_m, share = (xy_m[new] - xy_m[old])[pair], (between - first[pair]) / gap[pair]
        exposure = self._scene.grounds.exposure(xy_m[old][pair] + share * step_m, between)
        spread_m = np.hypot(_DETOUR * np.abs(step_m), self._error_m[old][pair]) + 0.01
        return np.exp(np.bincount(pair, np.log(exposure.unseen(spread_m)), len(old)))

    def _grounds(self, missed: float) -> tuple[Grounds, float]:
        """And the sum of the passes' areas."""
        flight, passes = self._flight, members(self._flight.passes)
        shapes = np.array([shapely.union_all(flight.covered[photos]) for photos in passes])
        area_m2 = np.nan_to_num(shapely.area(shapes))
        deep = np.bincount(flight.passes, np.nan_to_num(shapely.area(flight.covered)))
        # The ends of a line, and its ragged edges, are in fewer photos than the rest.
        photos = 1 + 0.8 * (deep / area_m2.clip(1e-9) - 1)
        grounds = Grounds(shapely.simplify(shapes, 0.5), missed**photos)
        return grounds, area_m2.sum() or flight.photographed_m2()

    def _around(self, grounds: Grounds) -> Array:
        """Other animals of its pass per m², allowing for the ground beyond the pass's edge."""
        points = as_points(self._tracks.xy_m, self._passes)
        metres = KDTree(points[~self._idle]).query(points, _NEIGHBOURS + 1)[0].clip(0.3, 1e5)
        own = grounds.exposure(self._tracks.xy_m, self._passes)
        inside = np.column_stack([own.inside(radius_m / 3) for radius_m in metres.T]).clip(0.25)
        return ((_NEIGHBOURS - 1) / (np.pi * metres**2 * inside)).mean(1)

    def _absent(self, grounds: Grounds) -> Absences:
        flight, tracks = self._flight, self._tracks
        reach_m = (1 + 1j) * (2 * self._error_m + moved_m(90, tracks.speed_m_s))
        low, high = tracks.xy_m - reach_m, tracks.xy_m + reach_m
        track, photo = shapely.STRtree(flight.covered).query(
            shapely.box(low.real, low.imag, high.real, high.imag)
        )
        near = pd.Series(flight.seconds[photo]).groupby([track, flight.passes[photo]]).mean()
        track, other = (near.index.get_level_values(n).to_numpy(int) for n in (0, 1))
        moved = _WANDERS * moved_m(near.to_numpy() - tracks.seconds[track], tracks.speed_m_s[track])
        track, other, moved = (one[other != self._passes[track]] for one in (track, other, moved))
        spread_m = np.hypot(moved, np.sqrt(2) * np.hypot(self._error_m[track], tracks.box_m))
        return Absences(track, other, grounds.exposure(tracks.xy_m[track], other).unseen(spread_m))

    def _met(self) -> list[Meeting]:
        """Each herd meets the nearest in reach of each other pass, and those that meet that."""
        tracks, herds = self._tracks, members(self._herd)
        table = pd.DataFrame({"x": tracks.xy_m.real, "y": tracks.xy_m.imag}).groupby(self._herd)
        boxes = shapely.box(*table.min().to_numpy().T - 0.1, *table.max().to_numpy().T + 0.1)
        first = np.array([rows[0] for rows in herds])
        boxes[self._idle[first]] = None
        passes, error_m = self._passes[first], self._error_m[first]
        speed_m_s = np.maximum(tracks.speed_m_s, self._flight.speed_m_s[self.first])[first]
        farthest_m = _FARTHEST * (moved_m(_WATCH_S, speed_m_s) + 2 * error_m)
        new, old = shapely.STRtree(boxes).query(boxes, "dwithin", farthest_m)
        new, old = (end[passes[old] < passes[new]] for end in (new, old))
        seconds = means(self._herd, tracks.seconds)
        moved = moved_m(seconds[new] - seconds[old], np.maximum(speed_m_s[old], speed_m_s[new]))
        spread_m = np.hypot(moved, np.hypot(error_m[old], error_m[new])) + 0.01
        far = shapely.distance(boxes[old], boxes[new]) / spread_m
        pairs = pd.DataFrame({"new": new, "then": passes[old], "far": far})[far < _FARTHEST]
        pairs = pairs.sort_values("far", kind="stable")
        # A crowd's earliest passes overlap it by a fringe, which tells little and costs much.
        order = pair_keys(pairs["far"].round().to_numpy(), passes.max() - pairs["then"].to_numpy())
        pairs["order"] = (
            pd.Series(order, pairs.index).groupby([pairs["new"], pairs["then"]]).transform("min")
        )
        kept = pairs.index[pairs.groupby("new")["order"].rank(method="dense") <= _PASSES_BACK]
        old, new, spread_m = old[kept], new[kept], spread_m[kept]
        sides = pair_keys(old, passes[new]), pair_keys(new, passes[old])
        keys, node = np.unique(sides, return_inverse=True)
        nearest = np.union1d(*(np.unique(side, return_index=True)[1] for side in sides))
        meeting = chains(node[0, nearest], node[1, nearest], len(keys))[node[0, nearest]]
        meetings: list[Meeting] = []
        for rows in filter(len, (nearest[rows] for rows in members(meeting))):
            then, now = (np.hstack([herds[n] for n in sorted({*end[rows]})]) for end in (old, new))
            meetings += Meeting(then, now).parts(tracks.xy_m, REACH * spread_m[rows[0]])
        return meetings

    def _overlap(self, meeting: Meeting) -> Meeting:
        """A packed crowd fits itself at many shifts, so only what both passes cover is compared."""
        if len(meeting.new) < _CROWD:
            return meeting
        ends, grounds = (meeting.old, meeting.new), self._scene.grounds
        old, new = (
            ours[
                grounds.exposure(
                    self._tracks.xy_m[ours], self._passes[0 * ours + theirs[0]]
                ).depth_m
                > -2 * self._error_m[ours] - 0.5
            ]
            for ours, theirs in (ends, ends[::-1])
        )
        return replace(meeting, old=old, new=new)

    def _expected(self, crowding: Array) -> Movement:
        """`crowding` is the density around each track, against the survey's."""
        tracks, meetings = self._tracks, self._meetings
        table = np.column_stack([tracks.seconds, tracks.speed_m_s**2, self._error_m**2, crowding])
        then, now = (
            np.array([[*table[rows].mean(0), len(rows)] for rows in side]).reshape(-1, 5).T
            for side in ([one.old for one in meetings], [one.new for one in meetings])
        )
        seconds = np.abs(now[0] - then[0])
        return Movement(
            moved_m=moved_m(seconds, np.sqrt((then[1] + now[1]) / 2)),
            error_m=0.7 * np.sqrt(then[2] + now[2]) + 0.01,  # a pass averages its photos' errors
            travel_m=seconds * tracks.together([np.append(one.old, one.new) for one in meetings]),
            onward_s=_KEEPS_VELOCITY_S * np.tanh(seconds / (2 * _KEEPS_VELOCITY_S)),
            rarity=1 + _RARITY * np.minimum(then[3] * then[4], now[3] * now[4]),
        )
