"""The cost of placing and aligning simulated 20 MP photos, and how near the truth they land.

By default it writes 60 photos with day_photos.py. With --points it shows how everything after SIFT
grows with a flight: the photos then have tags but no pixels, and their features are made up.
"""

import argparse
import json
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd
import shapely
from common import machine
from day_photos import (
    GSD_M,
    HEIGHT,
    WIDTH,
    flight_plan,
    headers,
    photo_name,
    write_day,
    write_truth,
)
from scipy.spatial import KDTree

from skyfauna import api
from skyfauna.events import Reporter
from skyfauna.footprints.layer import views_of
from skyfauna.footprints.tie_points import Features
from skyfauna.geometry import offsets_m, travel
from skyfauna.layers.reader import read_footprints
from skyfauna.settings import FootprintSettings

POINTS_PER_PHOTO = 400  # enough to fill a pair's grid of tie points
POINT_ERROR_PX = 2  # a standard deviation


class Stopwatch(Reporter):
    """CPU seconds in each stage, and the longest that went by with no progress reported."""

    def __init__(self) -> None:
        self.stages, self.stage = Counter[str](), "Starting"
        self.last, self.longest_silence = time.process_time(), 0.0

    def progress(self, stage: str, done: int, total: int) -> None:
        seconds = time.process_time() - self.last
        self.stages[self.stage] += seconds
        self.stage, self.last = stage, self.last + seconds
        self.longest_silence = max(self.longest_silence, seconds)


def errors(footprints: Path, truth: Path) -> str:
    views = {
        Path(image).name: view for image, view in views_of(read_footprints(footprints)).items()
    }
    coco, size = json.loads(truth.read_bytes()), np.array([WIDTH, HEIGHT])
    corners, corner_errors, by_id = size * np.array([*np.ndindex(2, 2)]), [], {}
    for image in coco["images"]:
        view = by_id[image["id"]] = views[Path(image["file_name"]).name]
        east_north = (corners - size / 2) * (GSD_M, -GSD_M) * (-1 if image["yaw_deg"] else 1)
        true = travel(image["lon"], image["lat"], east_north)
        corner_errors += [*np.linalg.norm(offsets_m(true, view.lonlat(corners)), axis=1)]
    apart, seals = [], pd.DataFrame(coco["annotations"])
    start, sides = np.hsplit(np.array(seals["bbox"].tolist()), 2)
    uncut = ((start > 0) & (start + sides < size)).all(1)
    for _, boxes in seals[uncut].groupby("individual"):
        middles = [np.add(box[:2], np.divide(box[2:], 2)) for box in boxes["bbox"]]
        places = np.array(
            [by_id[n].lonlat(pixel) for n, pixel in zip(boxes["image_id"], middles, strict=True)]
        )
        apart += [*np.linalg.norm(offsets_m(places[0], places[1:]), axis=1)]
    return (
        f"corners are {np.median(corner_errors):.2f} m from the truth (median; at most "
        f"{max(corner_errors):.2f} m); one seal in two photos lands {np.median(apart):.2f} m apart "
        f"(median; at most {max(apart):.2f} m)"
    )


def measure(truth: Path, output: Path, align: bool) -> None:
    watch, start = Stopwatch(), time.perf_counter()
    settings = FootprintSettings(align=align)
    figures = api.footprints([truth.parent / "photos"], output, settings, watch).figures
    watch.progress("Done", 0, 0)
    wall, count = time.perf_counter() - start, figures["photos"]
    print(
        f"{count:,} photos, {figures['aligned']:,} aligned. Per photo: "
        f"{1000 * watch.stages.total() / count:.0f} ms of CPU, {1000 * wall / count:.0f} ms by the "
        f"clock. Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB",
        ", ".join(f"{stage} {1000 * s / count:.1f} ms" for stage, s in watch.stages.items()),
        f"at most {watch.longest_silence:.1f} s of CPU between two reports of progress",
        errors(output, truth),
        sep="\n  ",
    )


def measure_with_points(folder: Path, frames: int) -> None:
    rng, size = np.random.default_rng(0), np.array([WIDTH, HEIGHT])
    boxes, lines = flight_plan(frames, rng)
    covered = shapely.union_all(shapely.box(*boxes.T))
    count = round(POINTS_PER_PHOTO * boxes[:, 2:].max(0).prod() / size.prod())
    points = rng.uniform(0, boxes[:, 2:].max(0), (count, 2))
    descriptors = rng.integers(256, size=(count, 128), dtype=np.uint8)
    write_truth(folder, boxes, lines, np.tile(points[::200], 2) + np.repeat((0, 50), 2), covered)
    frame = cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH), np.uint8))[1][2:1000].tobytes()
    (folder / "photos").mkdir()
    for number, header in enumerate(headers(boxes, lines, rng), 1):
        (folder / photo_name(number)).write_bytes(header + frame)
    tree = KDTree(points)

    def features_of(image: str) -> Features:
        number = int(Path(image).stem.removeprefix("DJI_")) - 1
        near = np.array(tree.query_ball_point(boxes[number, :2] + size / 2, WIDTH / 2, np.inf))
        pixels = np.random.default_rng(number).normal(
            points[near] - boxes[number, :2], POINT_ERROR_PX
        )
        inside = ((pixels > 0) & (pixels < size)).all(1)
        pixels = size - pixels if lines[number] % 2 else pixels
        return Features(pixels[inside], descriptors[near[inside]], (WIDTH, HEIGHT))

    with patch("skyfauna.footprints.matcher.features_of", features_of):
        measure(folder / "truth.json", folder / "footprints.gpkg", align=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="a flight that day_photos.py wrote")
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--points", action="store_true")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        if arguments.points:
            measure_with_points(Path(name), arguments.frames)
        else:
            if not arguments.folder:  # in a process of its own, to keep it out of the peak memory
                with ProcessPoolExecutor(1) as writer:
                    writer.submit(write_day, Path(name), arguments.frames).result()
            for align in (False, True):
                truth = Path(arguments.folder or name, "truth.json")
                measure(truth, Path(name, f"{align}.gpkg"), align)
