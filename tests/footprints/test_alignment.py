import weakref
from itertools import combinations, pairwise

import cv2
import numpy as np
import pandas as pd
import pytest

from helpers import HOME, NADIR, Heard, centres, coco, footprints, metres_from, photo, read
from skyfauna import api
from skyfauna.footprints import adjustment, matcher, tie_points
from skyfauna.footprints.shot import Shot
from skyfauna.simulate.pictures import pasture

STATIONS = [(east, north) for east in (0, 15) for north in (0, 8, 16, 24)[:: -1 if east else 1]]


@pytest.fixture(scope="module")
def meadow():
    return pasture(np.random.default_rng(0), (1100, 1100), 0.05)


def fly(folder, picture_at, tags=lambda n: NADIR, gps_error_m=0.0, reporter=None):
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
    return footprints(folder, reporter or Heard(), align=True)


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


def test_each_photo_is_decoded_once_and_each_step_reports_progress(meadow, tmp_path, monkeypatch):
    decoded, decode = [], tie_points.Photo.decode
    monkeypatch.setattr(
        tie_points.Photo,
        "decode",
        lambda self, px: decoded.append(self.location) or decode(self, px),
    )
    layer = fly(
        tmp_path / "p",
        lambda n, x, y: meadow[y : y + 400, x : x + 600],
        reporter=(heard := Heard()),
    )
    assert layer["block"].notna().all()
    assert len(decoded) == len(set(decoded)) == len(STATIONS)
    for stage in ("Checking heights", "Matching photos", "Checking matches", "Aligning photos"):
        steps = [(done, total) for name, done, total in heard.steps if name == stage]
        assert len(steps) > 4
        assert steps[-1][0] == steps[-1][1]


def test_a_photo_that_is_cut_short_is_named_and_the_rest_are_aligned(meadow, tmp_path):
    fly(tmp_path / "p", lambda n, x, y: meadow[y : y + 400, x : x + 600])
    (cut := tmp_path / "p" / "1.jpg").write_bytes(cut.read_bytes()[:5000])
    layer = footprints(tmp_path / "p", align=True)
    assert "cannot be read" in layer["problem"][1]
    assert layer["block"].notna().tolist() == [n != 1 for n in range(len(STATIONS))]


def test_the_adjustment_is_the_same_however_its_ties_are_divided(meadow, tmp_path, monkeypatch):
    whole = fly(tmp_path / "p", lambda n, x, y: meadow[y : y + 400, x : x + 600], gps_error_m=0.5)
    monkeypatch.setattr(adjustment, "_TIES_AT_ONCE", 97)
    in_parts = footprints(tmp_path / "p", align=True)
    assert centres(in_parts) == pytest.approx(centres(whole), abs=1e-4)
    assert centres(whole) != pytest.approx(
        centres(footprints(tmp_path / "p", align=False)), abs=0.1
    )


def test_reduced_photos_that_face_opposite_ways_tie_at_the_same_points(meadow, tmp_path):
    rgb = cv2.resize(meadow[:300, :450], (2700, 1800), interpolation=cv2.INTER_CUBIC)
    here, there = tie_points.ties(
        tie_points.features_of(str(photo(tmp_path / "a.jpg", rgb=rgb))),
        tie_points.features_of(str(photo(tmp_path / "b.jpg", rgb=cv2.flip(rgb, -1)))),
    )
    assert np.median(here + there, axis=0) == pytest.approx((2700, 1800), abs=0.5)


def test_few_photos_features_are_held_even_when_a_site_is_flown_twice(monkeypatch):
    class Features:
        pass

    alive, most = weakref.WeakSet(), []

    def features_of(image):
        alive.add(made := Features())
        most.append(len(alive))
        return made

    monkeypatch.setattr(matcher, "features_of", features_of)
    monkeypatch.setattr(matcher, "ties", lambda a, b: "tied")
    first, second = ([Shot(f"{flight}{n:03}") for n in range(500)] for flight in "ab")
    pairs = [*pairwise(first), *pairwise(second), *zip(first, second, strict=True)]
    assert matcher.Matcher().match(pairs, "Matching", Heard()) == ["tied"] * len(pairs)
    assert len(most) == 1000
    assert max(most) < 30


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
