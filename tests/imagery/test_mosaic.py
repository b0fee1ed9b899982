import shutil
import xml.etree.ElementTree as ET

import numpy as np
import PIL.Image
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine

from helpers import UTM, Heard, coco, detect, edit, field, pixel_boxes, raster, read
from skyfauna import api
from skyfauna.errors import ImageError, UserError
from skyfauna.imagery.raster import Raster
from skyfauna.intake.imagery import open_imagery
from skyfauna.labels.reader import read_labels
from skyfauna.settings import DetectSettings, ExportSettings, FootprintSettings

# The first lies where four tiles meet, the next two on a seam, and the last within a tile.
BOXES = [(185, 192, 215, 208), (190, 50, 220, 66), (300, 190, 330, 206), (40, 300, 70, 316)]
SCENE = field(400, 400, BOXES)


def cut(folder, values=SCENE, side=200, margin=0, name="{y}_{x}.tif", **profile):
    files = []
    for y in range(0, values.shape[0], side):
        for x in range(0, values.shape[1], side):
            (path := folder / name.format(x=x, y=y)).parent.mkdir(parents=True, exist_ok=True)
            part = values[y : y + side + margin, x : x + side + margin]
            files.append(raster(path, part, transform=UTM @ Affine.translation(x, y), **profile))
    return files


def vrt_of(files):
    root = ET.Element("VRTDataset", rasterXSize="400", rasterYSize="400")
    ET.SubElement(root, "SRS").text = "EPSG:32632"
    ET.SubElement(root, "GeoTransform").text = "500000,0.05,0,5200000,0,-0.05"
    for number in "123":
        band = ET.SubElement(root, "VRTRasterBand", dataType="Byte")
        for file in files:
            y, x = file.stem.split("_")
            source = ET.SubElement(band, "SimpleSource")
            ET.SubElement(source, "SourceFilename", relativeToVRT="1").text = file.name
            ET.SubElement(source, "SourceBand").text = number
            ET.SubElement(source, "SrcRect", xOff="0", yOff="0", xSize="200", ySize="200")
            ET.SubElement(source, "DstRect", xOff=x, yOff=y, xSize="200", ySize="200")
    ET.ElementTree(root).write(files[0].with_name("all.vrt"))


def images(folder, heard=None):
    return open_imagery([folder], DetectSettings(), FootprintSettings(), heard or Heard()).images


LAYOUTS = {
    "abutting": cut,
    "with a margin": lambda folder: cut(folder, margin=8),
    "in a folder per row": lambda folder: cut(folder, name="{y}/{x}.tif"),
    "beside their VRT": lambda folder: vrt_of(cut(folder)),
    "beside the whole": lambda folder: (
        cut(folder / "tiles"),
        raster(folder / "whole.tif", SCENE, compress="jpeg"),
    ),
    "beside an elevation model": lambda folder: (
        cut(folder),
        raster(folder / "site_dsm.tif", SCENE[..., 0].astype("float32")),
    ),
    "with alpha in one": lambda folder: raster(
        cut(folder)[0],
        np.dstack([SCENE[:200, :200], np.full((200, 200), 255, "uint8")]),
        alpha="yes",
        photometric="rgb",
    ),
    "16-bit with alpha": lambda folder: cut(
        folder,
        np.dstack([SCENE, np.full((400, 400), 255)]).astype("uint16") * 257,
        alpha="yes",
        photometric="rgb",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_of_tiles_gives_each_animal_once_and_whole(layout, tmp_path, blobs):
    LAYOUTS[layout](tmp_path / "t")
    found = detect(tmp_path / "t", tmp_path / "a.gpkg")
    assert pixel_boxes(found) == pytest.approx(np.array(sorted(BOXES)), abs=1)
    assert found.total_bounds[0] == pytest.approx(500_002, abs=0.06)
    assert read(tmp_path / "a.gpkg", "coverage")["area_m2"].sum() == pytest.approx(400, rel=0.01)


def test_tiles_named_one_by_one_are_joined_and_found_again_after_a_move(tmp_path, blobs):
    detect(cut(tmp_path / "here" / "t"), tmp_path / "here" / "a.gpkg", heard := Heard())
    said = [message for message, _ in heard.notes]
    assert "Imagery: 1 raster, with 4 tiles joined." in said
    assert "Ground resolution: 5.0 cm per pixel." in said
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    crops = ExportSettings(format="yolo", pictures="crops")
    assert api.export(moved / "a.gpkg", tmp_path / "set", crops).figures["rows"] == 4
    (moved / "t" / "0_0.tif").unlink()
    with pytest.raises(ImageError, match="added, removed or renamed"):
        api.export(moved / "a.gpkg", tmp_path / "again", crops)


def test_two_dates_of_one_site_stay_apart(tmp_path):
    cut(tmp_path, name="{y}_{x}_june.tif")
    cut(tmp_path, field(400, 400, np.add(BOXES, 20)), name="{y}_{x}_july.tif")
    dates = [{tile.location[-8:] for tile in one.mosaic.tiles} for one in images(tmp_path)]
    assert dates == [{"july.tif"}, {"june.tif"}]


def test_a_damaged_tile_fails_and_is_not_empty_ground(tmp_path, blobs):
    files = cut(tmp_path / "t", field(600, 200), blockysize=16)
    files[2].write_bytes(files[2].read_bytes()[:30_000])
    detect(tmp_path / "t", tmp_path / "a.gpkg", heard := Heard(), tile=200, overlap=0)
    states = read(tmp_path / "a.gpkg", "coverage")["state"]
    assert states.tolist() == ["processed", "processed", "failed"]
    assert "could not be processed" in heard


@settings(max_examples=10)
@given(st.integers(30, 50), st.integers(0, 7), st.sampled_from([None, 0]))
def test_any_cut_reads_as_the_whole_but_for_a_missing_tile(tmp_path_factory, side, margin, nodata):
    whole = np.random.default_rng(side).integers(30, 255, (3 * side, 2 * side, 3), "uint8")
    files = cut(folder := tmp_path_factory.mktemp("cut"), whole, side, margin, nodata=nodata)
    files[-1].unlink()
    (image,) = images(folder)
    with Raster(image.location).opened() as read_window:
        pixels = read_window(image.whole, image.whole.size)
    held = np.ones(whole.shape[:2], bool)
    held[2 * side + margin :, side + margin :] = False
    assert np.array_equal(pixels.valid, held)
    assert np.array_equal(pixels.rgb[held], whole[held])


def noisy(values):
    return values + np.random.default_rng(0).integers(0, 9, values.shape)


@pytest.mark.parametrize(
    ("values", "fill"),
    [
        ((noisy(SCENE) / 600).astype("float32"), -10000),
        ((noisy(SCENE) / 600).astype("float32"), np.finfo("float32").min),
        ((noisy(SCENE) / 600).astype("float32"), 255),
        (noisy(SCENE).astype("uint16") * 8, 65534),
        (noisy(SCENE).astype("uint16") * 8, 65535),
        (noisy(SCENE).astype("int16") * 8, -32768),
    ],
)
def test_a_fill_that_is_not_declared_is_no_data(values, fill, tmp_path, blobs):
    padded = np.pad(values, ((100, 0), (100, 0), (0, 0)), constant_values=fill)
    found = detect(raster(tmp_path / "a.tif", padded), tmp_path / "a.gpkg")
    assert pixel_boxes(found) == pytest.approx(np.array(sorted(BOXES)) + 100, abs=1)
    assert read(tmp_path / "a.gpkg", "coverage")["area_m2"].sum() == pytest.approx(400, rel=0.03)


def test_animals_at_the_top_of_the_scale_are_no_fill(tmp_path):
    counts = np.where(SCENE[..., 0] > 200, 65535, 7000 + noisy(SCENE[..., 2])).astype("uint16")
    assert pixels_of(raster(tmp_path / "a.tif", counts)).valid.all()


@pytest.mark.parametrize("names", [("a.jpg", "a.jgw", "a.prj"), ("A.TIF", "A.TFW", "A.PRJ")])
def test_a_world_file_and_a_prj_put_a_picture_on_the_map(names, tmp_path, blobs):
    picture, world, prj = (tmp_path / name for name in names)
    PIL.Image.fromarray(SCENE).save(picture, **{"subsampling": 0} if "jpg" in names[0] else {})
    world.write_text("0.05\n0\n0\n-0.05\n500000.025\n5199999.975\n")
    prj.write_text(rasterio.CRS.from_epsg(32632).to_wkt(version="WKT1_ESRI"))
    found = detect(picture, tmp_path / "out.gpkg")
    assert found.crs.to_epsg() == 32632
    assert found.total_bounds[[0, 3]] == pytest.approx((500_002, 5_199_997.5), abs=0.1)


@pytest.mark.parametrize(("unit", "metres"), [("metre", 1), ("foot", 0.3048)])
def test_a_site_grid_keeps_its_coordinates_and_true_lengths(unit, metres, tmp_path, blobs):
    site = rasterio.CRS.from_wkt(f'LOCAL_CS["Site",UNIT["{unit}",{metres}]]')
    grid = Affine(0.05 / metres, 0, 1000, 0, -0.05 / metres, 5_000_000)
    path = raster(tmp_path / "a.tif", SCENE, site, grid)
    result = api.survey([path], tmp_path / "out", DetectSettings(find=("seal",)), reporter=Heard())
    found = read(result.output, "detections")
    assert result.figures["individuals"] == api.estimate(result.output).figures["total"] == 4
    assert found["length_m"].to_numpy() == pytest.approx(1.5, abs=0.06)
    assert found.total_bounds[0] == pytest.approx(1000 + 2 / metres, abs=0.2)
    assert read(result.output, "coverage")["area_m2"].sum() == pytest.approx(400)


def test_a_crs_that_kept_only_its_name_is_put_back_on_the_earth(tmp_path):
    named = rasterio.CRS.from_wkt('LOCAL_CS["WGS 84 / UTM zone 32N",UNIT["metre",1]]')
    place = Raster(str(raster(tmp_path / "a.tif", SCENE, named))).georeference
    assert place.lonlat(np.zeros(2)) == pytest.approx((9, 46.95), abs=0.01)


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (("Blue", "Green", "Red"), [3, 2, 1]),
        (("B2 (blue)", "B3 (green)", "B5 (red edge)", "B4 (red)", "near infrared"), [4, 2, 1]),
        (("NIR", "R", "G", "B"), [2, 3, 4]),
        (("475 nm", "560 nm", "668 nm", "717 nm"), [3, 2, 1]),
        (("450 nm", "560 nm", "650 nm", "730 nm"), [3, 2, 1]),
        (("0.475 Micrometers", "0.56 \u00b5m", "0.668 um"), [3, 2, 1]),
        (("BandBlue", "BandGreen", "BandRed"), [3, 2, 1]),
        (("Band 1 B", "Band 2 G", "Band 3 R"), [3, 2, 1]),
        (("Green", "Red", "RedEdge", "NIR"), [2, 1, 1]),
        (("Band 1", "Band 2", "Band 3"), [1, 2, 3]),
    ],
)
def test_bands_go_by_their_names(names, bands, tmp_path):
    path = raster(tmp_path / "a.tif", np.ones((9, 9, len(names)), "uint8"), photometric="rgb")
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = names
    assert Raster(str(path)).bands == bands


def test_a_checked_raster_with_a_nodata_edge_exports_all_its_tiles(tmp_path, blobs):
    path = raster(tmp_path / "a.tif", np.pad(SCENE, ((0, 0), (0, 400), (0, 0))), nodata=0)
    detect(path, survey := tmp_path / "a.gpkg")
    edit(survey, "UPDATE detections SET status = 'accepted'")
    edit(survey, "UPDATE coverage SET complete = 1 WHERE state = 'processed'")
    folder = api.export(survey, tmp_path / "set", ExportSettings(tile=100)).output
    assert len(read_labels(folder / "labels.json").complete) == 4 * 4


def pixels_of(path):
    with (image := Raster(str(path))).opened() as read_window:
        return read_window(image.whole, image.whole.size)


def test_one_saturated_animal_on_the_border_does_not_make_them_all_a_fill(tmp_path):
    counts = np.where(SCENE[..., 0] > 200, 65535, 7000 + noisy(SCENE[..., 2])).astype("uint16")
    counts[:12, 100:130] = 65535
    pixels = pixels_of(raster(tmp_path / "a.tif", counts))
    assert pixels.valid.all()
    assert np.array_equal(pixels.rgb[..., 0] == 255, counts == 65535)


def test_a_small_corner_of_fill_is_no_data(tmp_path):
    counts = noisy(SCENE).astype("uint16") * 8
    counts[:20, :20] = 65535
    valid = pixels_of(raster(tmp_path / "a.tif", counts)).valid
    assert (valid[:20, :20].any(), valid[25:].all()) == (False, True)


