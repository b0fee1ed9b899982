"""Download the imagery in sources.toml, and cut the empty ground into tiles.

Usage: gather.py FOLDER. Git clones go to FOLDER/clones, and the training data to FOLDER/ground and
FOLDER/animals.
"""

import fnmatch
import io
import json
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import geopandas
import numpy as np
import pandas as pd
from corpus import DATA

from skyfauna.detect.tiles import Tiling
from skyfauna.geometry import Array
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Window, resized

_TILE_PX = 512  # pixels per side of a saved tile. A guess
_TILES = 160  # tiles per source by default, few enough that all sources fit in memory
_ZOOMS = 1, 0.4  # saved pixels per source pixel, to imitate two flight heights. Guesses
_CLEAR_PX = 120  # source pixels kept clear around a known animal, for its body and shadow. A guess
_LARGEST_MB = 4 * 1.048576  # 4 MiB: the shipped weights were trained without larger files


@dataclass(frozen=True)
class Clone:
    folder: Path
    commit: str

    def git(self, *arguments: str) -> bytes:
        command = ["git", "-C", str(self.folder), *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def read(self, name: str) -> bytes:
        return self.git("show", f"{self.commit}:{name}")

    def matching(self, patterns: str | list[str]) -> list[str]:
        rows = [
            row.split(None, 4)
            for row in self.git("ls-tree", "-rlz", self.commit).decode().split("\0")
            if row
        ]
        names = [row[4] for row in rows if row[3].isdigit() and int(row[3]) < _LARGEST_MB * 1e6]
        return [
            name
            for pattern in np.atleast_1d(patterns)
            for name in sorted(fnmatch.filter(names, pattern))
        ]

    def picture(self, name: str) -> Array | None:
        return cv2.imdecode(np.frombuffer(self.read(name), np.uint8), cv2.IMREAD_COLOR)


def clone_of(source: dict[str, Any], folder: Path) -> Clone:
    place = folder / "clones" / source["repo"]
    if not place.exists():
        command = ["git", "clone", "--bare", f"https://github.com/{source['repo']}", str(place)]
        subprocess.run(command, check=True)
    return Clone(place, source["commit"])


@cache
def _elephant_table(clone: Clone, kind: str) -> pd.DataFrame:
    files = (io.BytesIO(clone.read(f"AED/{part}_{kind}.csv")) for part in ("training", "test"))
    return pd.concat(pd.read_csv(file, header=None, index_col=0) for file in files)


def _elephants(clone: Clone, name: str) -> Array | None:
    """Elephants' positions, as shares of the frame's size. None for a test split's flight."""
    tested = json.loads((DATA / "detection/elephants/test.json").read_bytes())["images"]
    frame = Path(name).stem
    sortie, width, height = _elephant_table(clone, "images").loc[frame].iloc[:3]
    if sortie in {image["flight"] for image in tested}:
        return None
    return _elephant_table(clone, "elephants").loc[[frame]].to_numpy(float) / (width, height)


def _people(clone: Clone, name: str) -> Array | None:
    """None for a frame with a person in it, since a warm body is not empty ground."""
    labels = clone.read(name.replace("JPEGImages", "Annotations").replace(".jpg", ".xml"))
    return (
        None
        if any(word in labels for word in (b"Person", b"Bicycle", b"DontCare"))
        else np.empty((0, 2))
    )


_AVOID: dict[str, Callable[[Clone, str], Array | None]] = {
    "elephants": _elephants,
    "people": _people,
}


def _tiles(picture: Array, animals: Array) -> Iterator[tuple[Window, tuple[int, int]]]:
    """Tiles clear of animals. Coarser ones are repeated, so that they are drawn more often."""
    size = picture.shape[1::-1]
    for zoom in _ZOOMS[: 1 + (min(size) > 2 * _TILE_PX)]:
        for tile in Tiling(size, (round(_TILE_PX / zoom),) * 2, 0, _TILE_PX):
            low, high = np.add(tile.window[:2], -_CLEAR_PX), np.add(tile.window[2:], _CLEAR_PX)
            if not ((animals * size > low) & (animals * size < high)).all(1).any():
                yield from [(tile.window, tile.size)] * round(1 / zoom)


def cut_ground(source: dict[str, Any], clone: Clone, folder: Path) -> None:
    avoid = _AVOID.get(source.get("avoid", ""), lambda *_: np.empty((0, 2)))
    frames: dict[str, tuple[str, Array]] = {}
    for name in clone.matching(source["files"])[:: source.get("step", 1)]:
        if Path(name).name not in frames and (animals := avoid(clone, name)) is not None:
            frames[Path(name).name] = name, animals
    rng, each = np.random.default_rng(0), -(-source.get("tiles", _TILES) // len(frames))
    folder.mkdir(parents=True)
    for frame, (name, animals) in enumerate(frames.values()):
        if (picture := clone.picture(name)) is None:
            continue
        tiles = list(_tiles(picture, animals))
        chosen = list(dict.fromkeys(tiles[number] for number in rng.permutation(len(tiles))))
        for number, (window, size) in enumerate(chosen[:each]):
            part = resized(picture[window.y0 : window.y1, window.x0 : window.x1], size)
            cv2.imwrite(str(folder / f"{frame:03}_{number:02}.jpg"), part)


def _yolo_boxes(clone: Clone, name: str, size: tuple[int, ...]) -> Array:
    text = clone.read(name.replace("/images/", "/labels/").removesuffix("jpg") + "txt")
    rows = np.array(text.split(), float).reshape(-1, 5)[:, 1:] * np.tile(size, 2)
    return np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, 2:]])


def _shapefile_boxes(clone: Clone, name: str, _: tuple[int, ...]) -> Array:
    """COCO boxes from a shapefile whose coordinates are pixels, with y upward."""
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("shp", "shx", "dbf"):
            data = clone.read(f"{name.removesuffix('.png')}_annotations.{suffix}")
            Path(folder, f"labels.{suffix}").write_bytes(data)
        x0, y0, x1, y1 = geopandas.read_file(Path(folder, "labels.shp")).bounds.to_numpy().T
    return np.column_stack([x0, -y1, x1 - x0, y1 - y0])


def copy_animals(source: dict[str, Any], clone: Clone, folder: Path) -> None:
    """Copy a source's labelled images into `folder`, as a COCO data set."""
    boxes_of = {"yolo": _yolo_boxes, "shapefile": _shapefile_boxes}[source["labels"]]
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number, name in enumerate(clone.matching(source["files"])):
        (path := folder / f"{number:03}{Path(name).suffix}").write_bytes(clone.read(name))
        images.append({"id": number, "file_name": path.name})
        boxes = boxes_of(clone, name, Photo(str(path)).whole.size)
        annotations += [{"image_id": number, "bbox": box} for box in boxes.tolist()]
    (folder / "train.json").write_text(json.dumps({"images": images, "annotations": annotations}))


def main(folder: Path) -> None:
    sources = tomllib.loads(Path(__file__).with_name("sources.toml").read_text(encoding="utf-8"))
    for kind, prepare in (("ground", cut_ground), ("animals", copy_animals)):
        for name, source in sources[kind].items():
            if not (place := folder / kind / name).exists():
                prepare(source, clone_of(source, folder), place)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
