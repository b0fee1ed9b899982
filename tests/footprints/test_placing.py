import numpy as np
import pandas as pd
import pytest
from rasterio import Affine

from helpers import NADIR, Heard, footprints, photo, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import FootprintSettings

RTK = NADIR | {"AbsoluteAltitude": 590, "RtkFlag": 50}
ALTITUDE_ONLY = {"AbsoluteAltitude": 540, "GimbalYawDegree": 0, "GimbalPitchDegree": -90}


@pytest.fixture
def dem(tmp_path):
    flat = np.full((100, 100), 500, "float32")
    return raster(tmp_path / "dem.tif", flat, "EPSG:4326", Affine(1e-4, 0, 8.995, 0, -1e-4, 47.005))


@pytest.mark.parametrize(
    ("tags", "settings", "height_m"),
    [
        (NADIR, {}, 30),
        (NADIR, {"height": 55}, 55),
        (NADIR, {"dem": True, "takeoff_elevation": 520}, 50),
        (NADIR, {"ground_elevation": 0, "takeoff_elevation": 25}, 55),
        (NADIR | {"AbsoluteAltitude": 536}, {"dem": True}, 36),
        (ALTITUDE_ONLY, {"ground_elevation": 480}, 60),
        (RTK, {"dem": True, "geoid_height": 48}, 42),
        (RTK, {"dem": True, "ground_datum": "ellipsoid"}, 90),
        (ALTITUDE_ONLY, {"dem": True, "ground_datum": "ellipsoid", "geoid_height": 48}, 88),
    ],
)
def test_take_off_sea_level_and_ellipsoid_are_kept_apart(tags, settings, height_m, dem, tmp_path):
    photo(tmp_path / "p" / "a.jpg", tags=tags)
    (row,) = footprints(
        tmp_path / "p", **settings | {"dem": dem if "dem" in settings else None}
    ).itertuples()
    assert row.height_m == pytest.approx(height_m)
    assert row.gsd_m == pytest.approx(height_m / 600, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "with_dem", "cause"),
    [
        ({"tags": {"GimbalYawDegree": 0}}, False, "no height. Give --height"),
        ({"tags": ALTITUDE_ONLY}, False, "altitude but no height above the ground"),
        ({"tags": RTK}, True, "Give --geoid-height"),
        ({}, True, "only a height above take-off"),
        ({"east": 5000}, True, "outside the elevation model"),
        ({"tags": NADIR | {"RelativeAltitude": -3}}, False, "comes to -3.0 m"),
        ({"focal_35mm": None}, False, "focal length is not recorded"),
        ({"tags": {"RelativeAltitude": 30}}, False, "heading is not recorded"),
        ({"tags": NADIR | {"Bad<": 1}}, False, "XMP is damaged"),
    ],
)
def test_nothing_missing_is_guessed(changes, with_dem, cause, dem, tmp_path):
    photo(tmp_path / "p" / "a.jpg", **changes)
    with pytest.raises(UserError, match=rf"a\.jpg: .*{cause}"):
        footprints(tmp_path / "p", dem=dem if with_dem else None)


def lawnmower(folder, spacings, noise_m=0.0, step_m=5, tags=NADIR):
    """Lines of 12 photos flown north and south, with one photo in each turn."""
    rng, count = np.random.default_rng(0), 0
    for line, east in enumerate(np.cumsum([0, *spacings])):
        norths = (np.arange(12) * step_m)[:: -1 if line % 2 else 1]
        turn = [(east + spacings[line] / 2, norths[-1])] if line < len(spacings) else []
        for at in [*((east, north) for north in norths), *turn]:
            count += 1
            photo(folder / f"{count:03}.jpg", *at + rng.normal(0, noise_m, 2), 2 * count, tags=tags)


@pytest.mark.parametrize("noise_m", [0, 0.8])
def test_lines_and_turns_come_from_the_track(noise_m, tmp_path):
    lawnmower(tmp_path / "p", [18, 18], noise_m)
    assert (
        footprints(tmp_path / "p")["line"].fillna(0).tolist()
        == [1] * 12 + [0] + [2] * 12 + [0] + [3] * 12
    )