def test_alpha_in_one_tile_marks_the_gaps_of_the_mosaic(tmp_path):
    alpha = np.full((200, 200), 255, "uint8")
    alpha[:50] = 0
    raster(cut(tmp_path)[0], np.dstack([SCENE[:200, :200], alpha]), alpha="yes", photometric="rgb")
    (image,) = images(tmp_path)
    assert (~pixels_of(image.location).valid).sum() == 50 * 200


@pytest.mark.parametrize("name", ["{}/{{y}}_{{x}}.tif", "{{y}}_{{x}}_{}.tif"])
def test_a_date_that_lacks_a_tile_does_not_take_the_others(name, tmp_path):
    cut(tmp_path, name=name.format("july"))[0].unlink()
    cut(tmp_path, field(400, 400, np.add(BOXES, 20)), name=name.format("june"))
    dates = [["june" in tile.location for tile in one.mosaic.tiles] for one in images(tmp_path)]
    assert sorted(dates) == [[False] * 3, [True] * 4]


def test_a_file_for_each_band_is_one_picture_and_not_thermal(tmp_path):
    (tmp_path / "a").mkdir()
    for n, band in enumerate(("Blue", "Green", "Red", "red edge", "NIR")):
        raster(tmp_path / "a" / f"result_{band}.tif", (SCENE[..., 1] / (n + 1)).astype("float32"))
    (image,) = images(tmp_path / "a")
    assert (image.location[-9:], image.thermal) == ("Green.tif", False)
    assert Raster(str(raster(tmp_path / "village_green.tif", SCENE[..., 1]))).thermal


def test_labels_of_single_tiles_fit_the_mosaic_that_they_make(tmp_path, blobs):
    cut(tmp_path / "tiles", margin=40)
    detect(tmp_path / "tiles", survey := tmp_path / "a.gpkg")
    boxes = {
        "0_0.tif": BOXES[:2],
        "0_200.tif": [(0, 50, 20, 66), (100, 190, 130, 206)],  # the first is in the overlap
        "200_0.tif": [(40, 100, 70, 116)],
    }
    with pytest.raises(UserError, match=r"not taken to be empty: 200_200\.tif"):
        api.evaluate(survey, coco(tmp_path / "l.json", boxes))
    figures = api.evaluate(survey, coco(tmp_path / "l.json", boxes | {"200_200.tif": []})).figures
    assert (figures["true"], figures["precision"], figures["recall"]) == (4, 1, 1)
