"""The last step, in a crowd that lies still: the pieces of one animal are put together again.

One badly placed box lengthens two links of a chain, so the chain may leave it out, or take a
neighbour's box instead. Comparing each box with the animal's mean place avoids both.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from skyfauna.geometry import Array, chains
from skyfauna.link.flight import Flight
from skyfauna.link.frames import in_one_frame, scatter_m2
from skyfauna.link.groups import among, as_points, means, pair_keys
from skyfauna.link.motion import STILL, squared, step_density
from skyfauna.link.tracks import Tracker

_SLOW_M_S = 0.1  # species slower than this may lie still, as may any seen packed close; a guess
_SCATTER = 1.6  # they lay still if their boxes scatter less, in steps between two photos; a guess
_SHY = 0.03  # least chance of being missed in photo after photo; tuned on simulated uneven misses
_LEAST_ODDS = 4  # to join two animals; at 1, simulated colonies with little overlap were 1% low
_ROUNDS = 4  # of reassigning and joining; a guess
_DRAW = 2  # a piece attracts boxes by this power of its size; at 1, penguins were 0.8% high
_REACH = 4  # box errors that a sighting may lie from another animal and be moved to it; a guess
_LEEWAY = 3  # log odds by which that animal may fit it worse than its own; a guess


def rejoined(
    flight: Flight,
    tracker: Tracker,
    links: pd.DataFrame,
    unseen: Array,
    same: Array,
    different: Array,
) -> pd.DataFrame | None:
    """New links, or None unless the animals are such a crowd.

    `unseen` is, for each sighting, the chance that all other photos miss its animal.
    """
    count, spacing = len(flight.photo), tracker.spacing
    animal = chains(links["a"].to_numpy(), links["b"].to_numpy(), count)
    if not len(links) or (spacing.radius_m < tracker.step_m and flight.speed_m_s.max() > _SLOW_M_S):
        return None
    xy_m = in_one_frame(flight, tracker.view, animal, tracker.step_m)
    box_m2 = np.median(scatter_m2(animal, xy_m)[np.bincount(animal) > 1]) / 1.6 + 1e-4  # per axis
    if box_m2 > (_SCATTER * tracker.step_m) ** 2:
        return None
    chance, judged = np.ones(count), np.append(same, different)
    for _ in range(_ROUNDS):
        free = ~np.isin(animal, animal[judged])
        animal, sure = _reassigned(flight.photo, tracker, xy_m, box_m2, animal, free)
        chance = np.minimum(chance, sure)
        sizes, first = np.bincount(animal), np.unique(animal, return_index=True)[1]
        points = as_points(means(animal, xy_m), 0 * sizes)
        metres, other = KDTree(points).query(points, [2, 3, 4])
        a, rank = np.nonzero(np.isfinite(metres))
        a, b = np.unique(np.sort([a, other[a, rank]], 0), axis=1)
        shown = sparse.csr_array((np.ones(count), (animal, flight.photo)))
        apart = ((shown[a] * shown[b]).sum(1) > 0) | among(a, b, np.sort(animal[different], 1))
        square_m2 = ((points[a] - points[b]) ** 2).sum(1)
        scale_m2 = box_m2 * (1 / sizes[a] + 1 / sizes[b])
        odds = step_density(square_m2, scale_m2, STILL) * spacing(square_m2, scale_m2) * ~apart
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


def _reassigned(
    photo: Array, tracker: Tracker, xy_m: Array, box_m2: float, animal: Array, free: Array
) -> tuple[Array, Array]:
    """Each photo's free sightings, assigned again to the animals' mean places, one to each.

    Two pieces of one animal cannot be joined while one holds a neighbour's box from a photo that
    the other is in. Also gives each one's chance of belonging where it went, or 1 if it stayed.
    """
    places, sizes, count = means(animal, xy_m), np.bincount(animal), len(animal)
    first = np.unique(animal, return_index=True)[1]
    metres, near = KDTree(as_points(places, 0 * sizes)).query(
        as_points(xy_m, 0 * animal), 3, distance_upper_bound=_REACH * np.sqrt(box_m2)
    )
    row, rank = np.nonzero(np.isfinite(metres) & (near != animal[:, None]) & free[:, None])
    row, to = (one[free[first[near[row, rank]]]] for one in (row, near[row, rank]))
    row, to = np.append(np.arange(count), row), np.append(animal, to)
    # The larger piece attracts more, so that the smaller one empties.
    density = step_density(squared(xy_m[row] - places[to]), box_m2 * (1 + 1 / sizes[to]), STILL)
    fit = np.log(density * sizes[to] ** _DRAW) + tracker.kinds(row, first[to]).clip(max=0)
    slot = np.unique(pair_keys(to, photo[row]), return_inverse=True)[1]
    offers = count + np.flatnonzero(fit[count:] > fit[row[count:]] - _LEEWAY)
    asked = np.union1d(row[offers], np.flatnonzero(np.isin(slot[:count], slot[offers])))
    assigned, sure = animal.copy(), np.ones(count)
    if len(asked):
        pairs = np.append(asked, offers)
        i, j = (np.unique(end[pairs], return_inverse=True)[1] for end in (row, slot))
        costs = sparse.csr_array((np.rint(100 * (fit.max() - fit[pairs])) + 1, (i, j)))
        won = pairs[min_weight_full_bipartite_matching(costs)[1][i] == j]
        moved, odds = won[won >= count], np.exp(fit)
        assigned[row[moved]] = to[moved]
        sure[row[moved]] = odds[moved] / np.bincount(row, odds)[row[moved]]
    return np.unique(assigned, return_inverse=True)[1], sure
