"""The second step: tracks become animals between passes, where the herds have had time to move.

Constants that name no source were tuned on the first half of benchmarks/linking.py's goat tracks.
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
from skyfauna.link.motion import MOVING, STILL, moved_m
from skyfauna.link.successors import Candidates, Successors
from skyfauna.link.tracks import Tracker
from skyfauna.link.velocities import Velocities
from skyfauna.link.view_pairs import Levels, Likeness, Movement, Scene, ViewPair

# fmt: off
_LEVELS = np.array([
    # The fields of `Levels`. The box errors are multiples of the survey's own.
    # prior, freedom, box errors, own, drift, travel
    [0.04, STILL,  1.1, 0,    0,    0],    # lying still
    [0.02, STILL,  2.5, 0,    0,    0],    # the same, in photos that fit together badly
    [0.23, MOVING, 1.1, 0.22, 0.08, 0.2],  # resting
    [0.30, MOVING, 1.1, 0.45, 0.16, 1.3],  # grazing
    [0.29, 3,      1.1, 0.85, 0.25, 1.8],  # milling about
    [0.12, 3,      1.1, 0.7,  0.4,  2],    # travelling together
])
# fmt: on
_CROWD = 100  # animals, from which a packed herd is compared only where the passes overlap
_GAP_M = 18  # between two herds
_IDLE = 5  # odds of being false, above which a lone box is not compared with other passes
_NEIGHBOURS = np.array([4, 8, 16, 32])  # ranks of the neighbours whose distances give the density
_STRAYS = 0.6  # density of animals far from any herd, as a share of the survey's mean
_COHESION = 10  # times rarer that strangers are in a herd that is seen again, with no misses
_COMPACTNESS = 2.6  # times likelier per animal that a herd stays together than its steps imply
_OPEN_HERD = 60  # animals, at which those two effects are halved
_RARITY = 0.5  # odds against a second herd, per animal and per multiple of the survey's density
_FARTHEST = 5  # usual movements, beyond which two herds are not compared
_WATCH_S = 300  # the longest time for which that reach grows
_PASSES_BACK = 4  # earlier passes that a herd is compared with
_KEEPS_VELOCITY_S = 16  # how long an animal keeps its own velocity
_WANDERS = 0.35  # an animal's whole step, in usual movements, before its herd's shift is known
_DETOUR = 0.1  # how far it strays from a straight path, as a share of the path's length; a guess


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
        self.herd = clusters(means(track, flight.xy_m), apart, _GAP_M)
        self._tracks = tracks = Velocities(flight, tracker, track, self.herd)
        grounds, flown_m2 = self._grounds(tracker.rates.missed)
        self._absences, around = self._absent(grounds), self._around(grounds)
        lengths = pd.Series(tracker.kinds.log_length).groupby(track).mean().to_numpy()
        self._kinds = replace(tracker.kinds, label=flight.label[self.first], log_length=lengths)
        size, mean = np.bincount(self.herd, real)[self.herd], real.sum() / flown_m2
        closed = 1 / (1 + (size / _OPEN_HERD) ** 2)
        # An animal that one pass missed belongs to its herd, so misses make strangers commoner.
        cohesion = max(1 / (1 / _COHESION + 2 * tracker.rates.missed**2), _COMPACTNESS)
        packed = tracker.spacing.radius_m > tracker.step_m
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
            spacing=tracker.spacing,
            candidates=6 if packed else 16,
        )
        self._view_pairs = (
            [self._overlap(one) for one in self._paired()] if packed else self._paired()
        )
        self._view_pairs = [one for one in self._view_pairs if len(one.old) and len(one.new)]
        self._movement = self._expected(real * around / mean)
        levels = Levels(*_LEVELS.T)
        levels = replace(levels, box_m=levels.box_m * tracks.box_m)
        self._levels = sampled(self._scene, self._view_pairs, self._movement, levels)[0]

    def candidates(
        self, likeness: Likeness, done: Callable[[float], None]
    ) -> tuple[Candidates, Pairs]:
        scene = replace(self._scene, likeness=lambda a, b: self._kinds(a, b) + likeness(a, b))
        met, passes = (
            weighed(scene, self._view_pairs, self._movement, self._levels, done),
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
        """The ground that each pass covers, and the sum of their areas."""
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

    def _paired(self) -> list[ViewPair]:
        """Each herd is paired with the nearest in reach of each other pass, in connected sets."""
        tracks, herds = self._tracks, members(self.herd)
        table = pd.DataFrame({"x": tracks.xy_m.real, "y": tracks.xy_m.imag}).groupby(self.herd)
        boxes = shapely.box(*table.min().to_numpy().T - 0.1, *table.max().to_numpy().T + 0.1)
        first = np.array([rows[0] for rows in herds])
        boxes[self._idle[first]] = None
        passes, error_m = self._passes[first], self._error_m[first]
        speed_m_s = np.maximum(tracks.speed_m_s, self._flight.speed_m_s[self.first])[first]
        farthest_m = _FARTHEST * (moved_m(_WATCH_S, speed_m_s) + 2 * error_m)
        new, old = shapely.STRtree(boxes).query(boxes, "dwithin", farthest_m)
        new, old = (end[passes[old] < passes[new]] for end in (new, old))
        seconds = means(self.herd, tracks.seconds)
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
        view_pair = chains(node[0, nearest], node[1, nearest], len(keys))[node[0, nearest]]
        view_pairs: list[ViewPair] = []
        for rows in filter(len, (nearest[rows] for rows in members(view_pair))):
            then, now = (np.hstack([herds[n] for n in sorted({*end[rows]})]) for end in (old, new))
            view_pairs += ViewPair(then, now).parts(tracks.xy_m, REACH * spread_m[rows[0]])
        return view_pairs

    def _overlap(self, view_pair: ViewPair) -> ViewPair:
        """A packed crowd fits itself at many shifts, so only what both passes cover is compared."""
        if len(view_pair.new) < _CROWD:
            return view_pair
        ends, grounds = (view_pair.old, view_pair.new), self._scene.grounds
        old, new = (
            ours[
                grounds.exposure(
                    self._tracks.xy_m[ours], self._passes[0 * ours + theirs[0]]
                ).depth_m
                > -2 * self._error_m[ours] - 0.5
            ]
            for ours, theirs in (ends, ends[::-1])
        )
        return replace(view_pair, old=old, new=new)

    def _expected(self, crowding: Array) -> Movement:
        """`crowding` is the density around each track, against the survey's."""
        tracks, view_pairs = self._tracks, self._view_pairs
        table = np.column_stack([tracks.seconds, tracks.speed_m_s**2, self._error_m**2, crowding])
        then, now = (
            np.array([[*table[rows].mean(0), len(rows)] for rows in side]).reshape(-1, 5).T
            for side in ([one.old for one in view_pairs], [one.new for one in view_pairs])
        )
        seconds = np.abs(now[0] - then[0])
        return Movement(
            moved_m=moved_m(seconds, np.sqrt((then[1] + now[1]) / 2)),
            error_m=0.7 * np.sqrt(then[2] + now[2]) + 0.01,  # a pass averages its photos' errors
            travel_m=seconds * tracks.together([np.append(one.old, one.new) for one in view_pairs]),
            onward_s=_KEEPS_VELOCITY_S * np.tanh(seconds / (2 * _KEEPS_VELOCITY_S)),
            rarity=1 + _RARITY * np.minimum(then[3] * then[4], now[3] * now[4]),
        )
