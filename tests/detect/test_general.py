"""The default route, with its real weights. Its figures of merit are in benchmarks/species.py."""

import json

import numpy as np
import PIL.Image
import pytest
from rasterio import Affine

from helpers import Heard, detect, pixel_boxes, raster, seal_mosaic
from skyfauna import api
from skyfauna.detect.verifier import Encoder
from skyfauna.evaluate.matches import hits
from skyfauna.settings import EvaluateSettings
from skyfauna.simulate.pictures import animal, paint, pasture

GRID = Affine(0.025, 0, 5e5, 0, -0.025, 5e6)


def herd(length_px):
    """Nine simulated cattle, drawn by other code than drew the model's training pictures."""
    rng = np.random.default_rng(length_px)
    rgb = pasture(rng, (9 * length_px,) * 2, 2 / length_px)
    places = (np.argwhere(np.ones((3, 3))) * 2.6 + rng.uniform(1.4, 2.2, (9, 2))) * length_px
    shadow = length_px / 12, length_px / 9
    return rgb, [paint(rgb, animal(rng), at, length_px, rng.uniform(0, 6), shadow) for at in places]


@pytest.mark.parametrize("length_px", [14, 45, 140])
def test_an_unlisted_species_is_counted_at_any_size_with_no_scale_given(length_px, tmp_path):
    rgb, true = herd(length_px)
    PIL.Image.fromarray(rgb).save(tmp_path / "a.jpg", quality=92)
    found = pixel_boxes(detect(tmp_path / "a.jpg", tmp_path / "a.gpkg", find=("quagga",)))
    assert len(found) == 9
    assert hits(found, np.ones(9), np.array(true), EvaluateSettings(match="centre")).all()


def test_a_resolution_that_is_three_times_out_costs_no_animals(tmp_path):
    image = raster(tmp_path / "a.tif", herd(25)[0], transform=GRID)
    assert len(detect(image, tmp_path / "a.gpkg", heard := Heard(), find=("cattle",))) == 9
    assert "Check the flight height" in heard


def test_the_fast_mode_needs_no_second_model(tmp_path, monkeypatch):
    monkeypatch.setattr(Encoder, "__init__", lambda *_: pytest.fail("it was loaded"))
    image = raster(tmp_path / "a.tif", herd(75)[0], transform=GRID)
    assert len(detect(image, tmp_path / "a.gpkg", find=("cattle",), fast=True)) == 9


def test_typed_species_are_told_apart(data, tmp_path):
    mosaic, _ = seal_mosaic(data, tmp_path, 1, 1)
    cattle = raster(tmp_path / "cattle.tif", herd(70)[0], transform=GRID)
    for image, label in ((mosaic, "seal"), (cattle, "cattle")):
        found = detect(image, tmp_path / f"{label}.gpkg", find=("cattle", "seal"))
        assert (found["label"] == label).mean() > 0.8


def test_a_real_species_that_it_never_saw_is_found(data, tmp_path):
    source = data / "detection" / "yak"
    labels = json.loads((source / "train.json").read_text())
    labels["images"] = [
        one | {"file_name": str(source / one["file_name"])} for one in labels["images"][::5]
    ]
    kept = {one["id"] for one in labels["images"]}
    labels["annotations"] = [one for one in labels["annotations"] if one["image_id"] in kept]
    (path := tmp_path / "yak.json").write_text(json.dumps(labels))
    detect(path, tmp_path / "a.gpkg", find=("yak",))
    figures = api.evaluate(
        tmp_path / "a.gpkg", path, matching=EvaluateSettings(match="centre")
    ).figures
    assert figures["f1"] > 0.75


def test_a_word_that_is_no_animal_does_not_find_the_seals(data, tmp_path):
    tile = sorted((data / "detection" / "harbor-seals" / "images").glob("12HS8745-*"))[0]
    assert len(detect(tile, tmp_path / "a.gpkg", find=("harbor seal",))) > 0
    assert len(detect(tile, tmp_path / "a.gpkg", find=("airplane",))) == 0
