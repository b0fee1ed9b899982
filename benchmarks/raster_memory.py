"""Peak memory and time of `detect` on a striped raster, and on one of ten times the area.

The tiles are large, so that the run is mostly reading, which is what could grow. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from common import machine

from skyfauna.simulate.drawing import pasture

PATCH_PX = 1000


def write(path: Path, side: int) -> None:
    patch = np.moveaxis(pasture(np.random.default_rng(0), (PATCH_PX, PATCH_PX), 0.01), -1, 0)
    strip = np.tile(patch, side // PATCH_PX)
    grid = rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_200_000)
    with rasterio.open(path, "w", "GTiff", side, side, 3, "EPSG:32632", grid, "uint8") as out:
        for row in range(0, side, PATCH_PX):
            out.write(strip, window=((row, row + PATCH_PX), (0, side)))


if __name__ == "__main__":
    print(machine())
    for side in (6000, 19_000):
        with tempfile.TemporaryDirectory() as name:
            write(raster := Path(name, "striped.tif"), side)
            words = ["detect", raster, "--find=elephant", "--no-cache", "-o", Path(name, "a.gpkg")]
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "skyfauna", *words], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            print(
                f"{side**2 / 1e6:.0f} MP: status {status}, {seconds:.0f} s, "
                f"peak {usage.ru_maxrss / 1024:.0f} MB",
                flush=True,
            )
