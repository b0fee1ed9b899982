"""Time to place 10,000 photos, and how alignment time grows. The photos are simulated."""

import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from common import machine

from skyfauna import api
from skyfauna.geometry import Array, travel
from skyfauna.settings import FootprintSettings
from skyfauna.simulate.pictures import pasture
from skyfauna.simulate.tags import save_photo

GSD_M, STEP_M, SPACING_M = 0.1, 8, 18
WIDTH, HEIGHT = 300, 200  # at 30 m and 36 mm equivalent


def fly(folder: Path, lines: int, steps: int, ground: Array | None) -> Path:
    rng, tags = np.random.default_rng(0), {"RelativeAltitude": 30, "GimbalPitchDegree": -90}
    for number in range(lines * steps):
        line, step = divmod(number, steps)
        east, south = line * SPACING_M, (steps - 1 - step if line % 2 else step) * STEP_M
        x, y = round(east / GSD_M), round(south / GSD_M)
        rgb = (
            np.zeros((HEIGHT, WIDTH, 3), np.uint8)
            if ground is None
            else ground[y : y + HEIGHT, x : x + WIDTH]
        )
        lon, lat = travel(9, 47, rng.normal((east, -south), 1))
        when = datetime(2026, 6, 1, 8) + timedelta(seconds=2 * number)
        yaw = {"GimbalYawDegree": rng.normal(0, 2)}
        save_photo(folder / f"{number:05}.jpg", rgb, when, (lon, lat), 36, tags | yaw)
    return folder


def timed(photos: Path, align: bool) -> None:
    start = time.perf_counter()
    figures = api.footprints(
        [photos], photos.with_suffix(".gpkg"), FootprintSettings(align=align)
    ).figures
    seconds, count = time.perf_counter() - start, figures["photos"]
    print(
        f"{count:,} photos, {figures['aligned']} aligned: {seconds:.1f} s, "
        f"{1000 * seconds / count:.1f} ms each",
        flush=True,
    )


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        timed(fly(Path(name, "tags"), 50, 200, None), align=False)
        ground = pasture(np.random.default_rng(0), (3400, 3800), GSD_M)
        for lines in (5, 10, 20):
            timed(fly(Path(name, str(lines)), lines, 2 * lines, ground), align=True)
