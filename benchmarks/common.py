"""What the benchmarks share: the public data, and a line about the machine."""

import json
import os
import platform
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from skyfauna.geometry import Array

DATA = Path(os.environ.get("SKYFAUNA_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEALS = {
    # set: (prompt, metres a pixel as judged from body lengths)
    "elephant-seals": ("elephant seal", 0.025),
    "harbor-seals": ("harbor seal", 0.02),
    "ice-seals": ("harbor seal", 0.015),
}
IDENTITIES = {
    # set: species
    "zebra": "zebra",
    "cattle-overhead": "cattle",
    "koi": "koi",
    "cattle-faces": "cattle",
    "nyala": "nyala",
}
# Rasters with no animals, and the sides of the squares cut from each. Brighton Beach is kept
# out: false detections are measured there.
EMPTY_GROUND = {
    "OSBS_029": (130, 300),
    "australia": (300, 700),
    "autzen_feet_epsg2994": (130, 400),
    "image_2000px": (200, 500),
    "image_rgb_mask": (130, 400),
    "jpeg_black_collar": (150, 450),
}


def data(*parts: str) -> Path:
    if not (path := DATA.joinpath(*parts)).exists():
        sys.exit(f"{path} is missing. Set SKYFAUNA_DATA to the folder of public data.")
    return path


def machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def subset(labels: Path, images: Sequence[dict[str, Any]], output: Path) -> Path:
    content, ids = json.loads(labels.read_bytes()), {image["id"] for image in images}
    content["images"] = [
        image | {"file_name": str(labels.parent.resolve() / image["file_name"])} for image in images
    ]
    content["annotations"] = [one for one in content["annotations"] if one["image_id"] in ids]
    output.write_text(json.dumps(content))
    return output


def empty_ground(rng: np.random.Generator) -> Iterator[Array]:
    """Squares of real ground with no animals, without end."""
    pictures = {}
    for name in EMPTY_GROUND:
        with rasterio.open(data("rasters", f"{name}.tif")) as dataset:
            pictures[name] = np.moveaxis(dataset.read([1, 2, 3]), 0, -1)
    while True:
        for name, picture in pictures.items():
            side = rng.integers(*EMPTY_GROUND[name])
            y, x = rng.integers(np.subtract(picture.shape[:2], side))
            square = np.ascontiguousarray(picture[y : y + side, x : x + side])
            if (square.max(2) > 10).mean() > 0.7:
                yield square


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    result: dict[str, Any]
    stages: Counter[str]
    """Seconds in each."""


def timed(*arguments: object, heard: Callable[[dict[str, Any]], None] = lambda _: None) -> Timed:
    """One run of the command line in a new process, from its start to its exit."""
    command = [sys.executable, "-m", "skyfauna", "--json", *map(str, arguments)]
    stage, stages, start = "Starting", Counter[str](), time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            heard(event := json.loads(line))
            stages[stage] += time.monotonic() - start - stages.total()
            stage = event.get("stage", stage)
        usage = os.wait4(process.pid, 0)[2]
    if event["event"] != "result":
        sys.exit(event["message"])
    return Timed(time.monotonic() - start, usage.ru_maxrss / 1000, event, stages)
