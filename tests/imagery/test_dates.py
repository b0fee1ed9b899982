import pytest
import rasterio

from helpers import Heard, detect, field, photo, raster, read
from skyfauna.errors import UserError
from skyfauna.imagery.dates import dating_of

SAVED = {"TIFFTAG_DATETIME": "2024:04:03 10:00:00"}
FLOWN = {"ACQUISITIONDATETIME": "2024-01-14T23:10:00Z"}


def tagged(path, tags=None, shade=0):
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(raster(path, field(64, 64) + shade), "r+") as dataset:
        dataset.update_tags(**tags or {})
    return path


@pytest.mark.parametrize(
    ("name", "tags", "day", "doubted"),
    [
        *(
            (name, SAVED, "2024-01-14", False)
            for name in (
                "beach_2024-01-14", "20240114093000_rgb", "b_2024_01_14_v2", "14.01.2024",
                "01-14-2024", "beach 14Jan2024", "January 14th, 2024", "2024-01-14/ortho",
            )
        ),
        ("ortho", FLOWN | SAVED, "2024-01-14", False),
        ("2024-01-15", FLOWN, "2024-01-15", False),
        ("2024-03-01", FLOWN, None, True),
        ("ortho", SAVED, "2024-04-03", True),
        ("ortho", SAVED | {"TIFFTAG_SOFTWARE": "ODM 3.5.4"}, "2024-04-03", False),
        ("seals_2019", SAVED, None, True),
        ("03-04-2024", {}, None, True),
        ("03-04-2024", SAVED, "2024-04-03", False),
        ("2024-01-14_exported_2024-02-20", {}, None, True),
        *((name, {}, None, False) for name in ("2000_1000", "500000_5200000", "market 12 2024")),
    ],
)  # fmt: skip
def test_a_raster_is_dated_only_where_its_tags_and_name_allow(name, tags, day, doubted, tmp_path):
    found = dating_of(str(tagged(tmp_path / f"{name}.tif", tags)))
    assert (found.day and str(found.day), bool(found.doubt)) == (day, doubted)


def test_coverage_has_each_images_date_and_the_user_has_the_last_word(tmp_path, blobs):
    images = [tagged(tmp_path / "a_2023-01-20.tif"), tagged(tmp_path / "b.tif", SAVED, 40)]
    images.append(photo(tmp_path / "c.jpg"))

    def dates(sources, *given):
        detect(sources, output := tmp_path / "out.gpkg", heard, date=given)
        return read(output, "coverage").sort_values("image")["date"].tolist()

    heard = Heard()
    assert dates(images) == ["2023-01-20", "2024-04-03", "2026-06-14"]
    assert "Check the date of b.tif" in heard
    assert dates(images, "2024-01-14") == ["2023-01-20", "2024-01-14", "2026-06-14"]
    assert dates(images, "A_2023-01-20.tif: 21 Jan 2023")[:2] == ["2023-01-21", "2024-04-03"]
    assert dates(images[:1], "2022-02-02") == ["2022-02-02"]
    for given, cause in (("03/04/2024", "Write --date as"), ("x.tif: 2024-01-14", "not among")):
        with pytest.raises(UserError, match=cause):
            dates(images, given)
