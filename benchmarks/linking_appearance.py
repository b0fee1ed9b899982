"""What appearance adds to linking. Semi-synthetic: real cattle pictures on real goat tracks.

Each sighting is a picture from cattle-overhead, at a random heading on simulated pasture. Each
flight line takes its pictures from a separate run of that individual's files. Give any of the
conditions, and a UniReID model's folder to use in place of DINOv2.

`day PHOTO` times a day's 20,000 sightings instead, with that JPEG standing in for every photo.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import PIL.Image
from common import data, machine
from herds import Plan, fly
from linking import goat_tracks, goats, many_herds, repeated, scored, show

from skyfauna import api
from skyfauna.events import QUIET
from skyfauna.geometry import Array
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.portraits import read_gallery
from skyfauna.identify.unireid_embedding import guided
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Pixels, Window, resized
from skyfauna.link.pictures import EMBEDDED_PX, level_crop, level_features
from skyfauna.settings import LinkSettings
from skyfauna.simulate.pictures import pasture
from skyfauna.species import clues_in_table

FLIGHTS = range(8)


class Drawn:
    """One animal on a square of ground, as much of an image as a crop needs."""

    def __init__(self, file: str, length_px: int, rng: np.random.Generator) -> None:
        self.width = self.height = side = 3 * length_px
        rgb = np.asarray(PIL.Image.open(file).convert("RGB"))
        size = np.rint(np.multiply(rgb.shape[1::-1], length_px / max(rgb.shape[:2]))).astype(int)
        rgb = resized(rgb, tuple(size))
        turn = cv2.getRotationMatrix2D((size / 2).tolist(), rng.uniform(0, 360), 1)
        turn[:, 2] += side / 2 - size / 2
        there = cv2.warpAffine(np.ones(rgb.shape[:2], np.uint8), turn, (side, side)) > 0
        animal = cv2.warpAffine(rgb, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
        self._rgb = np.where(there[..., None], animal, pasture(rng, (side, side), 2 / length_px))
        rows, columns = np.nonzero(there)
        self.box = np.array([columns.min(), rows.min(), columns.max(), rows.max()], float)

    def read(self, window: Window, size: tuple[int, int]) -> Pixels:
        part = resized(self._rgb[window.y0 : window.y1, window.x0 : window.x1], size)
        return Pixels(part, np.ones(size[::-1], bool), window)


def flight(
    seed: int, length_px: int | None, identical: bool, embed: Embed | Path
) -> dict[str, object]:
    rng, plan = np.random.default_rng(seed), Plan()
    sightings, footprints = fly(goats(goat_tracks("test" in sys.argv), 16, rng), plan, "goat", rng)
    cows = list(read_gallery(data("identities", "cattle-overhead")).values())
    cows = [cows[n] for n in rng.permutation(len(cows))[[0] * 16 if identical else slice(16)]]
    line = footprints.set_index("image")["line"]

    def crops(rows: pd.DataFrame) -> Iterator[Array]:
        for row in rows.itertuples():
            own = np.random.default_rng((seed, row.id))
            run = np.array_split(cows[row.animal], plan.lines)[line[row.image] - 1]
            drawn = Drawn(own.choice(run), length_px, own)
            yield level_crop(drawn, drawn.read, drawn.box)

    if isinstance(embed, Path):
        crowded = sightings[sightings["image"] == sightings["image"].mode()[0]][:2]
        one, other = crops(crowded.assign(id=crowded.index))
        triplet = [one, one[::-1, ::-1].copy(), other]
        embed = guided(embed, clues_in_table("cattle"), triplet, "auto", QUIET)[0]

    def features(rows: pd.DataFrame, asked: Array) -> list[Features]:
        return list(level_features(crops(rows.iloc[asked]), embed))

    looks: Callable[..., object] | None = partial(partial, features) if length_px else None
    return scored(sightings, footprints, looks=looks)


def day(photo: Path, folder: Path) -> None:
    """Each animal has one 80 px patch of the photo, so appearance helps and is used in full."""
    os.environ["SKYFAUNA_CACHE"] = str(folder / "cache")
    sightings, photos = repeated(many_herds(2500, goat_tracks(1), 0), 9)
    for layer in (sightings, photos):
        layer["image"] = f"{folder}/" + layer["image"].str.replace("/", "-")
    for name in sightings["image"].unique():
        Path(name).symlink_to(photo.resolve())
    corners = np.random.default_rng(0).uniform(100, 3400, (len(sightings), 2))
    x, y = corners[sightings["animal"].factorize()[0]].T
    sightings.assign(x0=x, y0=y, x1=x + 80, y1=y + 80).to_file(folder / "sightings.gpkg")
    photos.to_file(folder / "photos.gpkg")
    print(len(sightings), "sightings in", sightings["image"].nunique(), "photos")
    decoded, opened = [], Photo.opened
    Photo.opened = lambda self, zoom: decoded.append(self.location) or opened(self, zoom)
    for n, name in enumerate(("without appearance", "with", "again, from the cache")):
        decoded.clear()
        start, files = time.process_time(), ("sightings.gpkg", f"{n}.gpkg", "photos.gpkg")
        api.link(*(folder / one for one in files), linking=LinkSettings(appearance=n > 0))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{name}: {time.process_time() - start:.0f} s of CPU, {peak_mb:.0f} MB at most,",
            f"{len(decoded)} decodes of {len({*decoded})} photos",
            flush=True,
        )


CONDITIONS = {
    "none": (None, False),
    "100": (100, False),
    "60": (60, False),
    "30": (30, False),
    "identical": (100, True),
}

if __name__ == "__main__":
    print(machine())
    if "day" in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            day(Path(sys.argv[-1]), Path(scratch))
        sys.exit()
    folders = [Path(one) for one in sys.argv[1:] if Path(one, "unireid.json").is_file()]
    embed = folders[0] if folders else Dino("auto", QUIET, EMBEDDED_PX)
    for name in [one for one in CONDITIONS if one in sys.argv] or CONDITIONS:
        show(name, pd.DataFrame(flight(seed, *CONDITIONS[name], embed) for seed in FLIGHTS))
