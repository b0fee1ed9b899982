"""Answer the review workspace's requests: pictures, an order by similarity, and map positions."""

import base64
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from geopandas import GeoSeries
from scipy.cluster.hierarchy import leaves_list, linkage

from skyfauna.detect.layer import boxes_on_map
from skyfauna.files import absolute
from skyfauna.geometry import Array, site_unit_m
from skyfauna.imagery.photo import as_jpeg
from skyfauna.imagery.pixels import Image, Reader, Window, resized
from skyfauna.layers import schema
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text

_KEPT_OPEN = 4  # decoded images kept in memory. A guess
_MOST_PX = 4096  # the longest side of a picture that is sent. A guess at the largest screen
_LOOK_PX = 32  # the side to which a crop is reduced before it is described. A guess
_RINGS = 0.17, 0.33, 0.5  # radii, as shares of a crop's half-width. They cut the box into thirds


def look_of(rgb: Array, length_px: float) -> list[float]:
    """A rotation-invariant descriptor: colour, contrast and texture in rings about the centre."""
    lab = cv2.cvtColor(resized(rgb, (_LOOK_PX, _LOOK_PX)), cv2.COLOR_RGB2LAB).astype(np.float32)
    rough = np.hypot(*np.gradient(lab[..., 0]))
    ring = np.digitize(np.hypot(*(np.indices(rough.shape) + 0.5) / _LOOK_PX * 2 - 1), _RINGS)
    rings = [
        [*lab[ring == n].mean(0), lab[ring == n, 0].std(), rough[ring == n].mean()]
        for n in range(len(_RINGS) + 1)
    ]
    # The length is repeated once per ring, to give it the weight of one ring measure.
    return [float(one) for one in (*np.ravel(rings), *[np.log(length_px)] * len(rings))]


def by_likeness(looks: Array) -> list[int]:
    """An order in which neighbours look alike: the leaves of Ward's clustering."""
    if len(looks) < 3:
        return list(range(len(looks)))
    scaled = (looks - looks.mean(0)) / np.maximum(looks.std(0), 1e-6)
    return [int(leaf) for leaf in leaves_list(linkage(scaled, "ward", optimal_ordering=True))]


class Viewer:
    def __init__(self, survey: Survey, folder: Path) -> None:
        """Requests name images relative to `folder`."""
        crs = survey.detections.crs
        self._crs = crs if crs and (crs.geodetic_crs or site_unit_m(crs)) else schema.PIXEL_SPACE
        self._folder, self._imagery = folder, Sources(survey)
        self._open: OrderedDict[str, tuple[Image, Reader, ExitStack]] = OrderedDict()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if "alike" in request:
            return {"order": by_likeness(np.array(request["alike"], float))}
        location = absolute(request["image"].replace("\\", "/"), self._folder)
        image, read = self._opened(location)
        if "place" in request:
            box = np.array([request["place"]], float)
            row = boxes_on_map(image, box, self._crs, request["points"])
            shapes, length_m = GeoSeries(row["geometry"], crs=self._crs), row["length_m"].item()
            return {
                "wkt": shapes.to_wkt().item() if shapes.notna().item() else None,
                "shape": as_text(shapes).item(),
                "length_m": None if np.isnan(length_m) else length_m,
            }
        corners = np.array(request["window"])
        window = Window.covering(corners[:2], corners[2:], image.whole.size)
        asked_px = max((corners[2:] - corners[:2]).max(), *window.size)
        zoom = min(min(request["pixels"], _MOST_PX) / asked_px, 4)
        width, height = np.maximum(np.rint(np.multiply(window.size, zoom)), 1).astype(int).tolist()
        rgb, place = read(window, (width, height)).rgb, image.georeference
        middle = np.reshape(window, (2, 2)).mean(0, keepdims=True)
        answer = {
            "jpeg": base64.b64encode(as_jpeg(rgb, quality=90)).decode(),
            "window": window,
            "size": image.whole.size,
        }
        if request.get("describe"):
            return answer | {"look": look_of(rgb, max(window.size))}
        placed = place and place.in_range(middle).item()
        return answer | {"metres_per_px": place.gsd_m(middle).item() if place and placed else None}

    def _opened(self, location: str) -> tuple[Image, Reader]:
        if location not in self._open:
            image, stack = self._imagery.at(location), ExitStack()
            self._open[location] = image, stack.enter_context(image.opened()), stack
            if len(self._open) > _KEPT_OPEN:
                self._open.popitem(last=False)[1][2].close()
        self._open.move_to_end(location)
        return self._open[location][:2]
