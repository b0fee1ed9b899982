"""Write a simulated day's flight: 20 MP photos with a Phantom 4 Pro's tags, and their truth.

The ground is one flat world, a patchwork of real ground with no animals, at its own sharpness.
Test tiles of elephant seals lie on 1% of it. The seals do not move, and the camera looks straight
down and faces exactly north or south: only its tags are in error. In FOLDER:

    photos/             the JPEGs. A second run writes only those that are missing
    truth.json          COCO boxes, each with its `individual`; each photo's true centre and yaw;
                        and under `info`, the true counts
    animals.geojson     each seal's place
    study_area.geojson  an area that the photos cover completely
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import shapely
from common import data
from geopandas import GeoSeries
from PIL.ExifTags import IFD, Base
from scipy.signal import lfilter

from skyfauna.geometry import WGS84, Array, centred_in, centres, shared_areas, travel
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.raster import Raster
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX
from skyfauna.simulate.tags import drone_tags

WIDTH, HEIGHT = 5472, 3648
INLAND = "OSBS_029", "australia", "image_2000px", "image_rgb_mask"  # rasters of empty ground
SPECIES, GSD_M = "elephant seal", 0.025
FRAMES = 2000
FOCAL_MM, FOCAL_35MM, SENSOR_MM = 8.8, 24, 13.2  # the Phantom 4 Pro's
HEIGHT_M = GSD_M * WIDTH * FOCAL_MM / SENSOR_MM
STEP_PX, SPACING_PX = round(0.4 * HEIGHT), round(0.75 * WIDTH)  # 60% and 25% of overlap
INTERVAL_S, TURN_S, START = 3, 20, datetime(2026, 2, 1, 9)
CORNER = -122.3, 37.1  # longitude and latitude of the world's top left
SQUARE_PX, TILE_PX = 384, 500  # the sides of a square of ground, and of a tile of seals
SEAL_SHARE = 0.01  # of the area
LONE_SHARE = 0.1  # of the tiles of seals
MOST_IN_A_GROUP = 9  # tiles
JPEG_QUALITY = 85  # keeps a photo under 6 MB

# Standard deviations. All are guesses at a drone without RTK.
WANDER_PX = 25  # of the drone from its planned place
GPS_DRIFT_M, GPS_NOISE_M = 1.5, 0.5
GPS_MEMORY = 0.97  # the correlation of the drift from one photo to the next
YAW_NOISE_DEG, HEIGHT_NOISE_M = 1.5, 0.3
EXPOSURE_NOISE = 0.04  # as a share of the brightness
# Errors that every photo shares.
COMPASS_BIAS_DEG, TAKEOFF_BELOW_GROUND_M = 2.0, 3.0


@dataclass(frozen=True)
class Tile:
    """Real seals. Places, here and below, are in the world's pixels: east, then south."""

    bgr: Array
    place: Array
    seals: Array


