"""Small inputs whose right answers can be worked out by hand."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyogrio
import rasterio
from pyproj import Geod

from skyfauna import api
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.events import Reporter
from skyfauna.hub import fetch
from skyfauna.settings import DetectSettings, FootprintSettings
from skyfauna.simulate.pictures import animal, paint, pasture
from skyfauna.simulate.tags import save_photo

ROOT = Path(__file__).parents[1]
GEOD = Geod(ellps="WGS84")
HOME, NOON = (9.0, 47.0), datetime(2026, 6, 14, 12)
UTM = rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 5_200_000)
# A 3:2 photo at 36 mm equivalent is as wide on the ground as the camera is high.
NADIR = {"RelativeAltitude": 30, "GimbalYawDegree": 0, "GimbalPitchDegree": -90}
RED, GRASS = (230, 20, 20), (70, 130, 60)


class RedBlobs(Detector):
    """A detector that finds each patch of red."""

    name = model_hash = "red blobs"
    threshold, tile_px, animal_px, pixel_scale = 0.5, 200, 30, 1.0
    score = 0.9

    def __init__(self):
        self.tiles = []

    def load(self):
        return Capacity(batch_size=3)

    def detect(self, tiles):
        self.tiles += tiles
        return [self._boxes(tile.rgb.astype(int)) for tile in tiles]

    def _boxes(self, rgb):
        red = (rgb[..., 0] - rgb[..., 1] > 75).astype(np.uint8)
        boxes = cv2.connectedComponentsWithStats(red, connectivity=4)[2][1:, :4].astype(float)
        boxes[:, 2:] += boxes[:, :2]
        return Boxes(boxes, np.full(len(boxes), self.score), np.zeros(len(boxes), int))


class Heard(Reporter):
    def __init__(self):
        self.warnings, self.steps, self.notes = [], [], []

    def progress(self, stage, done, total):
        self.steps.append((stage, done, total))

    def note(self, message, **figures):
        self.notes.append((message, figures))

    def warning(self, message):
        self.warnings.append(message)

    def __contains__(self, words):
        return any(words in message for message in self.warnings)


class Stopping(Heard):
    """Interrupts a training run at a step."""

    def __init__(self, step):
        super().__init__()
        self._step = step

    def progress(self, stage, done, total):
        if stage.startswith("Training") and done == self._step:
            raise KeyboardInterrupt


def field(width, height, boxes=()):
    rgb = np.full((height, width, 3), GRASS, np.uint8)
    for x0, y0, x1, y1 in boxes:
        rgb[y0:y1, x0:x1] = RED
    return rgb


def raster(path, values, crs="EPSG:32632", transform=UTM, **profile):
    values = np.moveaxis(np.atleast_3d(values), -1, 0)
    count, height, width = values.shape
    driver = profile.pop("driver", "GTiff")
    shape = width, height, count
    with rasterio.open(path, "w", driver, *shape, crs, transform, values.dtype, **profile) as out:
        out.write(values)
    return path


def place(east=0.0, north=0.0, origin=HOME):
    return GEOD.fwd(*origin, np.degrees(np.arctan2(east, north)), np.hypot(east, north))[:2]


def metres_from(origin, lonlat):
    lon, lat = np.asarray(lonlat, float).reshape(-1, 2).T
    bearing, _, metres = GEOD.inv(
        np.full_like(lon, origin[0]), np.full_like(lon, origin[1]), lon, lat
    )
    return (
        np.column_stack([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
        * metres[:, None]
    )


def centres(layer, origin=HOME):
    """Metres east and north of `origin`."""
    points = geopandas.GeoSeries([shape.centroid for shape in layer.geometry], crs=layer.crs)
    return metres_from(origin, points.to_crs(4326).get_coordinates())


def photo(path, east=0.0, north=0.0, seconds=0, boxes=(), tags=NADIR, **changes):
    """600 x 400 pixels of 5 cm each, with north up, unless changed."""
    details = {
        "rgb": field(600, 400, boxes),
        "time": NOON + timedelta(seconds=seconds),
        "lonlat": place(east, north),
        "focal_35mm": 36,
        "dji": tags,
    }
    save_photo(path, **details | changes)
    return path


def read(path, layer):
    return geopandas.read_file(path, layer=layer)


def edit(path, statement):
    """As QGIS would. The spatial index's triggers need functions that plain SQLite lacks."""
    with closing(sqlite3.connect(path)) as database, database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(name, 1, lambda geometry: 0)
        database.execute(statement)


