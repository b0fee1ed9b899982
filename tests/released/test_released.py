"""Files that earlier releases wrote open whole, for good. make.py says what they hold."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import Heard, read
from skyfauna import api
from skyfauna.detect.folder import read_description, taught_on
from skyfauna.detect.kinds import load_detector
from skyfauna.hub import MODELS
from skyfauna.identify.portraits import read_gallery
from skyfauna.settings import DetectSettings, FootprintSettings, LinkSettings

SEAL, AS_TAGGED = DetectSettings(find=("seal",), tile=600), FootprintSettings(align=False)
BY_PLACE = LinkSettings(appearance=False)
JUDGED = {("seal", "rejected"): 2, ("seal", "accepted"): 5, ("pup", "accepted"): 2}
VERDICTS = {"reject": 2, "accept": 6, "add": 1, "same": 1, "audit": 6, "complete": 6}


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), folder)
    return folder


@pytest.fixture
def old(tmp_path):
    return unpacked("format-1", tmp_path)


@pytest.fixture(params=[1, 2, 3])
def reviewed(request, tmp_path):
    """The same survey in each format."""
    unpacked(f"format-{request.param}", tmp_path)
    record = read(tmp_path / "survey.gpkg", "skyfauna").set_index("key")["value"]
    assert json.loads(record["format"]) == request.param
    return tmp_path


def is_whole(survey):
    assert read(survey, "detections").value_counts(["label", "status"]).to_dict() == JUDGED
    assert read(survey, "reviews")["verdict"].value_counts().to_dict() == VERDICTS
    assert read(survey, "audit")["complete"].tolist() == [True] * 6
    assert sorted(read(survey, "links")["status"]) == ["accepted", "unreviewed", "unreviewed"]
    return api.estimate(survey).figures["total"] == 4


def test_a_reviewed_survey_links_reports_and_exports(reviewed):
    assert is_whole(
        api.link(reviewed / "survey.gpkg", reviewed / "new.gpkg", linking=BY_PLACE).output
    )
    assert api.report(reviewed / "survey.gpkg", reviewed / "r.html").figures["total"] == 4
    assert api.export(reviewed / "survey.gpkg", reviewed / "a.csv").figures["rows"] == 4


def test_its_verdicts_outlive_a_rerun_on_renamed_photos(reviewed, blobs):
    for file in list((reviewed / "photos").iterdir()):
        file.rename(file.with_stem(f"renamed-{file.stem}"))
    again = api.survey([reviewed / "photos"], reviewed, SEAL, linking=BY_PLACE, placement=AS_TAGGED)
    assert is_whole(again.output)


def test_its_verdicts_outlive_a_comment_added_to_each_photo(reviewed, blobs):
    for file in (reviewed / "photos").iterdir():
        file.write_bytes(b"\xff\xd8\xff\xfe\x00\x06note" + file.read_bytes()[2:])
    again = api.survey([reviewed / "photos"], reviewed, SEAL, linking=BY_PLACE, placement=AS_TAGGED)
    assert is_whole(again.output)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_check_that_was_begun_goes_on_where_it_stopped(rewritten, tmp_path, capsys):
    survey = unpacked("format-3", tmp_path) / "checking.gpkg"
    if rewritten:
        survey = api.link(survey, tmp_path / "new.gpkg", linking=BY_PLACE).output
    judged = {("seal", "accepted"): 316, ("seal", "rejected"): 10, ("pup", "accepted"): 4}
    boxes = read(survey, "detections").value_counts(["label", "status"]).to_dict()
    assert boxes == judged | {("seal", "unreviewed"): 274}
    by_ann = read(survey, "reviews").query("reviewer == 'Ann'")["verdict"].value_counts()
    assert by_ann.to_dict() == {"plan": 1, "accept": 316, "reject": 10, "add": 4, "complete": 30}

    then = json.loads((tmp_path / "next.json").read_text())
    api.check(survey, requests=[json.dumps({"do": "start", "reviewer": "Ann"})])
    now = json.loads(capsys.readouterr().out)
    assert now["rows"] == [], "A new round was begun, or other windows were drawn."
    assert [one["box"] for one in now["windows"]] == [one["box"] for one in then["windows"]]
    assert (now["progress"]["state"], now["progress"]["precision"]) == ("checking", 0.02)
    figures = api.estimate(survey).figures
    for name in ("total", "low", "high", "counted", "standing", "effort"):
        assert figures[name] == pytest.approx(then["estimate"][name])
    page = api.report(survey, tmp_path / "r.html", reporter=Heard()).output.read_text("utf-8")
    assert all(words in page for words in ("Gull Rock", "Ann", "2026"))


@pytest.mark.parametrize("name", ["searched.gpkg", "searched.csv"])
def test_a_searched_table_gives_the_estimate_that_it_gave(old, name, monkeypatch):
    for allowance, released in (("_ONE_MORE_GROUP", 0.45), ("_HERD_ALLOWANCE", 0.17)):
        monkeypatch.setattr(f"skyfauna.estimate.estimators.{allowance}", released)
    then, now = json.loads((old / "searched.json").read_text()), api.estimate(old / name).figures
    for figure in ("total", "se", "low", "high", "counted"):
        assert now[figure] == pytest.approx(then[figure])


@pytest.mark.parametrize("kind", ["spotter", "probe", "combined"])
def test_a_taught_model_opens_with_its_classes_and_threshold(old, kind):
    shutil.copy(MODELS / "spotter" / "spotter.safetensors", old / kind)
    stored = json.loads((old / kind / "model.json").read_text())
    detector = load_detector(DetectSettings(model=str(old / kind)), Heard())
    assert (detector.labels, detector.threshold) == (stored["classes"], stored["threshold"])
    assert [*taught_on(str(old / kind)).values()] == [[[0, 0, 600, 400]]]


def test_a_trained_openwildlife_models_description_opens(old):
    description = read_description(old / "openwildlife")
    assert (description.classes, description.base["tile_px"]) == (["seal"], 256)


def test_an_audit_leaves_out_the_photo_that_an_old_model_learnt_from(old, blobs):
    taught = DetectSettings(find=("seal",), tile=600, model=str(old / "spotter"))
    api.detect([old / "photos"], old / "a.gpkg", taught, AS_TAGGED)
    drawn = read(api.audit(old / "a.gpkg", old / "b.gpkg").output, "audit")
    assert sorted(drawn["image"]) == [f"photos/{n}.jpg" for n in (0, 1, 3, 4, 5)]


def test_a_catalogue_keeps_its_individuals_and_takes_nothing_twice(old):
    assert api.catalogue(old / "matches.csv", old / "catalogue").figures == {"added": 0, "new": 0}
    assert sorted(read_gallery(old / "catalogue")) == ["Ada", "animal-0001"]


def test_a_unireid_model_gives_the_features_that_it_gave(tmp_path, monkeypatch):
    from skyfauna.identify.unireid import Guided, load_unireid

    monkeypatch.chdir(unpacked("unireid-1", tmp_path))
    seen, network = np.load("seen.npz"), load_unireid(Path("unireid"), Heard())
    pictures, then = [*seen["pictures"]], seen["features"]
    assert np.abs(then[0] - then[1]).max() > 0.01
    now = Guided(network, seen["clues"].tolist(), pictures)(pictures)
    assert now == pytest.approx(then, abs=1e-4)
