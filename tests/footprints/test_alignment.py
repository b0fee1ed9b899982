from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest

from helpers import HOME, NADIR, Heard, centres, coco, footprints, metres_from, photo, read
from skyfauna import api
from skyfauna.simulate.pictures import pasture

STATIONS = [(east, north) for east in (0, 15) for north in (0, 8, 16, 24)[:: -1 if east else 1]]


@pytest.fixture(scope="module")
def meadow():
    return pasture(np.random.default_rng(0), (1100, 1100), 0.05)


def fly(folder, picture_at, tags=lambda n: NADIR, gps_error_m=0.0):
    rng = np.random.default_rng(1)
    for n, (east, north) in enumerate(STATIONS):
        rgb = np.ascontiguousarray(picture_at(n, 20 * east, 600 - 20 * north))
        photo(
            folder / f"{n}.jpg",
            *rng.normal((east, north), gps_error_m),
            3 * n,
            tags=tags(n),
            rgb=rgb,
        )
    return footprints(folder, align=True)


def test_wrong_yaw_and_height_are_repaired(meadow, tmp_path):
    def tags(n):
        return NADIR | {"RelativeAltitude": 36, "GimbalYawDegree": 180 if n > 3 else 8}

    layer = fly(tmp_path / "p", lambda n, x, y: meadow[y : y + 400, x : x + 600], tags, 0.3)
    assert layer["yaw_deg"].to_numpy() == pytest.approx(0, abs=3.5)
    assert layer["height_m"].to_numpy() == pytest.approx(30, rel=0.05)
    errors = np.linalg.norm(centres(layer) - STATIONS, axis=1)
    assert errors.max() < 1 < layer["error_m"].min()
    assert layer["block_error_m"].max() < 0.3


@pytest.mark.parametrize("scene", ["snow", "waves", "dust on the sensor"])
def test_tags_are_kept_where_there_is_no_ground_to_match(scene, meadow, tmp_path):
    pictures = {
        "snow": lambda n, x, y: np.full((400, 600, 3), 240, "uint8"),
        "waves": lambda n, x, y: pasture(np.random.default_rng(n), (400, 600), 0.05),
        "dust on the sensor": lambda n, x, y: cv2.add(meadow[:400, :600], n),
    }
    layer = fly(tmp_path / "p", pictures[scene])
    assert layer["block"].isna().all()
    assert metres_from(HOME, layer[["lon", "lat"]]) == pytest.approx(np.array(STATIONS), abs=0.01)
    assert layer["error_m"].min() > 2


def test_real_tie_points_land_within_the_stated_errors(data, tmp_path):
    flight = data / "flights" / "brighton-beach"
    ties = pd.read_csv(flight / "tiepoints.csv").sort_values("image", ignore_index=True)
    boxes = {
        name: [(x - 1, y - 1, x + 1, y + 1) for x, y in rows[["px", "py"]].to_numpy()]
        for name, rows in ties.groupby("image")
    }
    api.footprints([flight / "photos"], tmp_path / "f.gpkg")
    api.import_labels(
        coco(tmp_path / "t.json", boxes), tmp_path / "t.gpkg", tmp_path / "f.gpkg", reporter=Heard()
    )
    landed = (
        read(tmp_path / "t.gpkg", "detections").to_crs(32615).centroid.get_coordinates().to_numpy()
    )
    errors = np.linalg.norm(landed - ties[["x", "y"]].to_numpy(), axis=1)
    same = ties.groupby(["x", "y", "z"]).indices.values()
    apart = [
        np.linalg.norm(landed[a] - landed[b]) for rows in same for a, b in combinations(rows, 2)
    ]
    assert np.median(errors) < 2.0
    assert np.percentile(errors, 90) < 3.0
    assert np.median(apart) < 0.3
    claimed = read(tmp_path / "f.gpkg", "footprints")["error_m"].median()
    assert 0.7 < np.sqrt(np.mean(errors**2) / 2) / claimed < 1.3