def append(verdicts, survey):
    """As pasting a colleague's rows into the reviews table would."""
    pyogrio.write_dataframe(verdicts, survey, layer="reviews", append=True)


def footprints(folder, heard=None, **settings):
    output = folder.parent / f"{folder.name}-footprints.gpkg"
    api.footprints(
        [folder], output, FootprintSettings(**{"align": False} | settings), heard or Heard()
    )
    return read(output, "footprints")


def detect(source, output, heard=None, **settings):
    detection = DetectSettings(**{"find": ("seal",)} | settings)
    sources = source if isinstance(source, list) else [source]
    api.detect(sources, output, detection, FootprintSettings(align=False), heard or Heard())
    return read(output, "detections")


def pixel_boxes(layer):
    return np.array(sorted(layer[["x0", "y0", "x1", "y1"]].to_numpy().round().tolist()))


def coco(path, boxes_by_image, label="seal", **image):
    images = [{"id": 10 + n, "file_name": name, **image} for n, name in enumerate(boxes_by_image)]
    annotations = [
        {"image_id": 10 + n, "category_id": 7, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for n, boxes in enumerate(boxes_by_image.values())
        for x0, y0, x1, y1 in boxes
    ]
    content = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 7, "name": label}],
    }
    path.write_text(json.dumps(content))
    return path


def seal_mosaic(data, folder, across=2, down=2, split="val"):
    """Real harbor seal tiles as one GeoTIFF of 2 cm pixels, and its labels as a COCO file."""
    source = data / "detection" / "harbor-seals"
    labels = json.loads((source / f"{split}.json").read_text())
    rgb, boxes = np.zeros((500 * down, 500 * across, 3), np.uint8), []
    for n, image in enumerate(labels["images"][: across * down]):
        y, x = 500 * (n // across), 500 * (n % across)
        rgb[y : y + 500, x : x + 500] = cv2.imread(str(source / image["file_name"]))[..., ::-1]
        own = (one["bbox"] for one in labels["annotations"] if one["image_id"] == image["id"])
        boxes += [(x + a, y + b, x + a + w, y + b + h) for a, b, w, h in own]
    transform = rasterio.Affine(0.02, 0, 500_000, 0, -0.02, 5_200_000)
    return raster(folder / "seals.tif", rgb, transform=transform), coco(
        folder / "seals.json", {"seals.tif": boxes}
    )


def labels_of(simulated, path, numbers):
    content = json.loads((simulated / "truth.json").read_text())
    images = [image for image in content["images"] if image["id"] in numbers]
    content["images"] = [
        image | {"file_name": str(simulated / image["file_name"])} for image in images
    ]
    content["annotations"] = [one for one in content["annotations"] if one["image_id"] in numbers]
    path.write_text(json.dumps(content))
    return path


def tiny_bert(folder):
    """Random weights, with the real vocabulary."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(hidden_size=128, initializer_range=0.2, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(fetch("bert-tokenizer", Heard()) / name, folder)
    return folder


def portraits(folder, individuals, each, seed=0):
    """Simulated cattle from any heading. An individual has the same coat whatever the seed."""
    rng = np.random.default_rng(seed)
    for who in individuals:
        coat = animal(np.random.default_rng(100 + who))
        (folder / f"{who:03}").mkdir(parents=True)
        for n in range(each):
            rgb = pasture(rng, (128, 128), 0.02)
            paint(rgb, coat, (64, 64), 115, rng.uniform(0, 6.3))
            cv2.imwrite(str(folder / f"{who:03}" / f"{n}.jpg"), rgb[..., ::-1])
    return folder
