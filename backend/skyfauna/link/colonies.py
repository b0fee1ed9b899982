"""The last step, in a crowd that lies still: the pieces of one animal are put together again.

A chain of links pays twice for one stray box, and so may leave it out. A mean place does not.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.flight import Flight
from skyfauna.link.frames import in_one_frame, scatter_m2
from skyfauna.link.groups import among, as_points, means, pair_keys
from skyfauna.link.motion import STILL, step_density
from skyfauna.link.tracks import Tracker

_SLOW_M_S = 0.1  # species slower than this may lie still, as may any that are seen packed close
_SCATTER = 1.6  # they did if their boxes scatter less than this, in steps between two photos
_SHY = 0.03  # some animals are missed in photo after photo; tuned on simulated uneven misses
_LEAST_ODDS = 4  # at even odds, simulated colonies with little overlap came out 1% low


def mended(
    flight: Flight, tracker: Tracker, links: pd.DataFrame, unseen: Array, different: Array
) -> pd.DataFrame | None:
    """None unless it is such a crowd. `unseen` is the chance that all other photos miss each."""
    count, room = len(flight.photo), tracker.room
    animal = chains(links["a"].to_numpy(), links["b"].to_numpy(), count)
    if not len(links) or (room.radius_m < tracker.step_m and flight.speed_m_s.max() > _SLOW_M_S):
        return None
    xy_m = in_one_frame(flight, tracker.view, animal, tracker.step_m)
    box_m2 = np.median(scatter_m2(animal, xy_m)[np.bincount(animal) > 1]) / 1.6 + 1e-4  # an axis
    if box_m2 > (_SCATTER * tracker.step_m) ** 2:
        return None
    chance = np.ones(count)
    for _ in range(4):
        sizes, first = np.bincount(animal), np.unique(animal, return_index=True)[1]
        points = as_points(means(animal, xy_m), 0 * sizes)
        metres, other = KDTree(points).query(points, [2, 3, 4])
        a, rank = np.nonzero(np.isfinite(metres))
        a, b = np.unique(np.sort([a, other[a, rank]], 0), axis=1)
        shown = sparse.csr_array((np.ones(count), (animal, flight.photo)))
        apart = ((shown[a] * shown[b]).sum(1) > 0) | among(a, b, np.sort(animal[different], 1))
        square_m2 = ((points[a] - points[b]) ** 2).sum(1)
        scale_m2 = box_m2 * (1 / sizes[a] + 1 / sizes[b])
        odds = step_density(square_m2, scale_m2, STILL) * room(square_m2, scale_m2) * ~apart
        odds *= np.exp(tracker.kinds(first[a], first[b]))
        odds /= (tracker.density * unseen.clip(_SHY) * tracker.rates.missed)[first[a]]
        best, joined = np.full(len(sizes), _LEAST_ODDS, float), np.ones(len(sizes))
        np.maximum.at(best, np.append(a, b), np.tile(odds, 2))
        a, b, odds = (one[(odds == best[a]) & (odds == best[b])] for one in (a, b, odds))
        once = np.bincount(np.append(a, b), minlength=len(sizes)) == 1  # a tie joins nothing
        a, b, odds = (one[once[a] & once[b]] for one in (a, b, odds))
        joined[a] = joined[b] = odds / (1 + odds)
        chance *= joined[animal]
        animal = chains(a, b, len(sizes))[animal]
    order = np.argsort(animal, kind="stable")
    a, b = (end[np.diff(animal[order]) == 0] for end in (order[:-1], order[1:]))
    known = links.set_axis(pair_keys(links["a"].to_numpy(), links["b"].to_numpy()))["probability"]
    known = known.reindex(pair_keys(a, b)).to_numpy()
    known = np.where(np.isnan(known), np.minimum(chance[a], chance[b]), known)
    return pd.DataFrame({"a": a, "b": b, "probability": known})
