"""Bundle adjustment: sparse, robust least squares over all poses, with the tags as the prior.

Two photos' rays through a shared point should land on the same ground. A photo has six unknowns:
east, north, log height, yaw, roll and pitch. Photos of one block and lens share three more: an
error of log height (take-off was not level with the ground, or the focal length is off), radial
distortion, and the compass's bias.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from skyfauna.events import Reporter, track
from skyfauna.footprints.camera import axes, rays
from skyfauna.geometry import Array

# The columns of a photo's unknowns: its own six, then the three that it shares.
EAST_NORTH, LOG_HEIGHT, ANGLES, YAW = slice(0, 2), 2, slice(3, 6), 3
_ROLL, _PITCH = 4, 5
_OWN, _SHARED = 6, 3
_SHARED_HEIGHT, _DISTORTION, _COMPASS = range(_OWN, _OWN + _SHARED)

# These are guesses, checked on one real flight by footprints_accuracy.py. Errors are standard
# deviations.
_TIE_ERROR = 0.003  # as a share of the height: relief matters more than the feature's position
_ROUGH_TIE_ERROR = 0.03  # the same, before tilts are corrected
_DISTORTION_ERROR = 0.03  # of k1
_COMPASS_ERROR_DEG = 6.0
_WRONG_YAW = 5  # standard deviations from its tag, beyond which the tag is ignored
_PRIOR_TAIL = 3.0  # standard deviations from its tag, beyond which a tag's weight falls off
# The width of the Cauchy loss, in tie errors, at each Gauss-Newton iteration. It starts wide, so
# that good tie points are not taken for outliers while the poses are still poor.
_ROBUST_SCALES = (30, 10, 5, 3, 2, 1.5, 1, 1, 1, 1, 1, 1)
_ROUGH_ITERATIONS = 6
_STEP = 1e-5  # for derivatives by finite differences, in each unknown's own unit
_TIES_AT_ONCE = 10_000  # keeps the Jacobian to about 10 MB


@dataclass(frozen=True)
class Ties:
    """Tie points, as arrays of (tie, end, ...). A tie's two ends are its two photos."""

    photos: Array
    tangents: Array
    relief_m: Array
    """How far the tie's ground lies below the ground under the camera."""
    apart_m: Array
    """(tie, east north): from the first camera's tagged position to the second's."""

    def __getitem__(self, rows: slice) -> "Ties":
        return Ties(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Priors:
    """Arrays with one row per photo."""

    height_m: Array
    angles_deg: Array
    errors: Array
    """Standard deviations of the six unknowns."""
    group: Array
    """Which shared unknowns the photo uses."""
    shared_height_error: Array

    def __getitem__(self, rows: Array) -> "Priors":
        return Priors(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Solution:
    changes: Array
    """(photo, 6), to add to the tags."""
    distortion: Array
    """To add to each photo's k1."""
    misfit_m: Array
    """How far apart each tie's two rays still land."""


def adjust(ties: Ties, priors: Priors, stage: str, reporter: Reporter) -> Solution:
    reporter.progress(stage, 0, len(_ROBUST_SCALES))
    count, groups = len(priors.height_m), priors.group.max() + 1
    unknowns = np.zeros(count * _OWN + groups * _SHARED)
    places = np.hstack([
        np.arange(count)[:, None] * _OWN + np.arange(_OWN),
        count * _OWN + priors.group[:, None] * _SHARED + np.arange(_SHARED),
    ])  # fmt: skip
    errors = np.empty_like(unknowns)
    lens_and_compass = np.full((count, 2), (_DISTORTION_ERROR, _COMPASS_ERROR_DEG))
    errors[places] = np.column_stack([priors.errors, priors.shared_height_error, lens_and_compass])
    turns = _rough_turns(ties, priors)
    unknowns[places[:, YAW]] = turns
    wrong = np.abs(turns) > _WRONG_YAW * priors.errors[:, YAW]
    errors[places[wrong, YAW]] = 1e4

    for scale in track(_ROBUST_SCALES, len(_ROBUST_SCALES), stage, reporter):
        prior_weights = 1 / (errors**2 + (unknowns / _PRIOR_TAIL) ** 2)
        normal, gradient = sparse.diags_array(prior_weights).tocsr(), prior_weights * unknowns
        for start in range(0, len(ties.photos), _TIES_AT_ONCE):
            misfit, design = _linearised(
                ties[start : start + _TIES_AT_ONCE], priors, unknowns, places
            )
            weights = np.repeat(1 / (1 + (misfit**2).sum(1) / (2 * scale) ** 2) / scale, 2)
            weighted = (sparse.diags_array(weights) @ design).T.tocsr()
            normal += weighted @ design
            gradient += weighted @ misfit.ravel()
        unknowns -= _solve(normal, gradient)

    values = unknowns[places]
    landed = _landings(ties, priors, values)
    changes = values[:, :_OWN].copy()
    changes[:, [LOG_HEIGHT, YAW]] += values[:, [_SHARED_HEIGHT, _COMPASS]]
    misfit_m = np.linalg.norm(landed[:, 0] - landed[:, 1] - ties.apart_m, axis=1)
    return Solution(changes, values[:, _DISTORTION], misfit_m)


def _solve(normal: sparse.sparray, right: Array) -> Array:
    """Normal equations need no pivoting, which would undo the ordering that keeps them sparse."""
    options = {"SymmetricMode": True}
    return splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve(right)


def _heights(priors: Priors, values: Array) -> Array:
    return priors.height_m * np.exp((values[:, LOG_HEIGHT] + values[:, _SHARED_HEIGHT]).clip(-2, 2))


def _landings(ties: Ties, priors: Priors, values: Array) -> Array:
    """(tie, end, east north) from each camera's tagged position."""
    radius2 = (ties.tangents**2).sum(-1, keepdims=True)
    tangents = ties.tangents * (1 - values[ties.photos, _DISTORTION, None] * radius2)
    angles = priors.angles_deg + values[:, ANGLES] + values[:, [_COMPASS]] * (1, 0, 0)
    directions = rays(axes(angles)[ties.photos], tangents)
    drop = _heights(priors, values)[ties.photos] + ties.relief_m
    reach = drop / np.maximum(directions[..., 2], 0.05)
    return values[ties.photos, EAST_NORTH] + directions[..., :2] * reach[..., None]


def _linearised(
    ties: Ties, priors: Priors, unknowns: Array, places: Array
) -> tuple[Array, sparse.csr_array]:
    """Residuals (tie, east north) in standard deviations, and their Jacobian.

    They are relative to the height. In metres, the best fit would be to shrink the survey.
    """
    columns = places[ties.photos]
    photos, renumbered = np.unique(ties.photos, return_inverse=True)
    ties, priors = replace(ties, photos=renumbered.reshape(-1, 2)), priors[photos]
    values = unknowns[places[photos]]
    landed, heights = _landings(ties, priors, values), _heights(priors, values)[ties.photos]
    unit = _TIE_ERROR * heights.mean(1)
    misfit = (landed[:, 0] - landed[:, 1] - ties.apart_m) / unit[:, None]
    slopes = np.empty((len(misfit), 2, 2, _OWN + _SHARED))  # (tie, east north, end, unknown)
    slopes[..., EAST_NORTH] = np.eye(2)[:, None]
    for unknown in (LOG_HEIGHT, YAW, _ROLL, _PITCH, _DISTORTION):
        nudged = values + _STEP * np.eye(_OWN + _SHARED)[unknown]
        slopes[..., unknown] = (_landings(ties, priors, nudged) - landed).swapaxes(1, 2) / _STEP
    slopes[..., [_SHARED_HEIGHT, _COMPASS]] = slopes[..., [LOG_HEIGHT, YAW]]
    slopes *= ((1, -1) / unit[:, None])[:, None, :, None]
    share = heights / heights.sum(1, keepdims=True)
    slopes[..., [LOG_HEIGHT, _SHARED_HEIGHT]] -= (misfit[:, :, None] * share[:, None, :])[..., None]
    row_starts = np.arange(0, slopes.size + 1, columns[0].size)
    entries = slopes.ravel(), np.repeat(columns, 2, axis=0).ravel(), row_starts
    return misfit, sparse.csr_array(entries, shape=(misfit.size, unknowns.size))


def _rough_turns(ties: Ties, priors: Priors) -> Array:
    """Degrees to add to each yaw, however wrong it is.

    With ground points as complex numbers, turning and scaling a photo is a product, so fitting
    every photo's factor and shift is linear and needs no starting point.
    """
    count = len(priors.height_m)
    points = _landings(ties, priors, np.zeros((count, _OWN + _SHARED))) @ (1, 1j)
    rows = np.repeat(np.arange(len(points)), 4)
    columns = np.hstack([ties.photos, count + ties.photos]).ravel()
    entries = np.hstack([points, np.ones(points.shape)]) * (1, -1, 1, -1)
    design = sparse.csr_array((entries.ravel(), (rows, columns)), shape=(len(points), 2 * count))
    target = ties.apart_m @ (1, 1j)
    prior_weights = np.concatenate(
        [np.full(count, 2.0), 1 / np.maximum(priors.errors[:, 0], 1) ** 2]
    )
    start = np.repeat([1.0, 0.0], count)
    unit = _ROUGH_TIE_ERROR * priors.height_m[ties.photos].mean(1)
    weights = 1 / unit**2
    for _ in range(_ROUGH_ITERATIONS):
        weighted = design.conj().T * weights
        normal = weighted @ design + sparse.diags_array(prior_weights)
        solved = _solve(normal, weighted @ target + prior_weights * start)
        weights = 1 / (unit**2 + np.abs(design @ solved - target) ** 2)
    return -np.angle(solved[:count], deg=True)
