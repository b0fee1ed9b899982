"""The first step: sightings become tracks within each pass, where photos are seconds apart."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import shapely
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.exposure import Absences, Grounds
from skyfauna.link.flight import Flight
from skyfauna.link.frames import in_one_frame
from skyfauna.link.groups import as_points, clusters, members, pair_keys
from skyfauna.link.hypotheses import REACH, Pairs, sampled, weighed
from skyfauna.link.motion import moved_m, step_density
from skyfauna.link.rates import Rates
from skyfauna.link.spacing import Spacing, density_around
from skyfauna.link.successors import TESTED, Candidates, Successors
from skyfauna.link.view_pairs import Levels, Movement, Scene, ViewPair

_COARSE = 2.0 ** np.arange(-3, 4)  # scales of a step that are tried first, times the expected one
_FINE = 1.35 ** np.arange(-2, 3)  # and last, times the best of those
_FREEDOMS = np.array([2.5, 6, 40])  # of a step's t distribution, from a few runners to normal
_LONGER = 0.8  # steps grow with this power of the time; fitted on goats, over a few seconds
_BOX_ERROR_M = 0.15  # usual; a guess
_BLIND_STEP_M = 0.5  # with no footprints, so no times: a click's error and some movement; a guess
_LEAST_GAP_M = 30  # between groups that each get their own shift; a guess
_OPEN = 0.01  # chance of having no link, above which a sighting may skip photos; a guess
_SKIPS = 12  # later sightings that it is then compared with; a guess
_LONE_REACH = 3.5  # standard errors; a normal error on the plane goes further 2 times in 1,000
_FEW = 4  # sightings in two views, up to which they show no herd's shape; a guess
_MOST_BLIND = 0.25  # see `Tracker.blind`; above it, so few sightings do not teach the step; a guess
_FAILED = 0.45  # of the usual close links; simulated colonies fitted wrongly had 0.15 to 0.4
_WELL_INSIDE = 0.9  # chance that a photo covers an animal, for it to tell the miss rate; a guess
_BLIND_OVERLAP = 0.6  # of consecutive photos with no footprints; a guess


class Tracker:
    """A group is the animals near one another in one pass, and a view is a group in one photo."""

    def __init__(self, flight: Flight, done: Callable[[float], None]) -> None:
        self._flight, photo = flight, flight.photo
        gaps_s = np.diff(flight.seconds)[np.diff(flight.passes) == 0]
        self._gap_s = float(np.median(gaps_s)) if len(gaps_s) else 0.0
        moved = float(moved_m(self._gap_s, flight.speed_m_s.max()))
        box_m = _BLIND_STEP_M if shapely.is_missing(flight.covered).all() else _BOX_ERROR_M
        self.step_m = float(np.hypot(box_m, moved / 2))
        """Of one animal between photos, against its group: its movement and its box's error."""
        reach_m = REACH * np.hypot(np.sqrt(2) * np.median(flight.error_m[photo]), moved)
        self._group = clusters(flight.xy_m, flight.passes[photo], max(reach_m, _LEAST_GAP_M))
        self.view = np.unique(pair_keys(self._group, photo), return_inverse=True)[1]
        self._around = density_around(flight.xy_m, photo, moved + 0.1)
        self.spacing = Spacing.of(flight.xy_m, photo, self._around)
        self.rates, self.kinds = Rates.at_first(flight, self._around), flight.kinds()
        self._exposed = self._exposures(reach_m)
        self._outside = Absences(*self._exposed[:2], (1 - self._exposed[2]).clip(1e-3))
        self._old, self._new, self._likelihood = self._pairs(done)
        for _ in range(2):
            self._learn(Successors(self.candidates()))

    @property
    def density(self) -> Array:
        """Of real animals around each sighting, per m²."""
        return (self._around + self.rates.strays_per_m2) / (1 - self.rates.missed)

    def candidates(self) -> Candidates:
        old, new, photo, density = self._old, self._new, self._flight.photo, self.density
        weight = self._likelihood / np.sqrt(density[old] * density[new])
        false = self.rates.false_odds(self._flight, self._around)
        return Candidates.of(old, new, weight, photo, self._absences(), false)

    def _absences(self) -> Absences:
        sighting, photo, inside = self._exposed
        return Absences(sighting, photo, 1 - inside * (1 - self.rates.missed))

    def _learn(self, found: Successors) -> None:
        (sighting, photo, inside), track, flight = self._exposed, found.chain, self._flight
        again = np.isin(pair_keys(track[sighting], photo), pair_keys(track, flight.photo))
        real = np.where(np.bincount(track)[track] > 1, 1, 1 - found.false)
        chances, tested = real[sighting] * (inside > _WELL_INSIDE), found.candidates.unseen < TESTED
        rates = self.rates.with_false(flight, self._around, found.false, tested)
        self.rates = rates.with_missed(chances.sum(), chances @ again)

    def _error_m(self, sighting: Array, photo: Array) -> Array:
        """Of a sighting's place in another photo, with the drift of its group."""
        flight, own = self._flight, self._flight.photo[sighting]
        moved = moved_m(flight.seconds[photo] - flight.seconds[own], flight.speed_m_s[sighting])
        return np.hypot(np.hypot(flight.error_m[photo], flight.error_m[own]), moved / 2) + 0.01

    def _errors_apart(self, old: Array, new: Array) -> Array:
        """The distance on the ground, in units of the photos' error and an animal's step."""
        usual_m = self._error_m(old, self._flight.photo[new]) + self.step_m * self._longer(old, new)
        return np.abs(self._flight.xy_m[new] - self._flight.xy_m[old]) / usual_m

    def _longer(self, old: Array, new: Array) -> Array:
        """How much longer a step is than between two photos at the usual interval."""
        then, now = (self._flight.seconds[self._flight.photo[end]] for end in (old, new))
        return np.maximum((now - then) / max(self._gap_s, 1), 1) ** _LONGER

    def _pairs(self, done: Callable[[float], None]) -> tuple[Array, ...]:
        """Candidates: `old`, `new`, and the density of the new place if they are one animal."""
        flight, photo = self._flight, self._flight.photo
        reach_m = 2 * REACH * (flight.error_m[photo] + self.step_m)
        view_pairs = [
            part
            for old, new in pairwise(members(self.view))
            if self._group[old[0]] == self._group[new[0]]
            for part in ViewPair(old, new).parts(flight.xy_m, reach_m[new[0]])
        ]
        old, new = np.array([(one.old[0], one.new[0]) for one in view_pairs], int).reshape(-1, 2).T
        error_m, none = self._error_m(old, photo[new]), np.zeros(len(old))
        movement = Movement(self._longer(old, new), error_m, 0j * none, none, 1 + none)
        # The steps and the miss rate are learnt together: too few misses would lengthen the steps.
        expected_m = self.step_m
        # Two lone animals on ground that their photos do not share would teach too long a step.
        sizes = np.array([len(one.old) + len(one.new) for one in view_pairs])
        telling = np.flatnonzero((sizes > _FEW) | (self.blind(old, new) < _MOST_BLIND))
        for times, freedoms in (
            (_COARSE, _FREEDOMS[1:2]),
            (_COARSE, _FREEDOMS[1:2]),
            (_FINE, _FREEDOMS),
        ):
            levels = _levels(self.step_m, times, freedoms, expected_m)
            levels, found, some = sampled(
                self._scene(), [view_pairs[n] for n in telling], movement[telling], levels
            )
            self.step_m = float(
                np.exp(np.average(np.log(levels.box_m + levels.own), weights=levels.prior))
            )
            keys = [pair_keys(one.new, photo[one.old[0]]) for one in some]
            asked = np.isin(pair_keys(*self._exposed[:2]), np.concatenate([old[:0], *keys]))
            self.rates = self.rates.with_missed(
                self._exposed[2][asked].sum(), found.probability.sum()
            )
        scene = self._scene()
        found = weighed(scene, view_pairs, movement, levels, done)
        self.misfits = found.crowd[found.misfits(_FAILED)]
        """The animals of each pair of photos that could not be fitted together."""
        weight = self._absences().weights(found.old, found.new, found.odds, photo, scene.false)
        weight *= np.sqrt(scene.density[found.old] * scene.density[found.new])
        # One pair alone has no herd's shape to show that its photos are further out than they say.
        # A long step is a weak explanation where neither photo could have contradicted it.
        alone = np.bincount(self.view[found.new], found.probability)[self.view[found.new]] <= 1
        apart = self._errors_apart(found.old, found.new)
        blind = self.blind(found.old, found.new)
        weight *= np.where(alone, (apart < _LONE_REACH) * np.exp(-blind * apart**2 / 2), 1)
        parts = (found.old, found.new, weight), self._skips(found, levels)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def blind(self, old: Array, new: Array) -> Array:
        """The chance that neither sighting's place is in the other's photo."""
        photo, outside = self._flight.photo, self._outside
        return outside.at(old, photo[new]) * outside.at(new, photo[old])

    def _scene(self) -> Scene:
        flight, ones = self._flight, np.ones(len(self.view))
        return Scene(
            xy_m=flight.xy_m,
            velocity_m_s=0 * flight.xy_m,
            ground=flight.photo,
            grounds=Grounds(flight.covered, np.full(len(flight.covered), self.rates.missed)),
            density=self.density,
            cohesion=ones,
            compactness=ones,
            false=self.rates.false_odds(flight, self._around),
            likeness=self.kinds,
            spacing=self.spacing,
            candidates=4,
        )

    def _skips(self, found: Pairs, levels: Levels) -> tuple[Array, Array, Array]:
        """Pairs that skip photos, compared in the frame that the other pairs give."""
        flight, view, count, sure = self._flight, self.view, len(self.view), found.probability > 0.5
        track = chains(found.old[sure], found.new[sure], count)
        points = as_points(in_one_frame(flight, view, track, self.step_m), self._group)
        ends, starts = (
            np.flatnonzero(np.bincount(end, found.probability, count) < 1 - _OPEN)
            for end in (found.old, found.new)
        )
        metres, nearest = KDTree(points[starts]).query(
            points[ends], range(1, _SKIPS + 1), 0, 2, 1e7
        )
        row, rank = np.nonzero(np.isfinite(metres))
        old, new, metres = ends[row], starts[nearest[row, rank]], metres[row, rank]
        # A frame that rests on wrong links can bring together what lay far apart on the ground.
        kept = (self._errors_apart(old, new) < REACH) & (view[new] > view[old] + 1)
        old, new, square_m2 = old[kept], new[kept], metres[kept] ** 2
        # Each view's shift is known as well as the links to the view before it allow.
        shared = np.bincount(view[found.new], found.probability**2, view.max() + 1)
        doubt = np.where(shared > 0.8, self.step_m**2 / shared.clip(0.8), 1e4).cumsum()[view]
        frame_m2 = np.minimum(doubt[new] - doubt[old], self._error_m(old, flight.photo[new]) ** 2)
        longer, there = self._longer(old, new), np.zeros(len(old))
        for n, share in enumerate(levels.prior / levels.prior.sum()):
            scale_m2 = levels.box_m[n] ** 2 + (levels.own[n] * longer) ** 2 + frame_m2
            density = step_density(square_m2, scale_m2, levels.freedom[n])
            there += share * density * self.spacing(square_m2, scale_m2)
        return old, new, there * np.exp(self.kinds(old, new))

    def _exposures(self, reach_m: float) -> tuple[Array, Array, Array]:
        """Each sighting, another photo of its pass, and the chance that its animal is in that."""
        flight, parts = self._flight, [np.empty((2, 0), int)]
        by_pass, grounds = members(flight.passes), self._scene().grounds
        for rows in filter(len, members(flight.passes[flight.photo])):
            photos = by_pass[flight.passes[flight.photo[rows[0]]]]
            low, high = (flight.xy_m[rows] + way * reach_m / 2 * (1 + 1j) for way in (-1, 1))
            row, photo = shapely.STRtree(flight.covered[photos]).query(
                shapely.box(low.real, low.imag, high.real, high.imag)
            )
            parts.append(np.array([rows[row], photos[photo]]))
            # With no footprint, only the photos just before and after are taken to overlap.
            for near in (flight.photo[rows] - 1, flight.photo[rows] + 1):
                blind = np.isin(near, photos[~grounds.known[photos]])
                parts.append(np.array([rows[blind], near[blind]]))
        sighting, photo = (both := np.hstack(parts))[:, flight.photo[both[0]] != both[1]]
        # The t distribution's scale is less than a normal error's standard deviation.
        spread_m = 0.7 * np.hypot(self._error_m(sighting, photo), self.step_m)
        inside = grounds.exposure(flight.xy_m[sighting], photo).inside(spread_m)
        return sighting, photo, inside * np.where(grounds.known[photo], 1, _BLIND_OVERLAP)


def _levels(usual_m: float, times: Array, freedoms: Array, expected_m: float) -> Levels:
    """A step is a movement where its tail is long, and else the box's error, whatever the time."""
    times, freedom = (one.ravel() for one in np.meshgrid(times, freedoms))
    prior, moving = (
        np.exp(-(np.log(usual_m * times / expected_m) ** 2) / 2),
        freedom == _FREEDOMS[0],
    )
    box_m, own_m = usual_m * times * ~moving, usual_m * times * moving
    return Levels(prior / prior.sum(), freedom, box_m, own_m, 0 * prior, 0 * prior)
