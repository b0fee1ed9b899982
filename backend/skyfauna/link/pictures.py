"""Sightings' pictures, turned to a common heading, and their features."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.index import Index
from skyfauna.identify.keypoints import Scale, keypoints_of
from skyfauna.identify.unireid_embedding import guided
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.link.appearance import Looks
from skyfauna.species import clues_in_table
from skyfauna.survey.pictures import Sources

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


class _NotIndexed(Exception):
    pass


def _refuse(pictures: Sequence[Array]) -> Array:
    raise _NotIndexed


class Pictures:
    """No model is loaded until a picture is found that is not in the index.

    With no `device`, such a picture has no features.
    """

    def __init__(
        self, sources: Sources, unireid: Path | None, device: str | None, reporter: Reporter
    ) -> None:
        self._sources, self._unireid = sources, unireid
        self._device, self._reporter = device, reporter
        self._index: Index | None = None

    def __call__(self, detections: pd.DataFrame) -> Looks:
        return partial(self._features, detections.reset_index(drop=True))

    def close(self) -> None:
        if self._index:
            self._index.close()

    def _features(self, detections: pd.DataFrame, rows: Array) -> list[Features | None]:
        stage, found = "Comparing appearance", {}
        for row, rgb in self._sources.cut_out(
            detections.iloc[rows], level_crop, stage, self._reporter
        ):
            if not isinstance(rgb, str):
                if not self._index:
                    embed, key = self._embedding(detections, rgb)
                    self._index = Index(embed if self._device else _refuse, key, self._reporter)
                with suppress(_NotIndexed):
                    found[row] = self._index.made_by(rgb, level_features)
        return [found.get(row) for row in rows]

    def _embedding(self, detections: pd.DataFrame, rgb: Array) -> tuple[Embed, str]:
        """UniReID's triplet is one sighting both ways round, and another of the same photo."""
        device = self._device or "cpu"
        if not self._unireid:
            return Dino(device, self._reporter, EMBEDDED_PX), registry()["dinov2"]["revision"]
        crowded = detections[detections["image"] == detections["image"].mode()[0]][:2]
        cut = self._sources.cut_out(crowded, level_crop, "Drawing a triplet", self._reporter)
        one, other, *_ = [crop for _, crop in cut if not isinstance(crop, str)] + [rgb] * 2
        clues = clues_in_table(detections["label"].mode()[0])
        triplet = [one, one[::-1, ::-1].copy(), other]
        return guided(self._unireid, clues, triplet, device, self._reporter)
