"""An audit from its draw to the corrected total."""

import json

import pandas as pd
import pytest

from helpers import Heard, detect, field, photo, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.labels.reader import read_labels
from skyfauna.layers.reader import read_detections
from skyfauna.layers.writer import write_layers
from skyfauna.settings import AuditSettings, EstimateSettings, LabelSettings
from skyfauna.teach.examples import read_training_set


@pytest.fixture
def survey(tmp_path, blobs):
    """Twenty photos that do not overlap. The first eight each give two detections."""
    for n in range(20):
        boxes = [(100 + n, 100, 130 + n, 116), (400, 200, 430, 216)] * (n < 8)
        photo(tmp_path / "p" / f"{n:02}.jpg", 0, 40 * n, 4 * n, boxes)
    detect(tmp_path / "p", tmp_path / "survey.gpkg", tile=600)
    return tmp_path / "survey.gpkg"


def audit(survey, size=8):
    return api.audit(survey, survey.with_name("audited.gpkg"), AuditSettings(size=size)).output


def review(path, judge=True, tick=True):
    """The box on the right is false, and each audited empty photo holds one missed animal."""
    layers = read_detections(path)
    rows, drawn = layers.frames["detections"], layers.frames["audit"]
    if judge:
        verdicts = (rows["x0"] < 300).map({True: "accepted", False: "rejected"})
        rows["status"] = verdicts.where(rows["image"].isin(drawn["image"]), rows["status"])
    empty = drawn[~drawn.intersects(rows.centroid.union_all())]
    added = empty[["image"]].assign(
        geometry=empty.centroid.buffer(0.5), status="accepted", label="seal"
    )
    layers.frames["detections"] = pd.concat(
        [rows, added.set_geometry("geometry")], ignore_index=True
    )
    drawn["complete"] = tick
    write_layers(layers, path)
    return path


def test_the_audit_corrects_the_total_and_outlives_a_rerun(survey, tmp_path):
    audited = review(audit(survey))
    assert sorted(read(audited, "audit")["inclusion"]) == pytest.approx([4 / 12] * 4 + [4 / 8] * 4)
    for _ in range(2):
        got = api.estimate(audited).figures
        assert (got["total"], got["audit"]["uncorrected_total"]) == pytest.approx((8 + 12, 16))
        assert got["low"] < 20 < got["high"]
        detect(tmp_path / "p", audited, tile=600)
    assert api.estimate(audited, estimating=EstimateSettings(audit=False)).figures["total"] == 16


def test_reviews_outside_the_audit_do_not_correct_twice(survey):
    layers = read_detections(audited := review(audit(survey)))
    rows = layers.frames["detections"]
    rows.loc[rows["x0"] > 300, "status"] = "rejected"
    write_layers(layers, audited)
    assert api.estimate(audited).figures["total"] == pytest.approx(20)


@pytest.mark.parametrize(("left", "cause"), [("judge", "hold unreviewed"), ("tick", "not ticked")])
def test_an_unfinished_audit_is_refused(survey, left, cause):
    with pytest.raises(UserError, match=cause):
        api.estimate(review(audit(survey), **{left: False}))


def test_a_larger_audit_includes_a_smaller(survey):
    small, large = (set(read(audit(survey, size), "audit")["image"]) for size in (6, 12))
    assert len(small) == 6
    assert small < large


def test_audits_and_teaching_never_share_an_image(survey, tmp_path):
    audited = review(audit(survey))
    with pytest.raises(UserError, match="only in audited images"):
        read_training_set([audited], LabelSettings())
    layers = read_detections(audited)
    layers.frames["detections"]["status"] = "accepted"
    write_layers(layers, audited)
    taught = read_training_set([audited], LabelSettings()).taught_on()
    assert len(taught) == 4
    assert not set(taught) & set(read(audited, "audit")["image_hash"])

    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "taught-on.json").write_text(json.dumps(taught))
    detect(tmp_path / "p", tmp_path / "next.gpkg", tile=600, model=str(tmp_path / "model"))
    drawn = api.audit(tmp_path / "next.gpkg", tmp_path / "b.gpkg", AuditSettings(size=99)).output
    assert len(read(drawn, "audit")) == 16

    everything = dict.fromkeys(read(audited, "audit")["image_hash"], ((0, 0, 9, 9),))
    (tmp_path / "model" / "taught-on.json").write_text(json.dumps(everything))
    detect(tmp_path / "p", audited, tile=600, model=str(tmp_path / "model"))
    with pytest.raises(UserError, match="were used to teach"):
        api.estimate(audited)


def test_a_raster_is_audited_by_windows_and_one_tick_does_not_complete_it(tmp_path, blobs):
    boxes = [(x, 50, x + 30, 66) for x in (40, 200)]
    detect(
        raster(tmp_path / "r.tif", field(900, 600, boxes)), tmp_path / "s.gpkg", Heard(), tile=200
    )
    audited = review(audit(tmp_path / "s.gpkg", 6))
    windows = len(read(audited, "coverage"))
    assert api.estimate(audited).figures["total"] == pytest.approx(windows)
    assert not read_labels(audited).complete


def test_the_audit_corrects_wrong_labels(survey):
    layers = read_detections(audited := review(audit(survey)))
    rows = layers.frames["detections"]
    rows.loc[rows["status"] == "rejected", ["status", "label"]] = "accepted", "walrus"
    write_layers(layers, audited)
    for label, total in (("seal", 20), ("walrus", 8)):
        got = api.estimate(audited, estimating=EstimateSettings(label=label))
        assert got.figures["total"] == pytest.approx(total)


def test_deleted_detections_and_added_photos_void_the_audit(survey, tmp_path):
    layers = read_detections(audited := review(audit(survey)))
    layers.frames["detections"] = layers.frames["detections"].query("status != 'rejected'")
    write_layers(layers, audited)
    assert api.estimate(audited).figures["total"] == pytest.approx(20)
    del layers.frames["saved_boxes"]  # as in a file of an earlier version
    write_layers(layers, audited)
    with pytest.raises(UserError, match="were deleted"):
        api.estimate(audited)
    photo(tmp_path / "p" / "late.jpg", 0, 800, 80)
    detect(tmp_path / "p", audited, tile=600)
    with pytest.raises(UserError, match="before more images were added"):
        api.estimate(audited)
