import functools
import http.server
import re
import threading

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from pyproj import Transformer
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from helpers import GEOD, UTM, Heard, detect, field, pixel_boxes, raster, read
from skyfauna.errors import UserError
from skyfauna.imagery.pixels import Window
from skyfauna.imagery.raster import Raster

BOXES = [(40, 50, 70, 66), (180, 170, 210, 186), (330, 300, 346, 330)]
SCENE = field(420, 380, BOXES)
GRIDS = {
    "utm": ("EPSG:32632", UTM),
    "degrees at 60 north": ("EPSG:4326", Affine(8.96e-7, 0, 10, 0, -4.488e-7, 60)),
    "feet": ("EPSG:2994", Affine(0.164, 0, 1_312_000, 0, -0.164, 860_000)),
    "mercator at 60 north": ("EPSG:3857", Affine(0.1, 0, 1e6, 0, -0.1, 8_399_738)),
    "rotated": ("EPSG:32632", UTM @ Affine.rotation(33)),
    "south up": ("EPSG:32632", Affine(0.05, 0, 500_000, 0, 0.05, 5_200_000)),
    "antimeridian": ("EPSG:4326", Affine(4.49e-7, 0, 179.9999, 0, -4.52e-7, 0)),
    "antimeridian in mercator": ("EPSG:3857", Affine(0.05, 0, 20_037_498, 0, -0.05, 0)),
    "south pole": ("EPSG:3031", Affine(0.0486, 0, -9, 0, -0.0486, 9)),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_boxes_land_on_the_animals_with_true_lengths_in_any_crs(grid, tmp_path, blobs):
    crs, transform = GRIDS[grid]
    found = detect(raster(tmp_path / "a.tif", SCENE, crs, transform), tmp_path / "a.gpkg")
    found = found.sort_values("x0")
    assert pixel_boxes(found) == pytest.approx(np.array(BOXES), abs=1)
    assert found["length_m"].to_numpy() == pytest.approx(1.5, rel=0.06)
    to_lonlat = Transformer.from_crs(crs, 4326, always_xy=True)
    to_layer = Transformer.from_crs(found.crs, 4326, always_xy=True)
    for (x0, y0, x1, y1), shape in zip(BOXES, found.geometry, strict=True):
        true = to_lonlat.transform(*transform @ ((x0 + x1) / 2, (y0 + y1) / 2))
        assert GEOD.inv(*true, *to_layer.transform(*shape.centroid.coords[0]))[2] < 0.06
    assert read(tmp_path / "a.gpkg", "coverage")["area_m2"].sum() == pytest.approx(
        21 * 19, rel=0.02
    )


def test_oblong_pixels_reach_the_model_square(tmp_path, blobs):
    squares = field(800, 400, [(100, 100, 160, 130)])
    path = raster(
        tmp_path / "a.tif", squares, "EPSG:4326", Affine(4.48e-7, 0, 10, 0, -4.488e-7, 60)
    )
    detect(path, tmp_path / "a.gpkg")
    x0, y0, x1, y1 = blobs.detect(blobs.tiles[:1])[0].xyxy[0]
    assert x1 - x0 == pytest.approx(y1 - y0, abs=1.5)


def test_control_points_georeference_a_raster(tmp_path, blobs):
    points = [GroundControlPoint(y, x, *UTM @ (x, y)) for x in (0, 420) for y in (0, 380)]
    found = detect(
        raster(tmp_path / "a.tif", SCENE, transform=None, gcps=points), tmp_path / "a.gpkg"
    )
    assert found.total_bounds[0] == pytest.approx(500_002, abs=0.06)


@pytest.mark.parametrize(
    "values",
    [SCENE.astype("uint16") * 257, SCENE.astype("uint16") * 16, SCENE / 255],
    ids=["16-bit", "12-bit", "float"],
)
def test_deep_pixels_give_the_same_boxes(values, tmp_path, blobs):
    found = detect(raster(tmp_path / "a.tif", values), tmp_path / "a.gpkg")
    assert pixel_boxes(found) == pytest.approx(np.array(BOXES), abs=1)


def test_one_stretch_serves_the_whole_raster(tmp_path):
    ramp = np.tile(np.linspace(20, 30, 1000, dtype="float32"), (200, 1))
    image = Raster(str(raster(tmp_path / "a.tif", ramp)))
    with image.opened() as read_window:
        cold, warm = (read_window(Window(x, 0, x + 100, 100), (100, 100)) for x in (0, 900))
    assert image.thermal
    assert cold.rgb.max() < 12 < 70 < warm.rgb.min()


def test_bands_follow_the_file_or_the_user(tmp_path, blobs):
    path = raster(tmp_path / "a.tif", np.dstack([SCENE[..., ::-1], SCENE[..., :2]]))
    assert detect(path, tmp_path / "a.gpkg").empty
    assert len(detect(path, tmp_path / "a.gpkg", bands="3,2,1")) == 3
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [
            ColorInterp.blue,
            ColorInterp.green,
            ColorInterp.red,
            *dataset.colorinterp[3:],
        ]
    assert len(detect(path, tmp_path / "a.gpkg")) == 3
    with pytest.raises(UserError, match=r"a\.tif: --bands needs one or three numbers from 1 to 5"):
        detect(path, tmp_path / "a.gpkg", bands="1,2,9")


def test_a_palette_is_applied(tmp_path, blobs):
    path = raster(tmp_path / "a.tif", (SCENE[..., 0] > 200).astype("uint8"))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {0: (70, 130, 60), 1: (230, 20, 20)})
    assert len(detect(path, tmp_path / "a.gpkg")) == 3