def test_a_camera_with_no_compass_faces_the_way_it_travels(tmp_path):
    lawnmower(tmp_path / "p", [18], tags={"RelativeAltitude": 30})
    layer = footprints(tmp_path / "p", heard := Heard(), mount_yaw=90)
    assert layer["yaw_deg"].iloc[[3, 20]].tolist() == pytest.approx([90, -90], abs=0.1)
    assert "direction of travel" in heard


def test_area_overlap_and_gaps_are_measured(tmp_path):
    for n, (east, north) in enumerate((e, 10 * k) for e in (0, 21, 61) for k in range(10)):
        photo(tmp_path / "p" / f"{n:02}.jpg", east, north, 2 * n)
    result = api.footprints([tmp_path / "p"], tmp_path / "a.gpkg", FootprintSettings(align=False))
    assert result.figures["covered_m2"] == pytest.approx((51 + 30) * 110, rel=0.005)
    assert result.figures["forward_overlap"] == pytest.approx(0.5, abs=0.01)
    assert result.figures["side_overlap"] == pytest.approx(0.3, abs=0.01)
    (gap,) = read(tmp_path / "a.gpkg", "gaps").itertuples()
    assert gap.area_m2 == pytest.approx(10 * 110, rel=0.15)


def test_a_pause_starts_an_occasion_and_a_stray_position_is_named(tmp_path):
    for n in range(5):
        photo(tmp_path / "p" / f"{n}.jpg", 0, 9e5 if n == 2 else 10 * n, 2 * n)
    photo(tmp_path / "p" / "next day.jpg", seconds=86_400)
    layer = footprints(tmp_path / "p")
    assert layer["occasion"].tolist() == [1] * 5 + [2]
    assert layer["problem"].dropna().to_dict() == {
        2: "its GPS position is 900 km from the rest of the flight"
    }


# Widths on the ground are height x sensor width / focal length, from the makers' data sheets.
MAKERS = {
    "0007f2e2": {"lon": -118.1829, "height_m": 25.4, "pitch_deg": -57.2},  # altitude of 118,000 km
    "003431ad": {"height_m": 103.7, "yaw_deg": -179.6},  # XMP inside the EXIF
    "0412a3a0": {"height_m": 50.1, "focal_px": 1000 * 3.61 / 6.17},
    "0a7da7e9": {"lon": -84.86395, "gsd_m": 73 * 8.8 / 8.8 / 912},  # a 4:3 crop of a 3:2 sensor
    "11038062": "altitude but no height",
    "Anafi.jp": "0°, 0°",
    "Bebop_2.": "fisheye",
    "calib.jp": {"focal_px": 3666.67 / 4, "pitch_deg": -33.6},
    "crosa.jp": "horizon",
    "dji_phantom4.": {"lon": -1.87766, "k1": -0.267814, "focal_px": 3651 * 274 / 5472},
    "dji_phantom4_": {"lon": -5.4221, "k1": 0},  # already dewarped
    "ec5a9432": {"gsd_m": 51.5 * 6.17 / 3.61 / 1000},
    "sensefly": "altitude but no height",
    "sony-alp": "no GPS position",
}


def test_each_makers_photo_is_placed_or_has_its_fault_named(data, tmp_path):
    api.footprints([data / "flights" / "camera-makers"], tmp_path / "a.gpkg", reporter=Heard())
    layer = read(tmp_path / "a.gpkg", "footprints")
    assert len(layer) == len(MAKERS)
    for name, expected in MAKERS.items():
        row = layer[layer["image"].str.contains(f"/{name}", regex=False)].iloc[0]
        if isinstance(expected, str):
            assert expected in row["problem"]
            assert row.geometry is None
        else:
            assert pd.isna(row["problem"])
            assert row.geometry.is_valid
            assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-3)


def test_a_fixed_wing_photo_is_placed_once_the_ground_is_given(data, tmp_path):
    settings = FootprintSettings(ground_elevation=140, geoid_height=-27)
    api.footprints(
        [data / "flights" / "camera-makers" / "sensefly.jpg"], tmp_path / "a.gpkg", settings
    )
    row = read(tmp_path / "a.gpkg", "footprints").iloc[0]
    assert row["height_m"] == pytest.approx(235.464 + 27 - 140)
    assert row[["yaw_deg", "pitch_deg", "roll_deg"]].tolist() == pytest.approx(
        [19.5, -87.7, -10.2], abs=0.5
    )
