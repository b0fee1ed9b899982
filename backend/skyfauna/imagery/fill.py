"""Finding undeclared nodata in a raster: fill values, and the black collar around a mosaic."""

from typing import NamedTuple

import cv2
import numpy as np

from skyfauna.geometry import Array

_COLLAR_CORE = 2  # grey level of 255 up to which a pixel is black, allowing for JPEG. A guess
_COLLAR_FRINGE = 24  # grey level up to which JPEG's blur beside a collar is masked too. A guess
_COLLAR_PX = 15  # pixels: a collar's least width, meant to exceed an animal's shadow. A guess
_FRINGE_PX = 2  # pixels over which cubic resampling mixes a fill into the picture
_LOW_FILL = -99  # common nodata values such as -99 and -9999 are at or below this
_PICTURE_PERCENTILES = 0.1, 99.9  # of the sample, taken as the picture's range. Guesses
_USUAL_HIGH_FILLS = (9999, 32767, 65535)  # common nodata values: 9999 and the 16-bit limits
_HUGE = 1e9  # above any sensor's values, and below the 32-bit limits that serve as nodata
# A fill's least distance from the picture's values, as a share of their range. A nearer value may
# be glare or shadow. A guess.
_LEAST_GAP = 0.25
_LEAST_SHARE = 0.05  # share of the sample that makes a value a fill even off the border. A guess
# Share of the raster's border that makes a value a fill, meant to be more than animals on the
# border would cover. A guess.
_LEAST_BORDER = 0.1


class Outliers(NamedTuple):
    """Values far outside the picture's range, which are left out of its contrast stretch."""

    fills: tuple[float, ...] = ()
    glare: tuple[float, ...] = ()
    """Outliers that are not masked, because a white or hot animal may saturate the sensor."""


def outliers_of(sample: Array, border: Array, corners: Array) -> Outliers:
    """Find fills and glare in (pixel, band) samples of a raster, its border and its corners."""
    first = sample[:, 0].astype(float)
    levels, lengths = np.unique(border[:, 0], return_counts=True)
    framing = levels[lengths > _LEAST_BORDER * len(border)]
    usual = (first <= _LOW_FILL) | np.isin(first, (0, -1, *_USUAL_HIGH_FILLS)) | (first > _HUGE)
    highest = np.isin(first, framing[framing == first.max(initial=0)])  # even if not a usual fill
    suspect = (usual | highest) & (sample == sample[:, :1]).all(1)
    if suspect.all():
        return Outliers()
    low, high = np.percentile(sample[~suspect], _PICTURE_PERCENTILES)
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
    """A (row, column) mask of the fill values and the fringe that resampling leaves around them."""
    found = np.zeros(values.shape[:2], bool)
    for fill in fills:
        found |= np.isclose(values, fill, rtol=1e-6, atol=0).all(-1)
    return cv2.dilate(found.view(np.uint8), np.ones((2 * _FRINGE_PX + 1,) * 2)) > 0


def collar(rgb: Array) -> Array:
    """A mask of solid black that reaches the window's edge, with its dark JPEG fringe."""
    brightest = cv2.max(cv2.max(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    square = np.ones((_COLLAR_PX, _COLLAR_PX))
    solid = cv2.morphologyEx((brightest <= _COLLAR_CORE).view(np.uint8), cv2.MORPH_OPEN, square)
    if not solid.any():
        return solid > 0
    regions = cv2.connectedComponents(solid)[1]
    at_edge = np.concatenate([regions[[0, -1]].ravel(), regions[:, [0, -1]].ravel()])
    collar = np.isin(regions, at_edge[at_edge > 0]).view(np.uint8)
    return (cv2.dilate(collar, square) > 0) & (brightest <= _COLLAR_FRINGE)
