"""Points of the ground that two photos share."""

from dataclasses import dataclass

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized

_WORKING_PX = 1000
_FEATURES = 1500
_RATIO = 0.8
_INLIER_PX = 2.0
_LEAST_INLIERS = 15
_LEAST_SPREAD = 0.01  # of the picture's area
_CELLS = 8


@dataclass(frozen=True)
class Features:
    pixels: Array
    descriptors: Array
    """RootSIFT, of unit length, in half precision."""
    size: tuple[int, int]


def features_of(image: str) -> Features:
    photo = Photo(image)
    grey = cv2.cvtColor(photo.decode(_WORKING_PX), cv2.COLOR_RGB2GRAY)
    scale = min(_WORKING_PX / max(photo.width, photo.height), 1)
    grey = resized(grey, (max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)))
    grey = cv2.createCLAHE(3.0, (4, 4)).apply(grey)
    sift = cv2.SIFT_create(contrastThreshold=0.02)
    points = sift.detect(grey, None)
    size = photo.width, photo.height
    if len(points) < _LEAST_INLIERS:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.float16), size)
    # The strongest features crowd into trees, which stand off the ground. Spread them out.
    points = sorted(points, key=lambda point: -point.response)
    ranks = _ranks_within_cells(cv2.KeyPoint_convert(points), grey.shape[::-1])
    points, described = sift.compute(
        grey, [points[i] for i in ranks.argsort(kind="stable")[:_FEATURES]]
    )
    rooted = np.sqrt(described / np.maximum(described.sum(1, keepdims=True), 1))
    pixels = (cv2.KeyPoint_convert(points) + 0.5) * np.divide(size, grey.shape[::-1])
    return Features(pixels, rooted.astype(np.float16), size)


def ties(a: Features, b: Features) -> tuple[Array, Array] | None:
    """Pixels in each photo of points on one plane, spread over the overlap. None if too few."""
    if min(len(a.pixels), len(b.pixels)) < _LEAST_INLIERS:
        return None
    likeness = a.descriptors.astype(np.float32) @ b.descriptors.astype(np.float32).T
    rows, best = np.arange(len(likeness)), likeness.argmax(1)
    first = likeness[rows, best]
    likeness[rows, best] = -1
    distinct = 1 - first < _RATIO**2 * (1 - likeness.max(1))
    here, there = a.pixels[distinct], b.pixels[best[distinct]]
    tolerance = _INLIER_PX * max(max(b.size) / _WORKING_PX, 1)
    # Dust, a date stamp and a thermal sensor's pattern match at the same pixel in every photo.
    moved = np.linalg.norm(here - there, axis=1) > tolerance
    once = np.unique(there[moved], axis=0, return_index=True)[1]
    here, there = here[moved][once], there[moved][once]
    if len(here) < _LEAST_INLIERS:
        return None
    plane, inliers = cv2.findHomography(here, there, cv2.USAC_ACCURATE, tolerance)
    if plane is None or inliers.sum() < _LEAST_INLIERS:
        return None
    here, there = here[inliers.ravel() > 0], there[inliers.ravel() > 0]
    for points, size in ((here, a.size), (there, b.size)):
        if cv2.contourArea(cv2.convexHull(np.float32(points))) < _LEAST_SPREAD * np.prod(size):
            return None
    spread = _ranks_within_cells(here, a.size) == 0
    return here[spread], there[spread]


def _ranks_within_cells(pixels: Array, size: tuple[int, ...]) -> Array:
    """How many earlier points share each point's cell of a coarse grid."""
    cells = (pixels / size * _CELLS).astype(int) @ (1, _CELLS + 1)
    order = cells.argsort(kind="stable")
    ranks = np.empty(len(cells), int)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks
