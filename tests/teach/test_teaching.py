"""Teaching and training end to end, on the simulated survey. Nothing here is a figure of merit."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from rasterio import Affine

from helpers import Heard, Stopping, detect, edit, labels_of, raster, read, seal_mosaic
from skyfauna import api
from skyfauna.detect.owlvit import OwlVit
from skyfauna.errors import UserError
from skyfauna.geometry import longer_sides
from skyfauna.hub import MODELS
from skyfauna.labels.coco import read_coco
from skyfauna.layers.reader import read_detections
from skyfauna.layers.schema import BOX
from skyfauna.layers.writer import write_layers
from skyfauna.settings import EvaluateSettings, LabelSettings, TeachSettings, TrainSettings
from skyfauna.simulate.pictures import animal, paint, pasture


@pytest.fixture
def split(simulated, tmp_path):
    """The second line to learn from, and the third to be checked on."""
    return [
        labels_of(simulated, tmp_path / f"{first}.json", range(first, first + 5))
        for first in (11, 19)
    ]


def ap(model, labels, tmp_path):
    detect(labels, tmp_path / "found.gpkg", find=(), model=str(model), threshold=0.01)
    return api.evaluate(
        tmp_path / "found.gpkg", labels, matching=EvaluateSettings(match="centre")
    ).figures["ap50"]


@pytest.mark.parametrize("method", ["spotter", "combined"])
def test_a_taught_model_moves_and_finds_the_species(method, split, tmp_path, monkeypatch):
    monkeypatch.setattr("skyfauna.teach.comparison._MAX_STEPS", 50)
    monkeypatch.setattr("skyfauna.teach.methods._MIRROR_IMAGES", 1)
    result = api.teach([split[0]], tmp_path / "model", TeachSettings(method=method, seconds=3600))
    moved = shutil.move(tmp_path / "model", tmp_path / "a colleague's")
    assert result.figures["kind"] == method
    assert {file.suffix for file in moved.iterdir()} == {".json", ".md", ".safetensors"}
    assert "held-out animals" in (moved / "README.md").read_text()
    assert ap(moved, split[1], tmp_path) > 0.8
    assert set(read(tmp_path / "found.gpkg", "detections")["label"]) == {"cattle"}


def test_clicks_alone_teach_the_general_model_the_size_and_the_name(split, tmp_path, monkeypatch):
    monkeypatch.setattr("skyfauna.teach.adaptation._MOST_STEPS", 12)
    boxes = read_coco(split[0]).boxes
    points = boxes.assign(x=(boxes["x0"] + boxes["x1"]) / 2, y=(boxes["y0"] + boxes["y1"]) / 2)
    points[["image", "x", "y"]].assign(label="quagga").to_csv(tmp_path / "a.csv", index=False)
    result = api.teach([tmp_path / "a.csv"], tmp_path / "model", TeachSettings(seconds=3600))
    assert result.figures["kind"] == "general"
    assert result.figures["size_px"] == pytest.approx(
        np.median(longer_sides(boxes[BOX].to_numpy())), rel=0.2
    )
    assert "AP" not in " ".join(result.summary)
    assert ap(tmp_path / "model", split[1], tmp_path) > 0.9
    assert set(read(tmp_path / "found.gpkg", "detections")["label"]) == {"quagga"}


def test_rejected_boxes_are_unlearnt_and_unmarked_animals_are_spared(tmp_path, monkeypatch):
    """Dark cattle are wanted, and white ones are not. Half of each are judged."""
    monkeypatch.setattr("skyfauna.teach.adaptation._MOST_STEPS", 25)
    rng = np.random.default_rng(0)
    rgb = pasture(rng, (420, 840), 0.07)
    for row, column in np.ndindex(6, 12):
        sprite = animal(rng)
        coat = (0.6 + 0.4 * sprite.relief[..., None]) * [(70, 45, 30), (240, 240, 235)][row % 2]
        at = 35 + 70 * column, 35 + 70 * row
        paint(
            rgb, replace(sprite, colour=coat.astype("float32")), at, 30, rng.uniform(0, 6), (3, 3)
        )
    image = raster(tmp_path / "a.tif", rgb, transform=Affine(0.07, 0, 5e5, 0, -0.07, 5e6))
    assert len(detect(image, tmp_path / "a.gpkg", find=("cattle",))) > 65
    verdict = "CASE CAST((y0 + y1) / 140 AS INTEGER) % 2 WHEN 0 THEN 'accepted' ELSE 'rejected' END"
    edit(tmp_path / "a.gpkg", f"UPDATE detections SET status = {verdict} WHERE x0 < 420")
    api.teach([tmp_path / "a.gpkg"], tmp_path / "model", TeachSettings(seconds=3600))
    found = detect(image, tmp_path / "b.gpkg", find=(), model=str(tmp_path / "model"))
    rows = (found["y0"] + found["y1"])[found["x0"] > 420] // 140
    assert np.bincount(rows.astype(int) % 2, minlength=2).tolist() == [18, 0]


def test_a_review_re_ranks_the_survey_without_the_model_and_spares_unmarked_animals(
    split, tmp_path, monkeypatch
):
    survey = tmp_path / "survey.gpkg"
    before = detect(split[0], survey, find=("cattle",), model="owlvit")
    layers = read_detections(survey)
    layers.frames["detections"].loc[::3, ["status", "label"]] = "accepted", "pied cow"
    write_layers(layers, survey)
    monkeypatch.setattr(OwlVit, "detect", lambda *_: pytest.fail("the cache was not used"))
    api.teach([survey], tmp_path / "model", TeachSettings(method="probe"))
    after = detect(split[0], survey, find=(), model=str(tmp_path / "model"))
    assert set(after["label"]) == {"pied cow"}
    assert (after["status"] == "accepted").sum() == len(before[::3])
    assert len(after) == pytest.approx(len(before), abs=2)
    assert sorted(after["review_order"].dropna()) == list(range(1, after["score"].count() + 1))


def test_a_stopped_training_resumes_to_the_same_weights(simulated, tmp_path):
    def train(name, reporter):
        labels = labels_of(simulated, tmp_path / "labels.json", range(11, 15))
        api.train(
            [labels],
            tmp_path / name,
            training=TrainSettings(steps=13),
            labelling=LabelSettings(device="cpu"),
            reporter=reporter,
        )
        return (tmp_path / name / "spotter.safetensors").read_bytes()

    with pytest.raises(KeyboardInterrupt):
        train("stopped", Stopping(11))
    assert not (tmp_path / "stopped" / "model.json").exists()
    assert train("stopped", heard := Heard()) == train("undisturbed", Heard())
    assert min(done for stage, done, _ in heard.steps if stage.startswith("Training")) == 10
    assert not list((tmp_path / "stopped").glob("training*"))


def test_training_stops_early_and_keeps_the_best(split, tmp_path, monkeypatch):
    worse = iter(range(99, 0, -1))
    monkeypatch.setattr("skyfauna.teach.assessment.average_precision", lambda *_: next(worse) / 100)
    result = api.train(
        [split[0]], tmp_path / "model", [split[1]], training=TrainSettings(steps=100, patience=1)
    )
    assert result.figures["steps"] == 20


def test_the_shipped_spotter_names_real_seals(data, tmp_path):
    mosaic, labels = seal_mosaic(data, tmp_path)
    found = detect(mosaic, tmp_path / "a.gpkg", find=(), model="spotter")
    assert api.evaluate(tmp_path / "a.gpkg", labels).figures["f1"] > 0.8
    assert found["label"].mode()[0] == "harbor seal"
    asked = detect(mosaic, tmp_path / "b.gpkg", find=("Harbor Seal",), model="spotter")
    assert list(asked["label"]) == ["harbor seal"] * (found["label"] == "harbor seal").sum()
    assert "harbor seal" not in {
        *detect(mosaic, tmp_path / "c.gpkg", find=("Bull",), model="spotter")["label"]
    }


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.json", '{"format": 99}', "newer Skyfauna"),
        ("model.json", '{"format": 1, "kind": "os.system"}', "model.json is damaged"),
        ("spotter.safetensors", "junk", "spotter.safetensors is missing or damaged"),
    ],
)
def test_a_damaged_model_folder_is_refused(file, content, cause, simulated, tmp_path):
    shutil.copytree(MODELS / "spotter", tmp_path / "model")
    (tmp_path / "model" / file).write_text(content)
    with pytest.raises(UserError, match=cause):
        detect(
            simulated / "photos" / "SIM_0001.JPG",
            tmp_path / "a.gpkg",
            model=str(tmp_path / "model"),
        )
