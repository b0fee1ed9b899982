"""What the review dock asks of the backend: pictures, places, and a new order."""

import base64
import json
import sys
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoSeries

from skyfauna.api.examples import as_surveyed
from skyfauna.api.pictures import Sources
from skyfauna.api.results import Result, counted
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.layer import boxes_on_map
from skyfauna.detect.loading import load_detector
from skyfauna.detect.running import Runner
from skyfauna.detect.scanning import Scanner
from skyfauna.detect.suggesting import review_order, scores_at
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, track
from skyfauna.files import Location, absolute
from skyfauna.imagery.photo import as_jpeg
from skyfauna.imagery.pixels import Image, Reader, Window
from skyfauna.layers import schema
from skyfauna.layers.reading import Source, read_context, read_detections
from skyfauna.layers.schema import BOX
from skyfauna.layers.verdicts import as_text
from skyfauna.outputs import check_output, replacing

_KEPT_OPEN, _MOST_PX = 4, 4096
_RANKED, _FAINTEST = 2000, 0.02


class _Viewer:
    def __init__(self, survey: Path) -> None:
        layers, self._crs = read_context(survey)
        self._folder, self._imagery = survey.parent, Sources(layers)
        self._open: OrderedDict[str, tuple[Image, Reader, ExitStack]] = OrderedDict()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        location = absolute(request["image"].replace("\\", "/"), self._folder)
        if "place" in request:
            box = np.array([request["place"]], float)
            row = boxes_on_map(self._imagery.at(location), box, self._crs, request["points"])
            shapes, length_m = GeoSeries(row["geometry"], crs=self._crs), row["length_m"].item()
            return {
                "wkt": shapes.to_wkt().item() if shapes.notna().item() else None,
                "shape": as_text(shapes).item(),
                "length_m": None if np.isnan(length_m) else length_m,
            }
        image, read = self._opened(location)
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


def view(
    survey: Location, reporter: Reporter = QUIET, requests: Iterable[str] | None = None
) -> Result:
    """Answer each JSON line of standard input with a picture, or with a box's place on the map."""
    viewer = _Viewer(Source.of(survey).path)
    for line in sys.stdin if requests is None else requests:
        try:
            answer = viewer.answer(json.loads(line))
        except UserError as error:
            answer = {"problem": str(error)}
        print(json.dumps({"event": "answer", **answer}), flush=True)
    return Result([])


def rank(detections: Location, output: Location, model: str, reporter: Reporter = QUIET) -> Result:
    """Score the unreviewed detections with a taught model, and put them in a new order."""
    check_output(Path(output), [Source.of(detections).path], (".json",))
    layers = read_detections(detections)
    rows = layers.frames["detections"].dropna(subset=BOX)
    rows = rows[rows["status"] == schema.UNREVIEWED]
    first = rows.nsmallest(_RANKED, "review_order") if "review_order" in rows else rows[:_RANKED]
    rows, imagery = rows[rows["image"].isin(first["image"])], Sources(layers)
    settings = replace(
        as_surveyed(layers.record.get("detect", {})), model=model, threshold=_FAINTEST
    )
    scores, images = pd.Series(np.nan, rows.index), rows.groupby("image")
    with closing(ResultCache(settings.cache_mb, reporter)) as cache:
        scanner = Scanner(Runner(load_detector(settings, reporter), settings, cache))
        for location, own in track(images, images.ngroups, "Scoring again", reporter):
            (scan,) = scanner.scan([imagery.at(location)], lambda _: None)
            if scan.processed:
                scores[own.index] = scores_at(own[BOX].to_numpy(), scan.boxes)
    rows = rows.assign(score=scores.round(4)).dropna(subset="score")
    ranks = rows.assign(review_order=review_order(rows))[["id", "score", "review_order"]]
    with replacing(Path(output)) as scratch:
        ranks.to_json(scratch, orient="records")
    return Result([f"Ranked {counted(len(ranks), 'detection')}."], {}, Path(output))
