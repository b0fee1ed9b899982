"""What people said reaches the count, by whichever way it came, and is never lost."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from helpers import Heard, append, coco, edit, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import DetectSettings, ExportSettings, FootprintSettings, LinkSettings

SEAL, AS_TAGGED = DetectSettings(find="seal", tile=600), FootprintSettings(align=False)
BY_PLACE = LinkSettings(appearance=False)
BOXES = [(x, 100, x + 30, 116) for x in (50, 150, 250, 350, 450)]


def count(folder, photos="p", heard=None):
    options = {"linking": BY_PLACE, "placement": AS_TAGGED, "reporter": heard or Heard()}
    return api.survey(folder / photos, folder, SEAL, **options)


def total(survey):
    return api.estimate(survey, reporter=Heard()).figures["total"]


def link(source, name):
    return api.link(source, source.with_name(name), linking=BY_PLACE).output


@pytest.fixture
def survey(tmp_path, blobs):
    """Five animals in one photo."""
    photo(tmp_path / "p" / "a.jpg", boxes=BOXES)
    return count(tmp_path).output


def test_a_verdict_withdrawn_in_the_input_is_withdrawn_in_the_output(survey):
    for status, animals in (("rejected", 4), ("unreviewed", 5)):
        edit(survey, f"UPDATE detections SET status = '{status}' WHERE id = 1")
        assert total(linked := link(survey, "b.gpkg")) == animals
    assert read(linked, "reviews")["verdict"].tolist() == ["reject", "undo"]


def test_a_withdrawal_and_an_untick_are_logged(survey):
    edit(survey, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    edit(survey, "UPDATE coverage SET complete = 1")
    edit(second := link(survey, "b.gpkg"), "UPDATE detections SET status = 'unreviewed'")
    edit(second, "UPDATE coverage SET complete = 0")
    assert total(second) == 5
    said = read(link(second, "c.gpkg"), "reviews")["verdict"].tolist()
    assert said == ["reject", "complete", "undo", "incomplete"]


def test_a_colleagues_rows_apply_even_to_boxes_that_were_accepted_here(survey):
    edit(survey, "UPDATE detections SET status = 'accepted'")
    theirs = shutil.copy(mine := link(survey, "mine.gpkg"), survey.with_name("theirs.gpkg"))
    edit(theirs, "UPDATE detections SET status = 'rejected' WHERE id < 3")
    rows = read(theirs, "detections")[:1]
    rows[["image"]].set_geometry(rows.translate(0, -9)).to_file(
        theirs, layer="detections", mode="a"
    )
    append(read(link(theirs, "sent.gpkg"), "reviews"), mine)
    assert total(mine) == 5 - 2 + 1
    assert len(read(link(mine, "both.gpkg"), "reviews")) == 5 + 2 + 1


def test_a_new_label_alone_is_kept_and_accepts_nothing(survey, tmp_path):
    edit(survey, "UPDATE detections SET label = 'pup' WHERE id = 1")
    assert count(tmp_path).figures["by_label"] == {"seal": 4, "pup": 1}
    assert set(read(survey, "detections")["status"]) == {"unreviewed"}


@pytest.mark.parametrize("name", ["a.jpg", "b.jpg"])
def test_other_imagery_never_replaces_a_reviewed_survey(survey, tmp_path, name):
    edit(survey, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    before = survey.read_bytes()
    photo(tmp_path / "q" / name, boxes=[(80, 300, 110, 316)], seconds=86400)
    with pytest.raises(UserError, match="reviewed survey of other imagery"):
        count(tmp_path, "q")
    assert survey.read_bytes() == before
    both = api.survey([tmp_path / "p", tmp_path / "q"], tmp_path, SEAL, placement=AS_TAGGED)
    assert both.figures["by_occasion"] == {"1": 4, "2": 1}


def test_verdicts_outlive_new_tags_and_wait_for_a_photo_that_is_gone(survey, tmp_path):
    photo(tmp_path / "p" / "b.jpg", north=40, seconds=4, boxes=BOXES[:2])
    count(tmp_path)
    edit(survey, "UPDATE detections SET status = 'rejected' WHERE x0 < 100")
    photo(tmp_path / "p" / "a.jpg", east=1, seconds=1, boxes=BOXES)
    away = (tmp_path / "p" / "b.jpg").rename(tmp_path / "b.jpg")
    assert count(tmp_path, heard=(heard := Heard())).figures["individuals"] == 4
    assert "1 verdict fit no image of this survey: b.jpg" in heard
    away.rename(tmp_path / "p" / "renamed.jpg")
    assert count(tmp_path).figures["individuals"] == 4 + 1


def test_a_photo_replaced_under_its_name_is_not_given_the_old_boxes(survey, tmp_path):
    photo(tmp_path / "p" / "a.jpg", east=3, boxes=BOXES)
    assert api.export(survey, tmp_path / "retagged").figures["rows"] == 5
    photo(tmp_path / "p" / "a.jpg", boxes=BOXES[:1])
    with pytest.raises(UserError, match=r"a\.jpg: it has changed since"):
        api.export(survey, tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_statuses_and_labels_are_read_as_they_were_meant(survey):
    for number, word in enumerate(("reject", " FALSE"), 1):
        edit(survey, f"UPDATE detections SET status = '{word}' WHERE id = {number}")
    edit(survey, "UPDATE detections SET label = 'Seal ' WHERE id = 3")
    assert api.link(survey, linking=BY_PLACE).figures["by_label"] == {"seal": 3}
    edit(survey, "UPDATE detections SET status = 'rock' WHERE id = 4")
    with pytest.raises(UserError, match=r"survey\.gpkg: the status 'rock'"):
        total(survey)


@pytest.mark.parametrize("other", [{"seconds": 3600}, {"east": 500}])
def test_the_footprints_of_another_flight_are_refused(survey, tmp_path, other):
    photo(tmp_path / "q" / "a.jpg", **other)
    wrong = api.footprints(tmp_path / "q", tmp_path / "f.gpkg").output
    with pytest.raises(UserError, match="another flight"):
        api.link(survey, footprints=wrong)


def test_labels_imported_again_replace_themselves_and_not_the_review(tmp_path):
    photo(tmp_path / "a.jpg")
    api.import_labels(coco(tmp_path / "l.json", {"a.jpg": BOXES}), output := tmp_path / "a.gpkg")
    edit(output, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    api.import_labels(coco(tmp_path / "l.json", {"a.jpg": BOXES[:3]}), output)
    assert total(output) == 2


def test_every_export_of_a_partial_survey_says_so(survey, tmp_path):
    (tmp_path / "p" / "broken.jpg").write_text("no photo")
    count(tmp_path)
    assert pd.read_csv(api.export(survey, tmp_path / "a.csv").output)["partial"].all()
    api.export(survey, tmp_path / "d.csv", ExportSettings(format="darwin-core"), Heard())
    assert "count is partial" in (tmp_path / "d.csv").read_text()
    for kind, listing in (("coco", "labels.json"), ("yolo", "data.yaml")):
        result = api.export(survey, tmp_path / kind, ExportSettings(format=kind))
        assert "partial" in (tmp_path / kind / listing).read_text()
        assert "partial" in " ".join(result.summary)


def test_a_notebook_needs_no_files(tmp_path, blobs):
    photo(tmp_path / "p" / "a.jpg", boxes=BOXES)
    placed = api.footprints(str(tmp_path / "p")).survey
    found = api.detect(placed, None, SEAL).survey
    judged = replace(found, detections=found.detections.assign(status=["rejected"] + [None] * 4))
    linked = api.link(judged, linking=BY_PLACE).survey
    assert (total(found), total(linked), len(linked.review)) == (5, 4, 1)
    assert not list(tmp_path.glob("*.gpkg"))
    api.save_survey(linked, tmp_path / "a.gpkg")
    assert total(api.open_survey(tmp_path / "a.gpkg")) == 4
    record = dict(read(tmp_path / "a.gpkg", "skyfauna").to_numpy())
    assert json.loads(record["detect"])["find"] == ["seal"]


def test_linking_again_from_the_input_keeps_what_a_colleague_said_in_their_copy(survey):
    theirs = shutil.copy(survey, survey.with_name("theirs.gpkg"))
    edit(theirs, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    append(read(link(theirs, "sent.gpkg"), "reviews"), link(survey, "b.gpkg"))
    assert total(link(survey, "b.gpkg")) == 4


def test_a_geojson_keeps_a_verdict_and_its_withdrawal(tmp_path, blobs):
    photos, output = photo(tmp_path / "a.jpg", boxes=BOXES), tmp_path / "a.geojson"
    api.detect(photos, output, SEAL)
    for status, animals in (("rejected", 4), ("unreviewed", 5)):
        rows = read(output, None)
        rows.loc[0, "status"] = status
        rows.to_file(output)
        api.detect(photos, output, SEAL)
        assert api.export(output, tmp_path / "a.csv").figures["rows"] == animals
