"""Parts of a raster that hold no picture, though the file does not say so."""

from typing import NamedTuple

import cv2
import numpy as np

from skyfauna.geometry import Array

_COLLAR_CORE, _COLLAR_FRINGE = 2, 24  # of 255: black as JPEG keeps it, and as it smears it
_COLLAR_PX = 15  # wider than the shadow of an animal
_FRINGE_PX = 2  # how far cubic resampling mixes a fill into the picture
_USUAL_HIGH_FILLS = (9999, 32767, 65535)
_HUGE = 1e9  # the limits of 32-bit types, and nothing that a sensor measures
_LEAST_GAP = 0.25  # of the picture's range. A value that is nearer may be glare or shadow
_LEAST_SHARE = 0.05  # of the sample, for a high fill that does not reach the border
_LEAST_BORDER = 0.1  # of the raster's outline: more than animals that it cuts would take up


class Outliers(NamedTuple):
    """Values that lie far from the picture's own, and so are left out of its stretch."""

    fills: tuple[float, ...] = ()
    glare: tuple[float, ...] = ()
    """Those that may be real: a white animal, or a hot one, may reach the top of the scale."""


def outliers_of(sample: Array, border: Array, corners: Array) -> Outliers:
    """The arguments are (pixel, band): from all over the raster, its outline and its corners."""
    first = sample[:, 0].astype(float)
    levels, lengths = np.unique(border[:, 0], return_counts=True)
    framing = levels[lengths > _LEAST_BORDER * len(border)]
    usual = (first <= -99) | np.isin(first, (0, -1, *_USUAL_HIGH_FILLS)) | (first > _HUGE)
    highest = np.isin(first, framing[framing == first.max(initial=0)])  # whatever its value
    suspect = (usual | highest) & (sample == sample[:, :1]).all(1)
    if suspect.all():
        return Outliers()
    low, high = np.percentile(sample[~suspect], [0.1, 99.9])
    if high <= low:
        return Outliers()
    values, counts = np.unique(first[suspect], return_counts=True)
    far = np.maximum(low - values, values - high) > _LEAST_GAP * (high - low)
    certain = (
        (values < 0)
        | (values > _HUGE)
        | np.isin(values, [*framing, *corners[:, 0]])
        | ((values < low) & np.isin(values, levels))
        | (counts > _LEAST_SHARE * len(sample))
    )
    return Outliers(*(tuple(values[far & kind].tolist()) for kind in (certain, ~certain)))


def filled(values: Array, fills: tuple[float, ...]) -> Array:
    """Which (row, column) hold a fill, or the fringe that resampling leaves on it."""
    found = np.zeros(values.shape[:2], bool)
    for fill in fills:
        found |= np.isclose(values, fill, rtol=1e-6, atol=0).all(-1)
    return cv2.dilate(found.view(np.uint8), np.ones((2 * _FRINGE_PX + 1,) * 2)) > 0


def collar(rgb: Array) -> Array:
    """Solid black that reaches the window's edge, with the dark fringe that JPEG leaves on it."""
    brightest = cv2.max(cv2.max(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    square = np.ones((_COLLAR_PX, _COLLAR_PX))
    solid = cv2.morphologyEx((brightest <= _COLLAR_CORE).view(np.uint8), cv2.MORPH_OPEN, square)
    if not solid.any():
        return solid > 0
    regions = cv2.connectedComponents(solid)[1]
    at_edge = np.concatenate([regions[[0, -1]].ravel(), regions[:, [0, -1]].ravel()])
    collar = np.isin(regions, at_edge[at_edge > 0]).view(np.uint8)
    return (cv2.dilate(collar, square) > 0) & (brightest <= _COLLAR_FRINGE)
