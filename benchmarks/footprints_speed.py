"""The cost of placing and aligning simulated 20 MP photos, and how near the truth they land.

With a FOLDER from day_photos.py, that flight is used. Otherwise 60 photos are written.
"""

import json
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine
from day_photos import GSD_M, HEIGHT, WIDTH, write_day

from skyfauna import api
from skyfauna.events import Reporter
from skyfauna.footprints.layer import views_of
from skyfauna.geometry import offsets_m, travel
from skyfauna.layers.reader import read_footprints
from skyfauna.settings import FootprintSettings

FRAMES = 60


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


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        truth = Path(sys.argv[1], "truth.json") if sys.argv[1:] else write_day(Path(name), FRAMES)
        for align in (False, True):
            measure(truth, Path(name, f"{align}.gpkg"), align)
