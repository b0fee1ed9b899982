"""Candidate links within each pass, where photos are seconds apart."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.absence import Absences, Grounds
from skyfauna.link.crowds import fitted
from skyfauna.link.flight import Flight, Kinds, density_around
from skyfauna.link.meetings import clusters, meetings_of, members
from skyfauna.link.motion import COMMON_SHARE, OWN_SHARE, as_points, moved_m, step_density, sums
from skyfauna.link.registration import REACH, register
from skyfauna.link.scene import Movement, Scene

USUALLY_MISSED = 0.15
_STEPS_M = 0.07 * 1.9 ** np.arange(7)
_BOX_ERROR_M, _YAW_ERROR, _LEAST_GAP_M = 0.15, 0.03, 25
_LOOSE, _LOOSE_CANDIDATES = 0.01, 10


@dataclass(frozen=True)
class Pairs:
    old: Array
    new: Array
    weight: Array
    """How much likelier the later sighting is there as the same animal than as a stranger."""


class Along:
    """A look is a group of animals in one pass, and a view is a look in one photo."""

    def __init__(self, flight: Flight, done: Callable[[float], None]) -> None:
        self._flight, photo = flight, flight.photo
        gaps_s = np.diff(flight.seconds)[np.diff(flight.passes) == 0]
        self._gap_s = float(np.median(gaps_s)) if len(gaps_s) else 0.0
        moved = float(moved_m(self._gap_s, flight.speed_m_s.max()))
        reach_m = REACH * np.hypot(np.sqrt(2) * np.median(flight.error_m[photo]), moved)
        self.look = clusters(flight.xy_m, flight.passes[photo], max(reach_m, _LEAST_GAP_M))
        self._view = np.unique(self.look * len(flight.seconds) + photo, return_inverse=True)[1]
        self._grounds = Grounds(flight.covered, np.full(len(flight.covered), USUALLY_MISSED))
        self._density = density_around(flight.xy_m, self._view, OWN_SHARE * moved)
        with np.errstate(divide="ignore"):
            lengths = np.where(flight.length_m > 0, np.log(flight.length_m), np.nan)
        self.kinds = Kinds(flight.label, lengths, flight.size_spread())
        self.pairs = self._pairs(np.hypot(_BOX_ERROR_M, OWN_SHARE * moved), done)
        self._expose(reach_m)

    def _spread_m(self, sighting: Array, photo: Array, share: float = COMMON_SHARE) -> Array:
        flight, own = self._flight, self._flight.photo[sighting]
        moved = moved_m(flight.seconds[photo] - flight.seconds[own], flight.speed_m_s[sighting])
        return np.hypot(np.hypot(flight.error_m[photo], flight.error_m[own]), share * moved) + 0.01

    def _pairs(self, usual_m: float, done: Callable[[float], None]) -> Pairs:
        flight, views = self._flight, members(self._view)
        following = [
            (old, new) for old, new in pairwise(views) if self.look[old[0]] == self.look[new[0]]
        ]

        def reach_m(old: Array, new: Array) -> float:
            return REACH * float(np.hypot(self._spread_m(old[0], flight.photo[new[0]]), usual_m))

        meetings = list(meetings_of(flight.xy_m, following, reach_m))
        old, new = (
            np.array([getattr(one, end)[0] for one in meetings], int) for end in ("old", "new")
        )
        seconds = flight.seconds[flight.photo[new]] - flight.seconds[flight.photo[old]]
        longer = np.sqrt(np.maximum(seconds / max(self._gap_s, 1), 1))
        prior = np.exp(-(np.log(_STEPS_M / usual_m) ** 2)) + 1e-4
        movement = Movement.of(
            np.outer(longer, _STEPS_M),
            np.outer(self._spread_m(old, flight.photo[new]), np.ones(len(_STEPS_M))),
            prior,
            np.zeros(len(prior), bool),
        )
        ones = np.ones(len(flight.photo))
        spare = 0.3 * (1 - flight.score) / flight.score
        scene = Scene(
            xy_m=flight.xy_m,
            onward_m=0 * flight.xy_m,
            pace=ones,
            resting=0 * ones,
            error_m=ones,
            ground=flight.photo,
            grounds=self._grounds,
            density=self._density,
            spare=spare,
            likeness=self.kinds,
            candidates=6,
            edge_m=0.4,
            rarity=1,
        )
        movement = fitted(scene, meetings, movement)
        steps_m = movement.own_m[0] / longer[0] if meetings else _STEPS_M
        self.step_m = float(np.exp(movement.prior @ np.log(steps_m)))
        """Of one animal between photos, beside the group: its own movement, and box error."""
        found = register(scene, meetings, movement, done)
        doubt = pd.Series(found.shift_variance).groupby(self._view[new]).median()
        doubt = doubt.reindex(range(len(views)), fill_value=1e4).cumsum().to_numpy()
        loose = self._loose(found.old, found.new, found.probability, doubt)
        parts = (found.old, found.new, found.weight), loose
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    def _loose(self, old: Array, new: Array, p: Array, doubt: Array) -> tuple[Array, Array, Array]:
        """Pairs that skip photos. `doubt` is the variance of the shifts, summed over the views."""
        flight, view, count = self._flight, self._view, len(self._view)
        xy_m = self.in_one_frame(chains(old[p > 0.5], new[p > 0.5], count))
        ends, starts = (
            np.flatnonzero(np.bincount(end, p, count) < 1 - _LOOSE) for end in (old, new)
        )
        points = as_points(xy_m, self.look)
        metres, nearest = KDTree(points[starts]).query(
            points[ends], range(1, _LOOSE_CANDIDATES + 1), distance_upper_bound=1e7
        )
        row, rank = np.nonzero(np.isfinite(metres))
        old, new, metres = ends[row], starts[nearest[row, rank]], metres[row, rank]
        old, new, metres = (one[view[new] > view[old] + 1] for one in (old, new, metres))
        seconds = flight.seconds[flight.photo[new]] - flight.seconds[flight.photo[old]]
        variance = self.step_m**2 * np.maximum(seconds / max(self._gap_s, 1), 1) + np.minimum(
            doubt[view[new]] - doubt[view[old]], self._spread_m(old, flight.photo[new]) ** 2
        )
        there = step_density(metres, np.sqrt(variance)) / self._density[new]
        return old, new, there * np.exp(self.kinds(old, new))

    def in_one_frame(self, track: Array) -> Array:
        """Each sighting without its view's own shift, turn and zoom, which keeps a herd's shape."""
        flight, view = self._flight, self._view
        rows, ones, sizes = np.arange(len(view)), np.ones(len(view)), np.bincount(view)
        # With arms from the sightings themselves, shrinking every view would lessen the misfit.
        places = (sums(track, flight.xy_m, 0) / np.bincount(track))[track]
        arms = places - (sums(view, places, 0) / sizes)[view]
        of_view = sparse.hstack([sparse.coo_array((one, (rows, view))) for one in (ones, arms)])
        # Each track's own place is solved for first: it is the mean of its sightings.
        tracks = sparse.csr_array((np.bincount(track)[track] ** -0.5, (track, rows)))
        means = tracks @ of_view
        error_m = np.bincount(view, flight.error_m[flight.photo]) / sizes + 0.05
        pull = (self.step_m / np.concatenate([error_m, _YAW_ERROR * error_m.clip(0, 1)])) ** 2
        normal = of_view.conj().T @ of_view - means.conj().T @ means + sparse.diags_array(pull)
        misfit = flight.xy_m - tracks.T @ (tracks @ flight.xy_m)
        return flight.xy_m - of_view @ spsolve(normal.tocsc(), of_view.conj().T @ misfit)

    def _expose(self, reach_m: float) -> None:
        """The other photos of its pass that might have shown each sighting's animal."""
        flight, parts = self._flight, [np.empty((2, 0), int)]
        by_pass = members(flight.passes)
        for rows in filter(len, members(flight.passes[flight.photo])):
            photos = by_pass[flight.passes[flight.photo[rows[0]]]]
            low, high = (flight.xy_m[rows] + way * reach_m / 2 * (1 + 1j) for way in (-1, 1))
            row, photo = shapely.STRtree(flight.covered[photos]).query(
                shapely.box(low.real, low.imag, high.real, high.imag)
            )
            parts.append(np.array([rows[row], photos[photo]]))
            # With no footprint, only the photos just before and after are taken to overlap.
            for near in (flight.photo[rows] - 1, flight.photo[rows] + 1):
                blind = np.isin(near, photos[~self._grounds.known[photos]])
                parts.append(np.array([rows[blind], near[blind]]))
        sighting, photo = (both := np.hstack(parts))[:, flight.photo[both[0]] != both[1]]
        exposure = self._grounds.exposure(flight.xy_m[sighting], photo)
        inside = exposure.inside(np.hypot(self._spread_m(sighting, photo), self.step_m))
        self._exposed = sighting, photo, inside * np.where(self._grounds.known[photo], 1, 0.6)

    def absences(self, missed: float) -> Absences:
        sighting, photo, inside = self._exposed
        return Absences(sighting, photo, 1 - inside * (1 - missed))

    def missed(self, track: Array, real: Array) -> float:
        """How often a photo misses an animal that another of its pass shows."""
        chances = np.bincount(self._exposed[0], self._exposed[2], len(track)) @ real
        seen, usual = (np.bincount(track)[track] - 1) @ real, 30
        share = (np.maximum(chances - seen, 0) + usual * USUALLY_MISSED) / (chances + usual)
        return float(np.clip(share, 0.08, 0.8))
