"""Teaching and training end to end, on the simulated survey. Nothing here is a figure of merit."""

import shutil

import pytest

from helpers import Heard, Stopping, detect, labels_of, read, seal_mosaic
from skyfauna import api
from skyfauna.detect.owlvit import OwlVit
from skyfauna.errors import UserError
from skyfauna.hub import MODELS
from skyfauna.layers.reading import read_detections
from skyfauna.layers.writing import write_layers
from skyfauna.settings import EvaluateSettings, LabelSettings, TeachSettings, TrainSettings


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
    monkeypatch.setattr("skyfauna.teach.teaching._MOST_STEPS", 50)
    monkeypatch.setattr("skyfauna.api.teaching._MIRROR_IMAGES", 1)
    result = api.teach([split[0]], tmp_path / "model", TeachSettings(method=method, seconds=3600))
    moved = shutil.move(tmp_path / "model", tmp_path / "a colleague's")
    assert result.figures["kind"] == method
    assert {file.suffix for file in moved.iterdir()} == {".json", ".md", ".safetensors"}
    assert "held-out animals" in (moved / "README.md").read_text()
    assert ap(moved, split[1], tmp_path) > 0.8
    assert set(read(tmp_path / "found.gpkg", "detections")["label"]) == {"cattle"}


def test_a_review_re_ranks_the_survey_without_the_model_and_spares_unmarked_animals(
    split, tmp_path, monkeypatch
):
    survey = tmp_path / "survey.gpkg"
    before = detect(split[0], survey, find=("cattle",))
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
    assert set(detect(mosaic, tmp_path / "a.gpkg", find=("Bull",), model="spotter")["label"]) <= {
        "bull"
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
