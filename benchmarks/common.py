"""What the benchmarks share: the public data, and a line about the machine."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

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