def _half_missing(kind, path):
    """The right half holds no data. Under a mask, it also holds a decoy."""
    rgb = field(1000, 300, [(40, 50, 70, 66), (800, 100, 830, 116), (480, 200, 520, 216)])
    valid = np.tile(np.where(np.arange(1000) < 500, 255, 0).astype("uint8"), (300, 1))
    if kind == "alpha":
        return raster(path, np.dstack([rgb, valid]), alpha="yes", photometric="rgb")
    if kind == "16-bit alpha":
        return raster(
            path, np.dstack([rgb, valid]).astype("uint16") * 257, alpha="yes", photometric="rgb"
        )
    if kind == "mask":
        with rasterio.open(raster(path, rgb), "r+") as dataset:
            dataset.write_mask(valid)
        return path
    rgb[200:216, 480:520] = rgb[0, 0]
    if kind == "nan":
        return raster(path, np.where(valid[..., None], rgb, np.nan).astype("float32"))
    rgb[:, 500:] = 255 if kind == "nodata" else 0
    return raster(path, rgb, **({"nodata": 255} if kind == "nodata" else {"compress": "jpeg"}))


@pytest.mark.parametrize("kind", ["alpha", "16-bit alpha", "mask", "nodata", "nan", "collar"])
def test_missing_data_gets_no_boxes_no_model_time_and_no_area(kind, tmp_path, blobs):
    found = detect(_half_missing(kind, tmp_path / "a.tif"), tmp_path / "a.gpkg")
    assert found["x1"].max() <= 502
    assert pixel_boxes(found)[0] == pytest.approx((40, 50, 70, 66), abs=1.5)
    assert max(tile.window.x0 for tile in blobs.tiles) < 505
    coverage = read(tmp_path / "a.gpkg", "coverage")
    assert coverage["area_m2"].sum() == pytest.approx(25 * 15, rel=0.02)
    assert set(coverage["state"]) == {"processed", "skipped"}


@pytest.mark.parametrize(
    ("driver", "name"),
    [("VRT", "b.vrt"), ("JP2OpenJPEG", "b.jp2"), ("JPEG", "b.jpg"), ("GPKG", "b.gpkg")],
)
def test_other_formats_are_read_as_rasters(driver, name, tmp_path, blobs):
    rasterio.shutil.copy(raster(tmp_path / "a.tif", SCENE), tmp_path / name, driver)
    found = detect(tmp_path / name, tmp_path / "out.gpkg")
    assert len(found) == 3
    assert found.crs.to_epsg() == 32632


