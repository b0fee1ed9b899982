"""Tie points: SIFT features that show the same ground in two photos."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized

# Photos are reduced to this many pixels: a 20 MP JPEG decoded at an eighth of its size, or a whole
# 640 x 512 thermal frame. In footprints_accuracy.py, a larger size was no more accurate.
_WORKING_PIXELS = 330_000
_DECODED_SHARE = 0.9  # of the working width: a JPEG may decode a little smaller, which is faster
_FEATURES = 1500  # per photo. In footprints_accuracy.py, 1,000 matched fewer pairs
_CONTRAST = 0.02  # SIFT's threshold: half OpenCV's default, for plain ground. A guess
_CLAHE = 3.0, (4, 4)  # clip limit and grid of the local contrast equalisation. A guess
_RATIO = 0.8  # nearest over second-nearest distance, for the ratio test (Lowe 2004)
_INLIER_SHARE = 0.002  # RANSAC's tolerance, as a share of the photo's longer side. A guess
_LEAST_INLIER_PX = 2.0  # the same, for small photos. A guess
_LEAST_INLIERS = 15  # tie points per pair of photos. A guess
_LEAST_SPREAD = 0.01  # the share of the picture's area that the tie points must span. A guess
# OpenCV counts from a pixel's centre (+0.5), and its SIFT reports places 0.25 px too far right and
# down, from the way that it doubles the picture. That would part photos that face opposite ways.
_TO_CORNER_PX = 0.25
_CELLS = 8  # per side, in the grid over which features and tie points are spread. A guess


@dataclass(frozen=True)
class Features:
    pixels: Array
    """In the full-size photo."""
    descriptors: Array
    """SIFT's, as bytes."""
    size: tuple[int, int]
    """Of the full-size photo."""


def features_of(image: str) -> Features:
    photo = Photo(image)
    size = photo.width, photo.height
    scale = min((_WORKING_PIXELS / (photo.width * photo.height)) ** 0.5, 1)
    grey = cv2.cvtColor(photo.decode(int(_DECODED_SHARE * scale * max(size))), cv2.COLOR_RGB2GRAY)
    if grey.size > _WORKING_PIXELS:
        grey = resized(grey, (math.ceil(photo.width * scale), math.ceil(photo.height * scale)))
    grey = cv2.createCLAHE(*_CLAHE).apply(grey)
    sift = cv2.SIFT_create(contrastThreshold=_CONTRAST)
    points = sift.detect(grey, None)
    if len(points) < _LEAST_INLIERS:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.uint8), size)
    # The strongest features crowd into trees, which stand off the ground. Spread them out.
    points = sorted(points, key=lambda point: -point.response)
    ranks = _ranks_within_cells(cv2.KeyPoint_convert(points), grey.shape[::-1])
    points, described = sift.compute(
        grey, [points[i] for i in ranks.argsort(kind="stable")[:_FEATURES]]
    )
    pixels = (cv2.KeyPoint_convert(points) + _TO_CORNER_PX) * np.divide(size, grey.shape[::-1])
    return Features(pixels, described.astype(np.uint8), size)


def ties(a: Features, b: Features) -> tuple[Array, Array] | None:
    """Pixels in each photo of points on one plane, spread over the overlap. None if too few."""
    if min(len(a.pixels), len(b.pixels)) < _LEAST_INLIERS:
        return None
    similarity = _root_sift(a.descriptors) @ _root_sift(b.descriptors).T
    rows, best = np.arange(len(similarity)), similarity.argmax(1)
    first = similarity[rows, best]
    similarity[rows, best] = -1
    # The ratio test. Between unit vectors, the squared distance is 2 (1 - similarity).
    distinct = 1 - first < _RATIO**2 * (1 - similarity.max(1))
    here, there = a.pixels[distinct], b.pixels[best[distinct]]
    tolerance = max(_INLIER_SHARE * max(b.size), _LEAST_INLIER_PX)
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


def _root_sift(descriptors: Array) -> Array:
    """Unit vectors that match better than SIFT's own (Arandjelović and Zisserman 2012)."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(1, keepdims=True), 1))


def _ranks_within_cells(pixels: Array, size: tuple[int, ...]) -> Array:
    """How many earlier points share each point's cell of a coarse grid."""
    cells = (pixels / size * _CELLS).astype(int) @ (1, _CELLS + 1)
    order = cells.argsort(kind="stable")
    ranks = np.empty(len(cells), int)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks
