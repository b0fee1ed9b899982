"""Crop detections from their photos and rasters."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from skyfauna.errors import ImageError
from skyfauna.events import Reporter, track
from skyfauna.footprints.layer import views_of
from skyfauna.geometry import Array
from skyfauna.imagery.folders import is_photo
from skyfauna.imagery.keys import file_key, is_of_pixels, picture_of
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.imagery.raster import Raster
from skyfauna.layers.schema import BOX
from skyfauna.survey.keys import is_by_path
from skyfauna.survey.survey import Survey

T = TypeVar("T")

NO_BOX = "it has no pixel box"


def around(image: Image, read: Reader, box: Array, margin: float, most_px: int) -> Array:
    """Crop the box, with a border of `margin` times its longer side."""
    spare = margin * (box[2:] - box[:2]).max()
    window = Window.covering(box[:2] - spare, box[2:] + spare, image.whole.size)
    shape = np.maximum(np.rint(np.multiply(window.size, min(most_px / max(window.size), 1))), 1)
    return read(window, (int(shape[0]), int(shape[1]))).rgb


class Sources:
    """Opens a survey's images, with their georeference and the bands that the detector saw."""

    def __init__(self, survey: Survey) -> None:
        self._footprints, self._settings = survey.footprints, survey.record.as_surveyed
        self._keys = survey.keys

    def at(self, location: str) -> Image:
        photos, settings = self._footprints, self._settings
        if is_photo(location):
            view = views_of(photos[photos["image"] == location]).get(location)
            return self.unchanged(Photo(location, view, settings.thermal))
        return self.unchanged(Raster(location, settings.bands, settings.thermal))

    def unchanged(self, image: Image) -> Image:
        """Raise ImageError if the image has been replaced, since its boxes would be wrong."""
        key = self._keys.get(image.location, "/")
        of_file = isinstance(image, Photo) and not is_of_pixels(key)
        if is_by_path(key) or picture_of(key) == (
            file_key(image.location) if of_file else image.content_hash()
        ):
            return image
        raise ImageError(
            image.location, "it has changed since it was surveyed. Put it back, or detect again"
        )

    def cut_out(
        self,
        rows: pd.DataFrame,
        cut: Callable[[Image, Reader, Array], T],
        stage: str,
        reporter: Reporter,
        zoom: float = 1,
    ) -> Iterator[tuple[Any, T | str]]:
        """Yield each row's index, with what `cut` returns for its box or else why it failed.

        With a `zoom` below 1, a JPEG may be decoded at a smaller size.
        """
        boxed = rows[BOX].notna().all(axis=1)
        yield from dict.fromkeys(rows.index[~boxed], NO_BOX).items()
        images = rows[boxed].groupby("image")
        for location, own in track(images, images.ngroups, stage, reporter):
            left = dict(zip(own.index, own[BOX].to_numpy(float), strict=True))
            try:
                with (image := self.at(location)).opened(zoom) as read:
                    for row in own.index:
                        yield row, cut(image, read, left[row])
                        del left[row]
            except ImageError as error:
                yield from dict.fromkeys(left, error.cause).items()