class _Ranges(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        content = (self.server.folder / self.path[1:]).read_bytes()
        start, end = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = content[start : end + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)


def test_a_cog_is_read_by_url(tmp_path, blobs):
    raster(tmp_path / "a.tif", SCENE, driver="COG")
    handler = functools.partial(_Ranges, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder = tmp_path
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.tif"
        found = detect(url, tmp_path / "a.gpkg")
        server.shutdown()
    assert list(found["image"]) == [url] * 3


def test_zooming_out_reads_the_overviews(tmp_path):
    path = raster(tmp_path / "a.tif", np.full((512, 512, 3), 200, "uint8"))
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([4])
        dataset.write(np.full((3, 512, 512), 50, "uint8"))  # the overview now differs
    with Raster(str(path)).opened() as read_window:
        assert read_window(Window(0, 0, 512, 512), (128, 128)).rgb.mean() == 200
        assert read_window(Window(0, 0, 512, 512), (512, 512)).rgb.mean() == 50


def test_a_truncated_raster_has_failed_windows_not_empty_ones(tmp_path, blobs):
    path = raster(tmp_path / "a.tif", field(400, 1600, BOXES), tiled=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(detect(path, tmp_path / "a.gpkg", heard := Heard())) == 3
    coverage = read(tmp_path / "a.gpkg", "coverage")
    assert coverage["state"].iloc[-1] == "failed"
    assert coverage["found"][coverage["state"] == "failed"].isna().all()
    assert "a.tif could not be processed" in heard


def test_an_area_of_interest_limits_work_boxes_and_coverage(tmp_path, blobs):

    area = geopandas.GeoSeries([shapely.box(500_000, 5_199_995, 500_005, 5_200_000)], crs=32632)
    area.to_crs(4326).to_file(tmp_path / "area.geojson")
    path = raster(tmp_path / "a.tif", field(2000, 2000, [BOXES[0], (110, 50, 140, 66)]))
    found = detect(path, tmp_path / "a.gpkg", area=tmp_path / "area.geojson")
    assert len(found) == 1
    assert len(blobs.tiles) == 1
    assert read(tmp_path / "a.gpkg", "coverage")["area_m2"].sum() == pytest.approx(25, rel=0.01)


def test_coordinates_that_do_not_fit_the_crs_are_refused(tmp_path, blobs):
    with pytest.raises(UserError, match="do not fit its CRS"):
        detect(raster(tmp_path / "a.tif", SCENE, "EPSG:4326"), tmp_path / "a.gpkg")


@pytest.mark.parametrize(
    ("name", "gsd_m", "valid"),
    [
        ("OSBS_029", 0.1, (0.99, 1)),
        ("australia", 0.018, (0.99, 1)),
        ("autzen_feet_epsg2994", 0.3048, (1, 1)),
        ("brighton_rgba_10cm", 0.1, (0.4, 0.8)),
        ("image_2000px", None, (0.99, 1)),
        ("image_rgb_mask", None, (0.1, 0.99)),
        ("image_webp", None, (0.1, 1)),
        ("jpeg_black_collar", None, (0.2, 0.95)),
    ],
)
def test_real_rasters_are_read(name, gsd_m, valid, data):
    path = data / "rasters" / f"{name}.tif"
    image = Raster(str(path))
    with image.opened() as read_window, rasterio.open(path) as dataset:
        pixels = read_window(image.whole, (400, 400))
        to_lonlat = Transformer.from_crs(dataset.crs, 4326, always_xy=True)
        a, b, c = (to_lonlat.transform(*dataset.transform @ p) for p in ((0, 0), (1, 0), (0, 1)))
    expected = gsd_m or (GEOD.inv(*a, *b)[2] * GEOD.inv(*a, *c)[2]) ** 0.5
    assert image.georeference.gsd_m(np.zeros(2)) == pytest.approx(expected, rel=0.005)
    assert valid[0] <= pixels.valid.mean() <= valid[1]
