"""Build the tutorial's practice census: two mosaics, three beaches, past counts and true labels.

    ./run python tools/tutorial_census.py FOLDER

The mosaics are patchworks of the labelled elephant seal tiles (docs/credits.md), from the test
split, which no shipped model learnt from. The seals and their labels are real. The place, the
dates, the beaches and the past counts are made up, so the trend says nothing of any colony.
"""

import json
import os
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import PIL.Image
import rasterio
import shapely

DATA = Path(os.environ.get("SKYFAUNA_DATA", Path(__file__).parents[2] / "shared" / "data"))
DAYS = "2025-02-03", "2026-02-02"
BEACHES = "West Beach", "The Cove", "Long Point"
TILE_PX = 500  # the side of the data set's tiles
ACROSS = DOWN = 6  # tiles per beach, each way
CRS = "EPSG:32610"
# 2.5 cm per pixel, judged from the seals' lengths. The made-up position is in the open Pacific.
TRANSFORM = rasterio.Affine(0.025, 0, 400_000, 0, -0.025, 4_000_000)
PAST = "year,total\n2021,1130\n2022,1020\n2023,1090\n2024,960\n"


def build(folder: Path, source: Path = DATA / "detection" / "elephant-seals") -> None:
    coco = json.loads((source / "test.json").read_text())
    names = {one["id"]: one["name"] for one in coco["categories"]}
    tiles = iter(np.random.default_rng(0).permutation(coco["images"]))
    step, height = ACROSS * TILE_PX, DOWN * TILE_PX
    width, labels = len(BEACHES) * step, []
    (folder / "mosaics").mkdir(parents=True, exist_ok=True)
    for day in DAYS:
        rgb = np.zeros((height, width, 3), np.uint8)
        for beach, row, column in np.ndindex(len(BEACHES), DOWN, ACROSS):
            tile, x, y = next(tiles), beach * step + column * TILE_PX, row * TILE_PX
            rgb[y : y + TILE_PX, x : x + TILE_PX] = PIL.Image.open(source / tile["file_name"])
            for one in coco["annotations"]:
                if one["image_id"] == tile["id"]:
                    left, top, w, h = np.add(one["bbox"], (x, y, 0, 0))
                    label = names[one["category_id"]]
                    labels.append((f"mosaics/{day}.tif", left, top, left + w, top + h, label))
        shape = width, height, 3, CRS, TRANSFORM, "uint8"
        profile = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
        with rasterio.open(
            folder / "mosaics" / f"{day}.tif", "w", "GTiff", *shape, **profile
        ) as mosaic:
            mosaic.write(np.moveaxis(rgb, -1, 0))
    columns = ["image", "xmin", "ymin", "xmax", "ymax", "label"]
    pd.DataFrame(labels, columns=columns).to_csv(folder / "labels.csv", index=False)
    shapes = [
        shapely.box(*(TRANSFORM @ (x, height)), *(TRANSFORM @ (x + step, 0)))
        for x in range(0, width, step)
    ]
    beaches = geopandas.GeoDataFrame({"name": BEACHES}, geometry=shapes, crs=CRS)
    beaches.to_file(folder / "beaches.gpkg")
    (folder / "past-counts.csv").write_text(PAST)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
