"""The fast mode and the spotter against the peer, on the survey of large_survey.py.

Usage: fast_mode.py FOLDER [test|val]. The test survey has 100 frames, and takes half an hour. The
val survey, of 32, is for tuning: it uses the cache, and times no peer.
"""

import sys
import time
from contextlib import closing
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from common import timed
from large_survey import write_survey

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.loading import load_detector
from skyfauna.detect.outcomes import Job
from skyfauna.detect.running import Runner
from skyfauna.detect.scanning import Scanner
from skyfauna.events import QUIET
from skyfauna.geometry import Array, iou, shared_areas
from skyfauna.imagery.photo import Photo
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX
from skyfauna.settings import DetectSettings

PROMPT, TILE_PX, OVERLAP, PEER_FRAMES = "seal", 512, 0.25, 1


def boxed(true: Array, boxes: Array) -> Array:
    return (iou(true[:, None], boxes) >= 0.5).any(1)


def found_in(layer: Path, animals: pd.DataFrame) -> pd.Series:
    rows = geopandas.read_file(layer, layer="detections")
    names, found = (
        rows["image"].map(lambda image: Path(image).name),
        pd.Series(False, animals.index),
    )
    for image, own in animals.groupby("image"):
        boxes = rows[names == Path(image).name][BOX].to_numpy()
        found[own.index] = boxed(own[BOX].to_numpy(), boxes)
    return found


def found_in_full(animals: pd.DataFrame) -> pd.Series:
    """What a full run finds of these. It needs only the tiles that speak for their ground."""
    settings, found = DetectSettings(find=(PROMPT,)), pd.Series(False, animals.index)
    with closing(ResultCache(settings.cache_mb, QUIET)) as cache:
        scanner = Scanner(Runner(load_detector(settings, QUIET), settings, cache))
        for image, own in animals.groupby("image"):
            job, true = scanner.job(Photo(image)), own[BOX].to_numpy()
            tiles = [tile for tile in job.tiles if shared_areas(np.array(tile.core), true).any()]
            seen = zip(tiles, scanner.work([Job(job.image, tiles)]), strict=True)
            boxes = scanner.merged(job.image, [(tile, one.boxes) for tile, one in seen])
            found[own.index] = boxed(true, boxes.xyxy)
    return found


def peer_seconds(photos: list[str]) -> float:
    from peer import StockOwlVit, sliced

    model, start = StockOwlVit(PROMPT), time.monotonic()
    for photo in photos[:PEER_FRAMES]:
        sliced(model, photo, TILE_PX, OVERLAP)
    each = (time.monotonic() - start) / PEER_FRAMES
    print(f"Peer: {each:.1f} s and {model.tiles // PEER_FRAMES} tiles a frame", flush=True)
    return each * len(photos)


if __name__ == "__main__":
    folder, split = Path(sys.argv[1]), (sys.argv[2:] or ["test"])[0]
    coco = read_coco(write_survey(folder, 100 if split == "test" else 32, split))
    animals, common = coco.boxes, [folder / "photos", *["--no-cache"] * (split == "test")]
    runs = {"fast": ["--find", PROMPT, "--fast"]}
    peer = np.nan
    if split == "test":
        peer, runs = peer_seconds(list(coco.image_ids)), {"spotter": ["--model", "spotter"]} | runs
    for name, options in runs.items():
        run = timed("detect", *common, *options, "-o", folder / f"{name}.gpkg")
        animals[name] = found_in(folder / f"{name}.gpkg", animals)
        print(f"{name}: {run.seconds:.0f} s, {peer / run.seconds:.1f} times the peer's speed")
        print(f"  {run.peak_mb:.0f} MB,", {stage: round(s) for stage, s in run.stages.items()})
        print(" ", *run.result["summary"], flush=True)
    animals["full"] = animals["fast"] | found_in_full(animals[~animals["fast"]]).reindex(
        animals.index, fill_value=False
    )
    table = animals.assign(true=1).groupby("label")[["true", "full", *runs]].sum()
    table.loc["all"] = table.sum()
    print(table.assign(kept=table["fast"] / table["full"]))
