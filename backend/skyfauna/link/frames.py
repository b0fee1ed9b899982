"""Many photos aligned to one frame, by least squares on the animals that they share."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from skyfauna.geometry import Array
from skyfauna.link.flight import Flight
from skyfauna.link.groups import means, sums
from skyfauna.link.motion import TURN, squared, step_weight, turn_variance

_MOST_FITS = 5  # two are enough unless a photo is turned far; from simulated turned photos


def in_one_frame(flight: Flight, view: Array, animal: Array, step_m: float) -> Array:
    """Each sighting without its view's own shift, turn and zoom, which keeps a herd's shape.

    The second fit gives less weight to animals that moved, so that still ones set the frame.
    """
    rows, weight, xy_m = np.arange(len(view)), np.ones(len(view)), flight.xy_m
    error_m = means(view, flight.error_m[flight.photo]) + 0.01
    usual, turn = (TURN * error_m.clip(0, 1)) ** 2, 0j * error_m
    for n in range(_MOST_FITS):
        # Turns are about the animals' mean places. About the sightings, every view would shrink.
        places = means(animal, xy_m)[animal]
        columns = np.ones(len(view)), places - means(view, places)[view]
        of_view = sparse.hstack([sparse.csr_array((one, (rows, view))) for one in columns])
        pull = step_m**2 / np.concatenate([error_m**2, turn_variance(turn, usual)])
        # Each animal's own place is solved for first: it is the mean of its sightings.
        total = np.bincount(animal, weight)
        shared = sparse.csr_array((weight / np.sqrt(total[animal]), (animal, rows))) @ of_view
        weighted = (sparse.diags_array(weight) @ of_view).conj().T
        normal = weighted @ of_view - shared.conj().T @ shared + sparse.diags_array(pull)
        misfit = flight.xy_m - (sums(animal, weight * flight.xy_m) / total)[animal]
        solution = spsolve(normal.tocsc(), weighted @ misfit)
        xy_m, turn = flight.xy_m - of_view @ solution, solution[len(error_m) :]
        weight = step_m**2 * step_weight(scatter_m2(animal, xy_m), step_m**2)[animal]
        if n and (turn_variance(turn, usual) == usual).all():
            break
    return xy_m


def scatter_m2(animal: Array, xy_m: Array) -> Array:
    """The variance of each animal's sightings, over both axes."""
    off_m2 = np.bincount(animal, squared(xy_m - means(animal, xy_m)[animal]))
    return off_m2 / (np.bincount(animal) - 1).clip(1)
