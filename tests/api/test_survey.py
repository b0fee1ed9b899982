import numpy as np
import pytest
from rasterio import Affine

from helpers import UTM, Heard, field, photo, raster, read
from skyfauna import api
from skyfauna.settings import DetectSettings, SearchSettings

SEAL = DetectSettings(find=("seal",), tile=600)


@pytest.fixture
def line(tmp_path):
    """Twenty photos 10 m apart. One animal shows in the fifth and the sixth."""
    for n in range(20):
        boxes = {4: [(285, 92, 315, 108)], 5: [(285, 292, 315, 308)]}.get(n, [])
        photo(tmp_path / "p" / f"{n:02}.jpg", 0, 10 * n, 2 * n, [*boxes])
    return tmp_path / "p"


def test_an_animal_in_two_photos_is_counted_once(line, tmp_path, blobs):
    result = api.survey([line], tmp_path / "out", SEAL, reporter=(heard := Heard()))
    assert (result.figures["sightings"], result.figures["individuals"]) == (2, 1)
    assert not result.figures["partial"]
    assert sorted(read(result.output, "footprints")["visit"]) == list(range(1, 21))
    assert ("Detecting", 20, 20) in heard.steps


def test_a_search_runs_the_detector_only_where_it_visits(line, tmp_path, blobs):
    uncached = DetectSettings(find=("seal",), tile=600, cache=False)
    api.footprints([line], tmp_path / "f.gpkg")
    result = api.search(
        [tmp_path / "f.gpkg"],
        tmp_path / "a.gpkg",
        uncached,
        SearchSettings(budget=0.3),
    )
    assert len(blobs.tiles) == 6
    assert "partial" in result.summary[1]
    searched, coverage = (
        read(result.output, name).set_index("image") for name in ("footprints", "coverage")
    )
    assert (searched["visit"].notna() == (coverage["state"] == "processed")[searched.index]).all()
    assert coverage["found"].isna().sum() == searched["found"].isna().sum() == 14
    assert len(read(result.output, "remaining")) == 14


def test_a_photo_with_no_position_makes_the_count_partial_not_higher(line, tmp_path, blobs):
    photo(line / "lost.jpg", seconds=9, boxes=[(285, 192, 315, 208)], lonlat=None)
    result = api.survey([line], tmp_path / "out", SEAL, reporter=(heard := Heard()))
    assert (result.figures["individuals"], result.figures["failed"], result.figures["partial"]) == (
        1,
        1,
        True,
    )
    assert "lost.jpg could not be processed: it has no GPS position" in heard


def test_a_survey_with_no_animals_has_every_layer(tmp_path, blobs):
    result = api.survey([photo(tmp_path / "a.jpg")], tmp_path / "out", SEAL)
    assert result.figures["individuals"] == 0
    assert read(result.output, "individuals").empty
    assert read(result.output, "coverage")["found"].tolist() == [0]


@pytest.mark.parametrize("overlap_px", [0, 200])
def test_a_colony_over_two_rasters_is_counted_once(overlap_px, tmp_path, blobs):
    rng = np.random.default_rng(0)
    starts = np.argwhere(rng.random((20, 10)) < 0.6) * 40 + 2
    starts += rng.integers(0, 8, starts.shape)
    rgb = field(800, 400, np.hstack([starts, starts + np.array([28, 14])]))
    west = raster(tmp_path / "west.tif", rgb[:, : 400 + overlap_px])
    east = raster(tmp_path / "east.tif", rgb[:, 400:], transform=UTM @ Affine.translation(400, 0))
    result = api.survey([west, east], tmp_path / "out", DetectSettings(find=("cattle",)))
    assert result.figures["individuals"] == len(starts)


def test_a_weak_box_is_kept_only_if_other_photos_confirm_it(line, tmp_path, blobs):
    photo(line / "14.jpg", 0, 140, 28, [(100, 192, 130, 208)])
    demanding = DetectSettings(find=("seal",), tile=600, threshold=0.4)
    blobs.score = 0.38
    result = api.survey([line], tmp_path / "out", demanding)
    assert (result.figures["individuals"], result.figures["doubted"]) == (1, 0)
    assert sorted(read(result.output, "detections")["image"].str[-6:]) == ["04.jpg", "05.jpg"]
    assert read(result.output, "coverage")["found"].sum() == 2
    assert api.estimate(result.output).figures["total"] == 1
