"""Sightings' pictures, turned to a common axis, and their features, which are cached."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import islice, tee
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from skyfauna import __version__
from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.index import LIMIT_MB
from skyfauna.identify.keypoints import Keypoints, Scale, keypoints_of
from skyfauna.identify.unireid_embedding import guided
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.layers.schema import BOX
from skyfauna.link.appearance import FeaturesOf
from skyfauna.species import clues_in_table
from skyfauna.store import PORTRAITS, Store
from skyfauna.survey.keys import is_by_path
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey

EMBEDDED_PX = 98  # side of a square with the area that DINOv2 is given; 7 patches, for speed
_CROP_PX = 128  # length of a picture; a guess at what small aerial animals need
_SCALE = Scale(_CROP_PX, 150, (0.9, 1.6), 0.5)  # identify's patch keypoints, but half as many
_MARGIN = 1.15  # a picture's length, in lengths of its box; a guess
_NARROW = 0.7  # a picture's width, as a share of its length, to leave out neighbours; a guess
_BATCH = 8  # pictures per call of the network; a guess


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


def level_features(crops: Iterable[Array], embed: Embed) -> Iterator[Features]:
    """Head and tail are not told apart, so the embedding is the mean of both ways round."""
    crops = iter(crops)
    while batch := list(islice(crops, _BATCH)):
        vectors = embed([*batch, *(np.ascontiguousarray(one[::-1, ::-1]) for one in batch)])
        for n, crop in enumerate(batch):
            both_ways = vectors[n :: len(batch)].mean(0, keepdims=True)
            yield Features([keypoints_of(crop, _SCALE)], both_ways)


class Pictures:
    """Features are cached by image and box, so that linking again decodes no photo.

    No model is loaded until a picture is not in the cache. With no `device`, it has no features.
    """

    def __init__(
        self, survey: Survey, unireid: Path | None, device: str | None, reporter: Reporter
    ) -> None:
        self._survey, self._sources, self._unireid = survey, Sources(survey), unireid
        self._device, self._reporter = device, reporter

    def __call__(self, detections: pd.DataFrame) -> FeaturesOf:
        detections = detections.reset_index(drop=True)
        return partial(self._features, detections, cache(partial(self._embedding, detections)))

    def _features(
        self, detections: pd.DataFrame, embedding: Callable[[], tuple[Embed, str]], rows: Array
    ) -> list[Features | None]:
        asked, found = detections.iloc[rows].dropna(subset=BOX), {}
        if asked.empty:
            return [None] * len(rows)
        embed, model = embedding()
        keys = self._keys(asked, model)
        with closing(Store(PORTRAITS, LIMIT_MB, self._reporter)) as store:
            for row, key in keys.items():
                if kept := store.read(key, "portrait"):
                    found[row] = Features(Keypoints.of(kept), kept["vectors"])
            if self._device:
                cut, again = tee(self._crops(asked.drop([*found]), _zoom(detections)))
                made = level_features((crop for _, crop in cut), embed)
                for one, (row, _) in zip(made, again, strict=True):
                    arrays = {"vectors": one.vectors} | Keypoints.arrays(one.keypoints)
                    store.write(keys[row], "portrait", arrays)
                    found[row] = one
        return [found.get(row) for row in rows]

    def _keys(self, detections: pd.DataFrame, model: str) -> dict[int, bytes]:
        settings, keys = self._survey.record.as_surveyed, {}
        for row, image, *box in detections[["image", *BOX]].itertuples():
            content = self._survey.keys.get(image, "/")
            source = image if is_by_path(content) else content
            parts = __version__, model, settings.bands, settings.thermal, source, box
            keys[row] = hashlib.sha256(repr(parts).encode()).digest()
        return keys

    def _crops(self, detections: pd.DataFrame, zoom: float) -> Iterator[tuple[int, Array]]:
        stage = "Comparing appearance"
        cut = self._sources.cut_out(detections, level_crop, stage, self._reporter, zoom)
        return ((row, crop) for row, crop in cut if not isinstance(crop, str))

    def _embedding(self, detections: pd.DataFrame) -> tuple[Embed, str]:
        """And its key. UniReID's triplet is one sighting both ways round, and one beside it."""
        device = self._device or "cpu"
        if not self._unireid:
            return Dino(device, self._reporter, EMBEDDED_PX), registry()["dinov2"]["revision"]
        crowded = detections[detections["image"] == detections["image"].mode()[0]][:2]
        blank = np.zeros((round(_CROP_PX * _NARROW), _CROP_PX, 3), np.uint8)
        one, other, *_ = [crop for _, crop in self._crops(crowded, 1)] + [blank] * 2
        clues = clues_in_table(detections["label"].mode()[0])
        triplet = [one, one[::-1, ::-1].copy(), other]
        return guided(self._unireid, clues, triplet, device, self._reporter)


def _zoom(detections: pd.DataFrame) -> float:
    """The scale at which to decode photos, so that nine boxes in ten still fill a picture."""
    boxes = detections[BOX].dropna().to_numpy(float)
    return _CROP_PX / max(
        _MARGIN * np.quantile((boxes[:, 2:] - boxes[:, :2]).max(1), 0.1), _CROP_PX
    )