def flight_plan(frames: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each photo's box, and its flight line. Even lines are flown north and odd ones south."""
    lines = max(round(np.sqrt(frames / 3.2)), 1)  # about a square: 25 lines of 80 for a day
    per_line = -(-frames // lines)
    line, step = np.divmod(np.arange(frames), per_line)
    row = np.where(line % 2, step, per_line - 1 - step)
    planned = np.column_stack([line * SPACING_PX, row * STEP_PX]) + SQUARE_PX
    corner = planned + rng.normal(0, WANDER_PX, planned.shape).round().astype(int)
    return np.hstack([corner, np.add(corner, (WIDTH, HEIGHT))]), line


def empty_pictures() -> list[Array]:
    files = json.loads(data("detection", "empty-ground", "test.json").read_bytes())["images"]
    photos = [data("detection", "empty-ground", image["file_name"]) for image in files]
    photos += sorted(data("flights", "brighton-beach", "photos").iterdir())
    pictures = [Photo(str(photo)).decode() for photo in photos]
    for name in INLAND:
        with (raster := Raster(str(data("rasters", f"{name}.tif")))).opened() as read:
            pixels = read(raster.whole, raster.whole.size)
            pictures.append(pixels.rgb)
    return [
        cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) for rgb in pictures if min(rgb.shape[:2]) >= SQUARE_PX
    ]


def seal_tiles(covered: shapely.Geometry, rng: np.random.Generator) -> list[Tile]:
    """Groups and lone seals. A tile recurs, flipped, only once all of its kind have been used."""
    boxes = read_coco(data("detection", "elephant-seals", "test.json")).boxes
    tiles = [(image, own[BOX].to_numpy()) for image, own in boxes.groupby("image")]
    wanted = max(round(SEAL_SHARE * covered.area / TILE_PX**2), 2)
    lone = max(round(LONE_SHARE * wanted), 1)
    cells: dict[tuple[int, int], tuple[str, Array]] = {}
    for alone, count in ((False, wanted - lone), (True, lone)):
        kind = [tile for tile in tiles if (len(tile[1]) == 1) == alone]
        waiting = np.resize(rng.permutation(len(kind)), count).tolist()
        while waiting:
            middle = rng.integers(np.array(covered.bounds[2:]) // TILE_PX)
            around = [tuple(middle + offset - 1) for offset in rng.permutation([*np.ndindex(3, 3)])]
            if any(cell in cells for cell in around):
                continue
            size = rng.integers(2, MOST_IN_A_GROUP + 1)
            for cell in [tuple(middle)] if alone else around[:size]:
                if waiting and covered.contains(shapely.Point(np.add(cell, 0.5) * TILE_PX)):
                    cells[cell] = kind[waiting.pop()]
    placed = []
    for cell, (image, boxes) in cells.items():
        bgr, seals, corner = Photo(image).decode()[..., ::-1], boxes.copy(), np.tile(cell, 2)
        if rng.integers(2):
            bgr, seals[:, [0, 2]] = bgr[:, ::-1], TILE_PX - seals[:, [2, 0]]
        if rng.integers(2):
            bgr, seals[:, [1, 3]] = bgr[::-1], TILE_PX - seals[:, [3, 1]]
        place = np.add(corner, (0, 0, 1, 1)) * TILE_PX
        placed.append(Tile(np.ascontiguousarray(bgr), place, seals + corner * TILE_PX))
    return placed


class World:
    def __init__(self, tiles: list[Tile]) -> None:
        self.tiles, self.pictures = tiles, empty_pictures()
        self.transposed = [cv2.transpose(picture) for picture in self.pictures]
        areas = np.cumsum([picture.size for picture in self.pictures])
        self.shares = areas / areas[-1]

    def square(self, column: int, row: int) -> Array:
        """Its source, its offset there and its turn depend on its place alone."""
        rng = np.random.default_rng([column, row])
        while True:
            pictures = self.transposed if rng.integers(2) else self.pictures
            picture = pictures[self.shares.searchsorted(rng.random())]
            y, x = rng.integers(np.subtract(picture.shape[:2], SQUARE_PX - 1))
            square = picture[y : y + SQUARE_PX, x : x + SQUARE_PX]
            if square[::32, ::32].any(2).mean() > 0.98:  # not a raster's black collar
                flip = int(rng.integers(-1, 3))
                return square if flip == 2 else cv2.flip(square, flip)

    def paint(self, box: Array) -> Array:
        """The ground in a photo's box, with north at the top."""
        picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)

        def paste(part: Array, x: int, y: int) -> None:
            x, y = x - box[0], y - box[1]
            part = part[max(-y, 0) : HEIGHT - y, max(-x, 0) : WIDTH - x]
            picture[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part

        first, last = box[:2] // SQUARE_PX, (box[2:] - 1) // SQUARE_PX
        for row in range(first[1], last[1] + 1):
            for column in range(first[0], last[0] + 1):
                paste(self.square(column, row), column * SQUARE_PX, row * SQUARE_PX)
        for tile in self.tiles:
            if shared_areas(tile.place, box):
                paste(tile.bgr, *tile.place[:2])
        return picture


def lonlat(pixels: Array) -> Array:
    return travel(*CORNER, pixels * (GSD_M, -GSD_M))


def headers(boxes: Array, lines: Array, rng: np.random.Generator) -> list[bytes]:
    """The start of each JPEG: its EXIF and XMP segments."""
    steps = rng.normal(0, GPS_DRIFT_M, (len(boxes), 2))
    steps[1:] *= np.sqrt(1 - GPS_MEMORY**2)
    error_m = lfilter([1], [1, -GPS_MEMORY], steps, axis=0) + rng.normal(
        0, GPS_NOISE_M, steps.shape
    )
    made = []
    for number, place in enumerate(lonlat(centres(boxes) + error_m / GSD_M)):
        line = int(lines[number])
        yaw = (180 * line + rng.normal(COMPASS_BIAS_DEG, YAW_NOISE_DEG) + 180) % 360 - 180
        height_m = rng.normal(HEIGHT_M + TAKEOFF_BELOW_GROUND_M, HEIGHT_NOISE_M)
        dji = {
            "RelativeAltitude": f"{height_m:+.2f}",
            "GimbalYawDegree": f"{yaw:+.1f}",
            "GimbalPitchDegree": "-90.0",
            "GimbalRollDegree": "+0.0",
            "FlightYawDegree": f"{yaw:+.1f}",
        }
        time = START + timedelta(seconds=number * INTERVAL_S + line * TURN_S)
        exif, xmp = drone_tags(time, tuple(place), FOCAL_35MM, dji)
        exif.update({Base.Make: "DJI", Base.Model: "FC6310", Base.ImageDescription: "Simulated"})
        exif[IFD.Exif] |= {Base.FocalLength: FOCAL_MM}
        segments = exif.tobytes(), b"http://ns.adobe.com/xap/1.0/\0" + xmp
        made.append(
            b"\xff\xd8" + b"".join(b"\xff\xe1" + (len(s) + 2).to_bytes(2) + s for s in segments)
        )
    return made


def write_truth(
    folder: Path, boxes: Array, lines: Array, seals: Array, covered: shapely.Geometry
) -> None:
    images, annotations = [], []
    for number, (box, (lon, lat)) in enumerate(zip(boxes, lonlat(centres(boxes)), strict=True), 1):
        yaw = 180 * int(lines[number - 1] % 2)
        image = {"id": number, "file_name": photo_name(number), "width": WIDTH, "height": HEIGHT}
        images.append(image | {"lon": lon, "lat": lat, "yaw_deg": yaw})
        for seal in np.flatnonzero(centred_in(seals, box)).tolist():
            ends = (seals[seal].reshape(2, 2) - box[:2]).clip(0, (WIDTH, HEIGHT))
            start, end = (WIDTH, HEIGHT) - ends[::-1] if yaw else ends
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
                | {"individual": seal + 1, "bbox": [*start.tolist(), *(end - start).tolist()]}
            )
    # 10 m inside the edge of the photos, which is more than their tags are out by.
    study = covered.simplify(8 * WANDER_PX).buffer(-10 / GSD_M, join_style="mitre")
    places = shapely.points(centres(seals))
    for name, shapes in (("animals", places), ("study_area", [study])):
        on_earth = GeoSeries(shapely.transform(shapes, lonlat), crs=WGS84)
        on_earth.to_file(folder / f"{name}.geojson")
    info = {
        "description": "Simulated, from real tiles. Seals cut by a tile's edge often have no box",
        "photographed": len({one["individual"] for one in annotations}),
        "covered_km2": covered.area * GSD_M**2 / 1e6,
        "in_study_area": int(study.contains(places).sum()),
        "study_area_km2": study.area * GSD_M**2 / 1e6,
    }
    truth = {"info": info, "images": images, "annotations": annotations}
    truth["categories"] = [{"id": 1, "name": SPECIES}]
    (folder / "truth.json").write_text(json.dumps(truth))


def photo_name(number: int) -> str:
    return f"photos/DJI_{number:04}.JPG"


def write_day(folder: Path, frames: int = FRAMES) -> Path:
    """Write whatever of the day is not yet in `folder`. Returns the path of truth.json."""
    truth = folder / "truth.json"
    if truth.exists() and (before := len(json.loads(truth.read_bytes())["images"])) != frames:
        sys.exit(f"{folder} holds a flight of {before} frames. Choose another folder.")
    missing = [n for n in range(frames) if not (folder / photo_name(n + 1)).exists()]
    if truth.exists() and not missing:
        return truth
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    boxes, lines = flight_plan(frames, rng)
    covered = shapely.union_all(shapely.box(*boxes.T))
    world, tags = World(seal_tiles(covered, rng)), headers(boxes, lines, rng)
    exposures = rng.normal(1, EXPOSURE_NOISE, frames)
    write_truth(folder, boxes, lines, np.vstack([tile.seals for tile in world.tiles]), covered)

    def write(number: int) -> None:
        picture = world.paint(boxes[number])
        cv2.convertScaleAbs(picture, picture, exposures[number])
        if lines[number] % 2:
            cv2.flip(picture, -1, picture)
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        (partial := folder / f"{number}.partial").write_bytes(tags[number] + jpeg[2:].tobytes())
        partial.replace(folder / photo_name(number + 1))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, missing))
    return truth


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=FRAMES)
    arguments = parser.parse_args()
    print(json.loads(write_day(arguments.folder, arguments.frames).read_bytes())["info"])
