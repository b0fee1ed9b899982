"""One sparse, robust least-squares adjustment of many poses, with the tags as the prior.

Two photos' rays through a shared point should land on the same ground. A photo has six unknowns:
east, north, log height, yaw, roll and pitch. Photos of one block and lens share three more: an
error of log height (take-off was not level with the ground, or the focal length is off), radial
distortion, and the compass's bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from skyfauna.footprints.camera import axes, rays
from skyfauna.geometry import Array

EAST_NORTH, LOG_HEIGHT, ANGLES, YAW = slice(0, 2), 2, slice(3, 6), 3
_OWN, _SHARED = 6, 3
_SHARED_HEIGHT, _DISTORTION, _COMPASS = range(_OWN, _OWN + _SHARED)
_TIE_ERROR = 0.003  # as a share of the height: relief matters more than the feature's position
_DISTORTION_ERROR, _COMPASS_ERROR_DEG = 0.03, 6.0
_PRIOR_TAIL = 3.0
_ROBUST_SCALES = (30, 10, 5, 3, 2, 1.5, 1, 1, 1, 1, 1, 1)
_STEP = 1e-5


@dataclass(frozen=True)
class Ties:
    """Arrays of (tie, end, ...), an end for each of the two photos."""

    photos: Array
    tangents: Array
    relief_m: Array
    """How far the tie's ground lies below the ground under the camera."""
    apart_m: Array
    """(tie, east north): from the first camera's tagged position to the second's."""


@dataclass(frozen=True)
class Priors:
    """Arrays with a row a photo."""

    height_m: Array
    angles_deg: Array
    errors: Array
    """Standard deviations of the six unknowns."""
    group: Array
    """Which shared unknowns the photo uses."""
    shared_height_error: Array


@dataclass(frozen=True)
class Solution:
    changes: Array
    """(photo, 6), to add to the tags."""
    distortion: Array
    """To add to each photo's k1."""
    misfit_m: Array
    """How far apart each tie's two rays still land."""


def adjust(ties: Ties, priors: Priors) -> Solution:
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
    # A yaw far from its tag shows the tag to be wrong, and it must not pull.
    wrong = np.abs(turns) > 5 * priors.errors[:, YAW]
    errors[places[wrong, YAW]] = 1e4
    columns = places[ties.photos].reshape(len(ties.photos), -1)
    rows = np.arange(2 * len(columns)).reshape(-1, 2)
    index = tuple(part.ravel() for part in np.broadcast_arrays(rows[..., None], columns[:, None]))

    for scale in _ROBUST_SCALES:
        misfit, jacobian = _linearised(ties, priors, unknowns[places])
        weights = np.repeat(1 / (1 + (misfit**2).sum(1) / (2 * scale) ** 2) / scale, 2)
        design = sparse.csr_array((jacobian.ravel(), index), shape=(rows.size, unknowns.size))
        pull = 1 / (errors**2 + (unknowns / _PRIOR_TAIL) ** 2)
        normal = design.T @ (design * weights[:, None]) + sparse.diags_array(pull)
        gradient = design.T @ (weights * misfit.ravel()) + pull * unknowns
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


def _linearised(ties: Ties, priors: Priors, values: Array) -> tuple[Array, Array]:
    """Misfits (tie, 2) in standard deviations, and their slopes (tie, 2, end and unknown).

    They are relative to the height. In metres, the best fit would be to shrink the survey.
    """
    landed, heights = _landings(ties, priors, values), _heights(priors, values)[ties.photos]
    unit = _TIE_ERROR * heights.mean(1)
    misfit = (landed[:, 0] - landed[:, 1] - ties.apart_m) / unit[:, None]
    slopes = np.empty((len(misfit), 2, 2, _OWN + _SHARED))
    for unknown, nudge in enumerate(np.eye(_OWN + _SHARED) * _STEP):
        moved = (_landings(ties, priors, values + nudge) - landed) / _STEP / unit[:, None, None]
        slopes[..., unknown] = moved.transpose(0, 2, 1) * (1, -1)
    share = heights / heights.sum(1, keepdims=True)
    slopes[..., [LOG_HEIGHT, _SHARED_HEIGHT]] -= (misfit[:, :, None] * share[:, None, :])[..., None]
    return misfit, slopes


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
    pull = np.concatenate([np.full(count, 2.0), 1 / np.maximum(priors.errors[:, 0], 1) ** 2])
    start = np.repeat([1.0, 0.0], count)
    unit = 0.03 * priors.height_m[ties.photos].mean(1)
    weights = 1 / unit**2
    for _ in range(6):
        weighted = design.conj().T * weights
        normal = weighted @ design + sparse.diags_array(pull)
        solved = _solve(normal, weighted @ target + pull * start)
        weights = 1 / (unit**2 + np.abs(design @ solved - target) ** 2)
    return -np.angle(solved[:count], deg=True)
