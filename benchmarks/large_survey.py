"""A survey of 20 MP frames, put together from real tiles. Animals' tiles cover at most 5% of it.

Each frame is a patchwork of one habitat: box-free squares of that set's train tiles, or the
animal-free rasters and Brighton Beach. Squares recur, turned and mirrored. No animal recurs.
"""

import json
from pathlib import Path

import cv2
import numpy as np
from common import DATA, SEALS, data

from skyfauna.geometry import Array, shared_areas
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.raster import Raster
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX

WIDTH, HEIGHT, SQUARE, SLOT = 5472, 3648, 304, 660
SHARE, RIM, MOST_IN_A_GROUP = 0.05, 40, 8
INLAND = "OSBS_029", "australia", "image_2000px", "image_rgb_mask"


def tiles_of(name: str, split: str) -> list[tuple[str, Array]]:
    # ice-seals has no val split.
    labels = DATA / "detection" / name / f"{split}.json"
    coco = read_coco(labels if labels.exists() else data("detection", name, "train.json"))
    return [(image, own[BOX].to_numpy()) for image, own in coco.boxes.groupby("image")]


def bare_squares(name: str, rng: np.random.Generator) -> list[Array]:
    """Clear of the tiles' edges, where cut animals have no box."""
    squares = []
    for image, boxes in tiles_of(name, "train"):
        photo = Photo(image)
        starts = rng.integers(RIM, min(photo.whole.size) - SQUARE - RIM, (40, 2))
        for x, y in starts:
            if not shared_areas(np.array([x, y, x + SQUARE, y + SQUARE]), boxes).any():
                squares.append(photo.decode()[y : y + SQUARE, x : x + SQUARE].copy())
                break
    return squares


def other_squares() -> list[Array]:
    photos = sorted(data("flights", "brighton-beach", "photos").iterdir())
    pictures = [Photo(str(photo)).decode() for photo in photos]
    for name in INLAND:
        with (raster := Raster(str(data("rasters", f"{name}.tif")))).opened() as read:
            pictures.append(read(raster.whole, raster.whole.size).rgb)
    return [
        rgb[y : y + SQUARE, x : x + SQUARE]
        for rgb in pictures
        for y in range(0, rgb.shape[0] - SQUARE, SQUARE)
        for x in range(0, rgb.shape[1] - SQUARE, SQUARE)
    ]


def patchwork(squares: list[Array], rng: np.random.Generator) -> Array:
    def one() -> Array:
        return np.rot90(squares[rng.integers(len(squares))], rng.integers(4))[
            :: rng.choice([1, -1])
        ]

    return np.vstack(
        [np.hstack([one() for _ in range(WIDTH // SQUARE)]) for _ in range(HEIGHT // SQUARE)]
    )


def write_survey(folder: Path, frames: int, split: str) -> Path:
    """The photos, and a COCO file whose categories say which set each animal is from."""
    if (labels := folder / "labels.json").exists():
        return labels
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    rng, habitats = np.random.default_rng(0), [*SEALS, "other"]
    grounds = {name: bare_squares(name, rng) for name in SEALS} | {"other": other_squares()}
    print("Squares of ground:", {name: len(own) for name, own in grounds.items()})
    slots = [(x, y) for y in range(0, HEIGHT - SLOT, SLOT) for x in range(0, WIDTH - SLOT, SLOT)]
    placed: list[dict[int, tuple[str, Array]]] = [{} for _ in range(frames)]
    room = SHARE * frames * WIDTH * HEIGHT
    for kind, name in reversed(list(enumerate(SEALS))):
        tiles = tiles_of(name, split)
        area = np.prod(Photo(tiles[0][0]).whole.size)
        taken = rng.permutation(len(tiles))[: int(room / (kind + 1) / area)].tolist()
        room -= area * len(taken)
        while taken:
            frame, first = rng.choice(range(kind, frames, len(habitats))), rng.integers(len(slots))
            for slot in range(first, min(first + rng.integers(MOST_IN_A_GROUP) + 1, len(slots))):
                if taken and slot not in placed[frame]:
                    placed[frame][slot] = tiles[taken.pop()]
    images, animals = [], []
    for frame, own in enumerate(placed):
        rgb = patchwork(grounds[habitats[kind := frame % len(habitats)]], rng)
        for slot, (image, boxes) in own.items():
            tile, (x, y) = Photo(image).decode(), slots[slot] + rng.integers(20, size=2)
            rgb[y : y + len(tile), x : x + len(tile)] = tile
            for x0, y0, x1, y1 in (boxes + np.tile((x, y), 2)).tolist():
                box = [x0, y0, x1 - x0, y1 - y0]
                animals.append({"image_id": frame, "category_id": kind, "bbox": box})
        images.append({"id": frame, "file_name": f"photos/{frame:03}.jpg"})
        cv2.imwrite(str(folder / images[-1]["file_name"]), rgb[..., ::-1])
    print(f"{len(animals)} animals, in {SHARE - room / (frames * WIDTH * HEIGHT):.1%} of the area")
    categories = [{"id": kind, "name": name} for kind, name in enumerate(SEALS)]
    labels.write_text(
        json.dumps({"images": images, "annotations": animals, "categories": categories})
    )
    return labels
