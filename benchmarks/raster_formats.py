"""One mosaic of real seals, saved in several ways: does the count stay put?"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import data
from rasterio.warp import Resampling, calculate_default_transform, reproject

from skyfauna import api
from skyfauna.geometry import Array
from skyfauna.imagery.photo import Photo
from skyfauna.labels.coco import read_coco
from skyfauna.settings import DetectSettings

SIDE, UTM, SHIFT_PX = 5, "EPSG:32610", 170
GRID = rasterio.Affine(0.02, 0, 505_000, 0, -0.02, 4_205_000)


def save(path: Path, bands: Array, crs: str, grid: rasterio.Affine, **profile: object) -> Path:
    shape = bands.shape[::-1]
    with rasterio.open(
        path, "w", "GTiff", *shape, crs, grid, bands.dtype, photometric="rgb", **profile
    ) as out:
        out.write(bands)
    return path


def warped(path: Path, rgb: Array, crs: str) -> Path:
    bounds = rasterio.transform.array_bounds(*rgb.shape[1:], GRID)
    grid, width, height = calculate_default_transform(UTM, crs, *rgb.shape[:0:-1], *bounds)
    out = np.zeros((3, height, width), np.uint8)
    reproject(
        rgb, out, GRID, src_crs=UTM, dst_transform=grid, dst_crs=crs, resampling=Resampling.cubic
    )
    return save(path, out, crs, grid, nodata=0, tiled=True)


if __name__ == "__main__":
    coco = read_coco(data("detection", "harbor-seals", "test.json"))
    images = list(coco.image_ids)[: SIDE**2]
    tiles = np.reshape([Photo(image).decode() for image in images], (SIDE, SIDE, 500, 500, 3))
    rgb = np.ascontiguousarray(tiles.transpose(4, 0, 2, 1, 3).reshape(3, 500 * SIDE, -1))
    rgba = np.vstack([rgb, np.full_like(rgb[:1], 255)])
    padded = np.pad(rgba, ((0, 0), (SHIFT_PX, 0), (SHIFT_PX, 0)))
    shifted = GRID @ rasterio.Affine.translation(-SHIFT_PX, -SHIFT_PX)
    print("labelled:", coco.boxes["image"].isin(images).sum())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path in (
            save(folder / "utm-8-bit.tif", rgb, UTM, GRID, tiled=True),
            warped(folder / "epsg-4326.tif", rgb, "EPSG:4326"),
            warped(folder / "us-feet.tif", rgb, "EPSG:2226"),
            save(
                folder / "striped-16-bit-rgba.tif",
                rgba.astype("uint16") * 257,
                UTM,
                GRID,
                alpha="yes",
            ),
            save(folder / "grid-shifted.tif", padded, UTM, shifted, alpha="yes"),
        ):
            result = api.detect(
                [path], folder / "out.gpkg", DetectSettings(find=("harbor seal",), model="owlvit")
            )
            print(f"{path.stem}: {result.figures['detections']}", flush=True)
