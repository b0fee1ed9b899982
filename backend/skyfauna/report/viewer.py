"""Pictures for the review dock, and the places of its clicks."""

import base64
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoSeries

from skyfauna.detect.layer import boxes_on_map
from skyfauna.files import absolute
from skyfauna.geometry import site_unit_m
from skyfauna.imagery.photo import as_jpeg
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.layers import schema
from skyfauna.survey.fitting import as_text
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey

_KEPT_OPEN, _MOST_PX = 4, 4096


class Viewer:
    def __init__(self, survey: Survey, folder: Path) -> None:
        """Requests name images relative to `folder`."""
        crs = survey.detections.crs
        self._crs = crs if crs and (crs.geodetic_crs or site_unit_m(crs)) else schema.PIXEL_SPACE
        self._folder, self._imagery = folder, Sources(survey)
        self._open: OrderedDict[str, tuple[Image, Reader, ExitStack]] = OrderedDict()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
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
        zoom = min(min(request["pixels"], _MOST_PX) / max(window.size), 4)
        width, height = np.maximum(np.rint(np.multiply(window.size, zoom)), 1).astype(int).tolist()
        jpeg = base64.b64encode(as_jpeg(read(window, (width, height)).rgb, quality=90)).decode()
        return {"jpeg": jpeg, "window": window, "size": image.whole.size}

    def _opened(self, location: str) -> tuple[Image, Reader]:
        if location not in self._open:
            image, stack = self._imagery.at(location), ExitStack()
            self._open[location] = image, stack.enter_context(image.opened()), stack
            if len(self._open) > _KEPT_OPEN:
                self._open.popitem(last=False)[1][2].close()
        self._open.move_to_end(location)
        return self._open[location][:2]
