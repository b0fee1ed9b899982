import shutil

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageOps

from helpers import NADIR, Heard, centres, detect, field, photo, read
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Window

NORTH_EAST = (485, 92, 515, 108)  # 10 m east and 5 m north of the middle
STORED = {
    1: lambda rgb: rgb,
    2: np.fliplr,
    3: lambda rgb: np.rot90(rgb, 2),
    5: lambda rgb: rgb.transpose(1, 0, 2),
    6: np.rot90,
    8: lambda rgb: np.rot90(rgb, -1),
}


@pytest.mark.parametrize("orientation", STORED)
def test_boxes_land_on_the_animal_whatever_the_exif_orientation(orientation, tmp_path, blobs):
    stored = np.ascontiguousarray(STORED[orientation](field(600, 400, [NORTH_EAST])))
    found = detect(
        photo(tmp_path / "a.jpg", rgb=stored, orientation=orientation), tmp_path / "a.gpkg"
    )
    assert centres(found)[0] == pytest.approx((10, 5), abs=0.1)


def test_a_messy_card_finishes_and_lists_each_bad_photo(tmp_path, blobs):
    card = tmp_path / "cartes mémoire"
    good = photo(card / "one" / "DJI_0001.JPG", boxes=[NORTH_EAST])
    photo(card / "two" / "DJI_0001.JPG", east=100, seconds=60, boxes=[NORTH_EAST])
    photo(card / "two" / "capped.jpg", east=120, seconds=62, rgb=np.zeros((400, 600, 3), "uint8"))
    cut = photo(card / "two" / "cut.jpg", east=140, seconds=64)
    cut.write_bytes(cut.read_bytes()[:-1500])
    (card / "empty.jpg").touch()
    (card / "text.jpeg").write_text("not a picture")
    (card / "raw.ARW").write_bytes(b"raw")
    shutil.copy(good, card / "two" / "copy.jpg")
    for litter in ("._DJI_0001.JPG", "Thumbs.db", "one/DJI_0001.DNG"):
        (card / litter).write_bytes(b"litter")

    found = detect(card, tmp_path / "a.gpkg", heard := Heard())

    assert sorted(found["image"]) == [
        f"cartes mémoire/{sub}/DJI_0001.JPG" for sub in ("one", "two")
    ]
    coverage = read(tmp_path / "a.gpkg", "coverage")
    rest = coverage[coverage["state"] != "processed"]
    said = {row.image.rpartition("/")[2]: (row.state, row.problem) for row in rest.itertuples()}
    expected = {
        "capped.jpg": ("failed", "lens cap"),
        "cut.jpg": ("failed", "truncated"),
        "empty.jpg": ("failed", "empty"),
        "text.jpeg": ("failed", "not an image"),
        "raw.ARW": ("failed", "not an image"),
        "copy.jpg": ("skipped", "copy of DJI_0001.JPG"),
    }
    assert said.keys() == expected.keys()
    for name, (state, cause) in expected.items():
        assert said[name][0] == state
        assert cause in said[name][1]
    assert rest["found"].isna().all()
    assert "cut.jpg could not be processed" in heard


@pytest.mark.parametrize(("brightness", "used"), [(1, "W"), (0.1, "T")])
def test_of_a_thermal_and_colour_pair_one_is_counted(brightness, used, tmp_path, blobs):
    rgb = field(600, 400, [NORTH_EAST])
    photo(tmp_path / "p" / "DJI_20260614120000_0001_T.JPG", rgb=rgb)
    photo(
        tmp_path / "p" / "DJI_20260614120001_0001_W.JPG",
        seconds=1,
        rgb=(rgb * brightness).astype("uint8"),
    )
    photo(tmp_path / "p" / "DJI_20260614120001_0001_Z.JPG", seconds=1, rgb=rgb[::-1].copy())
    found = detect(tmp_path / "p", tmp_path / "a.gpkg")
    assert [image[-5] for image in found["image"]] == [used]


def test_photos_without_georeference_give_pixel_boxes_and_say_so(tmp_path, blobs):
    PIL.Image.fromarray(field(600, 400, [NORTH_EAST])).save(tmp_path / "a.png")
    found = detect(tmp_path / "a.png", tmp_path / "a.gpkg", heard := Heard())
    assert found.total_bounds == pytest.approx((485, -108, 515, -92), abs=1)
    assert "pixel space" in heard
    assert "own pixel scale" in heard


def test_an_oblique_photo_reports_nothing_beyond_its_range(tmp_path, blobs):
    tags = NADIR | {"GimbalPitchDegree": -20}
    path = photo(tmp_path / "a.jpg", boxes=[(290, 20, 310, 30), (290, 330, 310, 340)], tags=tags)
    assert detect(path, tmp_path / "a.gpkg")["y0"].tolist() == pytest.approx([330], abs=1)


def test_a_sixteen_bit_thermal_photo_is_stretched_with_the_animal_bright(tmp_path):
    counts = np.random.default_rng(0).integers(7000, 7050, (100, 100)).astype("uint16")
    counts[40:45, 40:45] = 7600
    PIL.Image.fromarray(counts).save(tmp_path / "a.png")
    image = Photo(str(tmp_path / "a.png"))
    assert image.thermal
    assert image.decode()[42, 42, 0] == 255
    assert np.median(image.decode()) < 30


@given(
    st.integers(1, 8), st.sampled_from([1, 0.5, 0.3, 0.1]), st.integers(0, 150), st.integers(0, 150)
)
def test_any_window_of_a_reduced_jpeg_is_that_of_the_upright_photo(
    tmp_path_factory, turn, zoom, x, y
):
    across, down = np.meshgrid(np.linspace(20, 250, 403), np.linspace(20, 250, 301))
    path = tmp_path_factory.getbasetemp() / f"ramp-{turn}.jpg"
    photo(path, rgb=np.dstack([across, down, across]).astype(np.uint8), orientation=turn)
    with PIL.Image.open(path) as picture:
        plain = (
            ImageOps.exif_transpose(picture)
            .crop((x, y, x + 150, y + 130))
            .resize((15, 13), PIL.Image.Resampling.BOX)
        )
    with Photo(str(path)).opened(zoom) as read_window:
        ours = read_window(Window(x, y, x + 150, y + 130), (15, 13)).rgb
    assert np.abs(ours - np.asarray(plain, float)).mean() < 1 + 0.3 / zoom


def test_a_turned_one_band_tiff_is_not_scrambled(tmp_path):
    values, exif = np.arange(40 * 60, dtype=np.uint16).reshape(40, 60), PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray((values // 10).astype(np.uint8)).save(tmp_path / "a.tif", exif=exif)
    assert np.array_equal(
        Photo(str(tmp_path / "a.tif")).decode()[..., 0], np.rot90(values // 10, -1)
    )
