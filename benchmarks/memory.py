"""Peak memory of `detect` on the largest kinds of input, all simulated. Linux only.

The animals sought are large, so that a run is mostly reading, which is what could grow.
"""

import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import PIL.Image
import rasterio
from common import machine, timed

from skyfauna.simulate.pictures import pasture

PATCH_PX = 1000
GRID = "EPSG:32632", rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_200_000)


def strip(width: int) -> np.ndarray:
    patch = pasture(np.random.default_rng(0), (PATCH_PX, PATCH_PX), 0.01)
    return np.tile(patch, (1, width // PATCH_PX, 1))


def striped(path: Path, width: int, height: int) -> None:
    rows = np.moveaxis(strip(width), -1, 0)
    with rasterio.open(path, "w", "GTiff", width, height, 3, *GRID, "uint8") as out:
        for row in range(0, height, PATCH_PX):
            out.write(rows, window=((row, row + PATCH_PX), (0, width)))


def turned_photo(path: Path, width: int, height: int) -> None:
    (exif := PIL.Image.Exif())[274] = 6
    PIL.Image.fromarray(np.tile(strip(width), (height // PATCH_PX, 1, 1))).save(path, exif=exif)


CASES = (
    (striped, "a.tif", 6000, 6000, "--find=elephant"),
    (striped, "a.tif", 19_000, 19_000, "--find=elephant"),
    (
        turned_photo,
        "a.jpg",
        20_000,
        10_000,
        "--find=elephant --size=80",
    ),
)

if __name__ == "__main__":
    print(machine())
    for write, name, width, height, options in CASES:
        with tempfile.TemporaryDirectory() as folder:
            # A child's peak starts from its parent's, so the input is made elsewhere.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write, (image := Path(folder, name), width, height))
            run = timed("detect", image, *options.split(), "--no-cache", "-o", f"{folder}/a.gpkg")
            size = f"{write.__name__}, {width * height / 1e6:.0f} MP"
            print(f"{size}: {run.seconds:.0f} s, peak {run.peak_mb:.0f} MB", flush=True)
