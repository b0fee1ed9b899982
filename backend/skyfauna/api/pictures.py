"""The pictures of detections, cut from their photos and rasters."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from skyfauna.errors import ImageError
from skyfauna.events import Reporter, track
from skyfauna.footprints.layer import views_of
from skyfauna.geometry import Array
from skyfauna.imagery.finding import is_photo
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.imagery.raster import Raster
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX, FOOTPRINTS, conform

T = TypeVar("T")

NO_BOX = "it has no pixel box"


def around(image: Image, read: Reader, box: Array, margin: float, most_px: int) -> Array:
    """The box, and `margin` times its longer side beyond it."""
    spare = margin * (box[2:] - box[:2]).max()
    window = Window.covering(box[:2] - spare, box[2:] + spare, image.whole.size)
    shape = np.maximum(np.rint(np.multiply(window.size, min(most_px / max(window.size), 1))), 1)
    return read(window, (int(shape[0]), int(shape[1]))).rgb


class Sources:
    """A survey's images, placed and with the bands that the detector saw."""

    def __init__(self, layers: Layers) -> None:
        self._footprints = conform(layers.frames.get("footprints", pd.DataFrame()), FOOTPRINTS)
        settings = layers.record.get("detect", {})
        self._bands = settings.get("bands")
        self._thermal = {"thermal": True, "colour": False}.get(settings.get("sensor"))

    def at(self, location: str) -> Image:
        if not is_photo(location):
            return Raster(location, self._bands, self._thermal)
        photos = self._footprints
        view = views_of(photos[photos["image"] == location]).get(location)
        return Photo(location, view, self._thermal)

    def cut_out(
        self,
        rows: pd.DataFrame,
        cut: Callable[[Image, Reader, Array], T],
        stage: str,
        reporter: Reporter,
    ) -> Iterator[tuple[Any, T | str]]:
        """Each row's index, with what `cut` makes of its box or else the reason why not."""
        boxed = rows[BOX].notna().all(axis=1)
        yield from dict.fromkeys(rows.index[~boxed], NO_BOX).items()
        images = rows[boxed].groupby("image")
        for location, own in track(images, images.ngroups, stage, reporter):
            left = dict(zip(own.index, own[BOX].to_numpy(float), strict=True))
            try:
                with (image := self.at(location)).opened() as read:
                    for row in own.index:
                        yield row, cut(image, read, left[row])
                        del left[row]
            except ImageError as error:
                yield from dict.fromkeys(left, error.cause).items()
