"""The uncertainty of a count by overlap, in which an animal seen in m photos counts 1/m in each.

Such a count needs no links, and is unbiased. It errs when animals move between flight lines, which
averages out over many herds. The errors of linking do not average out.
"""

import numpy as np
import pandas as pd
import shapely

from skyfauna.estimate.sample import Surveyed
from skyfauna.geometry import Array

_CELL = 0.5  # the side of the cells in which photos are compared, as a share of a photo's. A guess
# Cells cut through herds, so the variance that they show is multiplied by this. It was set on the
# simulated flights of benchmarks/overlapping.py.
_CUT = 2.2
_LEAST_SIGHTINGS = 100  # the fewest sightings needed on ground that two lines show. A guess
_LEAST_SHARE = 0.1  # the same, as a share of all sightings. A guess
_MOST_CV = 0.06  # above this CV, links are used. A guess at linking's error on a moving herd


def overlap_cv(surveyed: Surveyed) -> float | None:
    """The count's coefficient of variation. None if unknown, or if linking should do better."""
    units, rows = surveyed.units, surveyed.sightings
    rows = rows[rows["point"].notna() & (units["line"].to_numpy()[rows["unit"]] != "")]
    if len(rows) < _LEAST_SIGHTINGS or not units.crs.is_projected:
        return None
    points, own = rows["point"].to_numpy(object), rows["unit"].to_numpy()
    point, other = surveyed.overlap.others_at(points, own)
    usable = (units["seen"] & (units["line"] != "")).to_numpy()[other]
    point, other, lines = point[usable], other[usable], units["line"].to_numpy()
    across = lines[own[point]] != lines[other]
    if len(set(point[across])) < max(_LEAST_SIGHTINGS, _LEAST_SHARE * len(rows)) or across.all():
        return None
    xy = shapely.get_coordinates(points)
    cells = xy // (_CELL * np.sqrt(units.area.median()))
    # Photos on one line differ only by the detector's errors. Between lines, animals move too.
    within, between = (
        _unlikeness(cells[point[pairs]], own[point[pairs]], other[pairs])
        for pairs in (~across, across)
    )
    animals = surveyed.overlap.shares(points, own).sum() / units["occasion"].nunique()
    # Footprints that are too wide by some share overlap too much in both directions.
    cv = np.hypot(
        np.sqrt(_CUT * max(between - within, 0) / animals), 2 * _scale_error(rows, xy, units)
    )
    return float(cv) if cv <= _MOST_CV else None


def _unlikeness(cells: Array, ours: Array, theirs: Array) -> float:
    """Per sighting, the squared differences between two photos' counts of the same cells."""
    keys = [np.minimum(ours, theirs), np.maximum(ours, theirs), *cells.T]
    differences = pd.Series(np.sign(ours - theirs)).groupby(keys, sort=False).sum().to_numpy()
    return float(differences @ differences / len(ours))


def _scale_error(rows: pd.DataFrame, xy: Array, units: pd.DataFrame) -> float:
    """The footprints' scale error: an animal's apparent movement per metre flown along a line."""
    cameras = shapely.get_coordinates(shapely.centroid(units["geometry"].to_numpy()[rows["unit"]]))
    keys = [rows["individual"].to_numpy(int), units["line"].to_numpy()[rows["unit"]]]
    steps = pd.DataFrame(np.hstack([xy, cameras])).groupby(keys).diff().dropna().to_numpy()
    flown = (steps[:, 2:] ** 2).sum(1)
    shares = (steps[:, :2] * steps[:, 2:]).sum(1)[flown > 0] / flown[flown > 0]
    return abs(float(np.median(shares))) if len(shares) else np.inf
