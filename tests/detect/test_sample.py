"""Measuring the animals, and following verdicts, with a detector whose answers are known."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from helpers import Heard, detect, edit, field, raster
from skyfauna import api
from skyfauna.detect.exemplars import Exemplars
from skyfauna.detect.interface import Boxes
from skyfauna.detect.sizes import Evidence
from skyfauna.geometry import longer_sides
from skyfauna.settings import DetectSettings


@pytest.fixture
def fussy(blobs, monkeypatch):
    """Like a real network, it sees only what is near its own size."""
    plain = blobs.detect

    def near_its_size(tiles):
        return [one[np.abs(np.log(longer_sides(one.xyxy) / 28)) < 0.6] for one in plain(tiles)]

    blobs.finds_scale, blobs.animal_px, blobs.useful_zoom, blobs.tile_px = True, 28, 3.6, 400
    monkeypatch.setattr(blobs, "detect", near_its_size)
    return blobs


def herd(size, across=5):
    starts = np.argwhere(np.ones((across, across))) * 3 * size + size
    return np.hstack([starts, starts + np.array([size, size * 2 // 3])])


def mosaic(path, boxes, gsd_m=None):
    side, rng = int(boxes.max(initial=600) * 1.1), np.random.default_rng(0)
    rgb = field(side, side, boxes) + rng.integers(4, size=(side, side, 1), dtype="uint8")
    if gsd_m is None:
        return raster(path, rgb, crs=None, transform=None)
    return raster(path, rgb, transform=Affine(gsd_m, 0, 5e5, 0, -gsd_m, 5e6))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
class TestWithNoResolution:
    @pytest.mark.parametrize("size", [5, 9, 20, 41, 80, 150])
    def test_any_size_is_measured_and_said(self, size, fussy, tmp_path):
        image, heard = mosaic(tmp_path / "a.tif", herd(size)), Heard()
        result = api.detect(
            [image], tmp_path / "a.gpkg", DetectSettings(find=("seal",)), reporter=heard
        )
        assert result.figures["detections"] == 25
        assert result.figures["size_px"] == pytest.approx(size, rel=0.15)
        assert any(figures.get("size_px") for _, figures in heard.notes)

    def test_two_species_of_unlike_size_get_a_pass_each(self, fussy, tmp_path):
        boxes = np.vstack([herd(12), herd(90, 3) + 220])
        image = mosaic(tmp_path / "a.tif", boxes)
        assert len(detect(image, tmp_path / "a.gpkg", find=("goose", "elephant"))) == len(boxes)

    def test_empty_ground_gets_no_size_and_a_warning(self, fussy, tmp_path):
        image = mosaic(tmp_path / "a.tif", np.empty((0, 4), int))
        assert detect(image, tmp_path / "a.gpkg", heard := Heard()).empty
        assert "too few animals to measure" in heard

    def test_a_given_size_is_not_second_guessed(self, fussy, tmp_path):
        image = mosaic(tmp_path / "a.tif", np.vstack([herd(12), herd(90, 1) + 220]))
        found = detect(image, tmp_path / "a.gpkg", size=90)
        assert list(found["x1"] - found["x0"]) == [pytest.approx(90, abs=4)]


@pytest.mark.parametrize("error", [1 / 3, 1, 3])
def test_a_wrong_height_costs_no_animals_and_is_reported(error, fussy, tmp_path):
    """Cattle of 2 m and 40 pixels."""
    image = mosaic(tmp_path / "a.tif", herd(40), 0.05 * error)
    assert len(detect(image, tmp_path / "a.gpkg", heard := Heard(), find=("cattle",))) == 25
    assert ("Check the flight height" in heard) == (error != 1)


def test_a_given_length_is_not_second_guessed(fussy, tmp_path):
    image = mosaic(tmp_path / "a.tif", np.vstack([herd(30), herd(90, 1) + 400]), 0.05)
    assert len(detect(image, tmp_path / "a.gpkg", length=(4.5,))) == 1


def boxes_of(sizes, score=0.95):
    sizes = np.array(sizes, float)
    return Boxes(
        sizes[:, None] * (0, 0, 1, 0.5), np.full(len(sizes), score), np.zeros(len(sizes), int)
    )


@given(st.floats(4, 300), st.lists(st.floats(4, 300), max_size=5), st.integers(0, 99))
def test_a_few_strays_do_not_move_the_measured_size(size, strays, seed):
    sizes = size * np.random.default_rng(seed).uniform(0.8, 1.25, 30)
    (found,) = Evidence(boxes_of([*sizes, *strays]), 10).modes(1)
    assert found.value == pytest.approx(size, rel=0.25)


def test_the_false_boxes_of_much_empty_ground_are_no_size():
    assert Evidence(boxes_of([9] * 12, 0.7), 200).modes(1) == []


def test_a_box_unlike_the_surveys_animals_loses_score_but_a_sure_one_survives():
    looks = np.eye(8)[[0] * 10 + [1]] + np.random.default_rng(0).normal(0, 0.15, (11, 8))
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    exemplars = Exemplars.among(replace(boxes_of([28] * 9), features=looks[:9]))
    like, unlike = exemplars.rescored(replace(boxes_of([28] * 2, 0.5), features=looks[9:])).scores
    assert like > 0.6 and unlike < 0.2
    assert exemplars.rescored(replace(boxes_of([28]), features=looks[10:])).scores[0] > 0.5


def test_scores_rise_in_a_herd_that_scores_low_and_fall_where_no_herd_was_seen(blobs):
    def rescored(sample, pixels=10**7):
        blobs.labels = ["seal"]
        exemplars = Exemplars.of_sample(sample, blobs, pixels)
        return exemplars.rescored(boxes_of([28], 0.4)).scores[0] if exemplars else 0.4

    assert rescored(boxes_of([28] * 20, 0.6)) > 0.5
    assert rescored(boxes_of([28] * 20, 0.99)) == pytest.approx(0.4)
    assert rescored(boxes_of([5] * 20, 0.6)) == 0.4
    assert rescored(Boxes()) < 0.2
    assert rescored(Boxes(), pixels=10**6) == 0.4


@pytest.mark.parametrize("border_px", [0, 1000])
def test_a_border_with_no_data_is_not_taken_for_empty_ground(
    border_px, fussy, tmp_path, monkeypatch
):
    plain = fussy.detect

    def doubtful(tiles):
        return [replace(one, scores=np.full(len(one), 0.6)) for one in plain(tiles)]

    monkeypatch.setattr(fussy, "detect", doubtful)
    rgb = np.pad(field(600, 600, [(300, 300, 328, 318)]), [(border_px,) * 2] * 2 + [(0, 0)])
    image = raster(tmp_path / "a.tif", rgb, nodata=0)
    assert len(detect(image, tmp_path / "a.gpkg", size=28)) == 1


@pytest.mark.parametrize(
    ("doubtful", "sure", "count"),
    [("rejected", "accepted", 49), ("accepted", "accepted", 147), ("rejected", "unreviewed", 98)],
)
def test_the_threshold_follows_verdicts(doubtful, sure, count, blobs, tmp_path, monkeypatch):
    """49 boxes score 0.45, 0.55 and 0.9 each. Half of those over the threshold are judged."""
    plain, blobs.follows_verdicts, blobs.tile_px = blobs.detect, True, 2400

    def scored_by_width(tiles):
        return [replace(one, scores=longer_sides(one.xyxy) / 100) for one in plain(tiles)]

    monkeypatch.setattr(blobs, "detect", scored_by_width)
    starts = np.argwhere(np.ones((21, 7))) * (110, 40) + 10
    sizes = np.column_stack([np.repeat([45, 55, 90], 49), np.full(147, 20)])
    image = raster(tmp_path / "a.tif", field(2400, 300, np.hstack([starts, starts + sizes])))
    run = partial(detect, image, tmp_path / "a.gpkg", tile=2400)
    assert len(run()) == 98
    status = f"CASE WHEN score < 0.6 THEN '{doubtful}' ELSE '{sure}' END"
    edit(tmp_path / "a.gpkg", f"UPDATE detections SET status = {status} WHERE id % 2")
    assert len(run()) == count
    assert len(run(threshold=0.5)) == 98
