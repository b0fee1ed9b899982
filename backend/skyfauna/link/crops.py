"""A sighting's picture, the same but for head and tail whichever way the animal faces."""

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.identify.embedding import Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.keypoints import Scale, keypoints_of
from skyfauna.imagery.pixels import Image, Reader, Window

EMBEDDED_PX, _CROP_PX = 98, 128
_SCALE = Scale(128, 150, (0.9, 1.6), 0.5)
_MARGIN = 1.15
_NARROW = 0.7  # of the length: the rest is ground, and neighbours


def level_crop(image: Image, read: Reader, box: Array) -> Array:
    """The box's surroundings, turned so that the animal's long axis is level."""
    middle, side = (box[:2] + box[2:]) / 2, max(_MARGIN * (box[2:] - box[:2]).max(), 4)
    window = Window.covering(middle - side, middle + side, (image.width, image.height))
    shape = np.maximum(np.rint(np.multiply(window.size, _CROP_PX) / side), 1).astype(int)
    pixels = read(window, (int(shape[0]), int(shape[1])))
    centre = (middle - window[:2]) * pixels.zoom
    # The body is whatever differs from the ground around the box. Its second moments give the axis.
    patch = cv2.getRectSubPix(pixels.rgb, (_CROP_PX, _CROP_PX), centre.tolist()).astype(np.float32)
    radius = np.hypot(*(np.indices(patch.shape[:2]) - _CROP_PX / 2)) / (_CROP_PX / 2)
    body = np.linalg.norm(patch - np.median(patch[radius > 1], 0), axis=2) ** 2 * (radius < 0.9)
    moments = cv2.moments(body.astype(np.float32))
    angle = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    turn = cv2.getRotationMatrix2D(centre.tolist(), angle, 1)
    turn[:, 2] += _CROP_PX / 2 - centre
    turn[1, 2] -= _CROP_PX * (1 - _NARROW) / 2
    size_px = _CROP_PX, round(_CROP_PX * _NARROW)
    return cv2.warpAffine(pixels.rgb, turn, size_px, borderMode=cv2.BORDER_REPLICATE)


def level_features(crop: Array, embed: Embed) -> Features:
    both_ways = embed([crop, np.ascontiguousarray(crop[::-1, ::-1])])
    return Features([keypoints_of(crop, _SCALE)], both_ways.mean(0, keepdims=True))
