import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from helpers import HOME, metres_from, raster
from skyfauna.errors import UserError
from skyfauna.footprints.camera import Lens, Pose, axes, from_airframe, from_gimbal
from skyfauna.footprints.terrain import Terrain
from skyfauna.footprints.view import View

LENS = Lens(600, 400, 600, 300, 200)


def ground(pixel, yaw=0, pitch=-90, roll=0, origin=HOME, terrain=None):
    view = View(LENS, Pose(*origin, 30, yaw, pitch, roll), 120, terrain)
    return metres_from(origin, view.lonlat(np.array(pixel, float)))[0]


@pytest.mark.parametrize(
    ("pixel", "angles", "east_north"),
    [
        ((600, 0), (0, -90, 0), (15, 10)),
        ((600, 0), (90, -90, 0), (10, -15)),
        ((300, 200), (0, -45, 0), (0, 30)),
        ((300, 200), (-90, -30, 0), (-30 * 3**0.5, 0)),
        ((300, 200), (0, -90, 45), (-30, 0)),  # right side down swings the view left
    ],
)
def test_pixels_land_where_geometry_by_hand_puts_them(pixel, angles, east_north):
    assert ground(pixel, *angles) == pytest.approx(east_north, abs=1e-3)


@given(st.floats(-180, 180), st.floats(-89.99, 89.99), st.floats(-180, 180))
def test_a_footprint_has_its_true_size_anywhere_on_earth(lon, lat, yaw):
    corner = ground((0, 0), yaw, origin=(lon, lat))
    assert np.linalg.norm(corner) == pytest.approx(np.hypot(15, 10), abs=1e-3)


def test_djis_two_spellings_of_one_attitude_agree():
    a, b = from_gimbal(30, -90, 0), from_gimbal(-150, -90, 180)
    assert axes(np.array(a)[[0, 2, 1]]) == pytest.approx(axes(np.array(b)[[0, 2, 1]]), abs=1e-9)


def test_a_fixed_camera_looks_ahead_when_the_nose_rises():
    assert ground((300, 200), *from_airframe(90, 45, 0, 0, -90)) == pytest.approx((30, 0), abs=1e-3)


@given(st.floats(-0.27, 0.1), st.floats(-0.002, 0.002))
def test_undistortion_inverts_opencvs_projection(k1, p1):
    true = np.random.default_rng(0).uniform(-0.7, 0.7, (20, 2))
    matrix = np.array([[600, 0, 310], [0, 600, 190], [0, 0, 1.0]])
    points, still = np.column_stack([true, np.ones(20)]), np.zeros(3)
    pixels = cv2.projectPoints(points, still, still, matrix, np.array([k1, 0.11, p1, 1e-3, -0.03]))[
        0
    ]
    lens = Lens(600, 400, 600, 310, 190, k1, 0.11, -0.03, p1, 1e-3)
    assert lens.tangents(pixels[:, 0]) == pytest.approx(true, abs=1e-4)


def test_an_oblique_footprint_ends_at_the_range():
    view = View(LENS, Pose(*HOME, 30, 0, -15, 0), 120)
    assert np.linalg.norm(metres_from(HOME, view.outline()), axis=1).max() == pytest.approx(120)
    assert view.in_range(np.array([[300.0, 0], [300, 400]])).tolist() == [False, True]


def dem(path, of_east_m, **profile):
    """600 m square about HOME, in 1 m cells."""
    values = np.tile(of_east_m(np.arange(600) - 299.5), (600, 1)).astype("float32")
    crs = f"+proj=aeqd +lon_0={HOME[0]} +lat_0={HOME[1]} +datum=WGS84"
    return Terrain(raster(path, values, crs, Affine(1, 0, -300, 0, -1, 300), **profile))


def test_rays_meet_a_slope(tmp_path):
    slope = dem(tmp_path / "a.tif", lambda east: 500 + 0.5 * east)
    # x = 0.5 (30 - 0.5 x) uphill, and x = 0.5 (30 + 0.5 x) downhill
    assert ground((600, 200), terrain=slope) == pytest.approx((12, 0), abs=0.01)
    assert ground((0, 200), terrain=slope) == pytest.approx((-20, 0), abs=0.01)


def test_a_ray_stops_at_the_first_ridge(tmp_path):
    ridge = dem(tmp_path / "a.tif", lambda east: np.where(np.abs(east - 20) < 3, 25, 0))
    assert ground((300, 200), 90, -30, terrain=ridge)[0] == pytest.approx(17, abs=0.6)


def test_a_hole_in_the_model_is_not_a_pit(tmp_path):
    holed = dem(tmp_path / "a.tif", lambda east: np.where(east > 5, -9999, 100))
    assert ground((600, 200), terrain=holed) == pytest.approx((15, 0), abs=0.01)


def test_a_model_in_feet_must_say_what_its_elevations_are_in(tmp_path):
    path = raster(tmp_path / "a.tif", np.ones((9, 9), "float32"), "EPSG:2994")
    with pytest.raises(UserError, match="feet or metres"):
        Terrain(path)
