"""One estimator for the detector's errors, sampling and linking, and the standing of its result."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rasterio import Affine

from helpers import UTM, Heard, edit, field, photo, raster, read
from skyfauna import api
from skyfauna.detect.interface import Boxes
from skyfauna.errors import UserError
from skyfauna.settings import (
    AuditSettings,
    DetectSettings,
    EstimateSettings,
    FootprintSettings,
    LinkSettings,
    SearchSettings,
)

SEAL, AS_TAGGED = DetectSettings(find="seal", tile=600), FootprintSettings(align=False)
BY_PLACE = LinkSettings(appearance=False)


def line(folder, animals, photos=8, east=0, seconds=0):
    """Photos 30 by 20 m, and 5 m apart. `animals` are metres east and north."""
    for n in range(photos):
        places = [(round(300 + 20 * (x - east)), round(200 - 20 * (y - 5 * n))) for x, y in animals]
        boxes = [
            (x - 15, y - 8, x + 15, y + 8) for x, y in places if 8 <= y <= 392 and 15 < x < 585
        ]
        photo(folder / f"{east}-{n}.jpg", east, 5 * n, seconds + 2 * n, boxes)
    return folder


def estimate(survey, **settings):
    return api.estimate(survey, estimating=EstimateSettings(**settings), reporter=Heard())


def audited(survey, size, wrong=lambda rows: rows["x0"] < 0):
    """With every box in the audited photos accepted, unless it is `wrong`."""
    survey = api.audit(survey, sampling=AuditSettings(size=size)).survey
    rows = survey.detections
    status = wrong(rows).map({True: "rejected", False: "accepted"})
    rows = rows.assign(status=status.where(rows["image"].isin(survey.audit["image"])))
    return replace(survey, detections=rows, audit=survey.audit.assign(complete=True))


def test_survey_and_its_stages_agree_on_weak_boxes(tmp_path, blobs):
    photos, blobs.score = line(tmp_path / "p", [(0, 12)], 4), 0.48
    whole = api.survey(photos, None, SEAL, linking=BY_PLACE, placement=AS_TAGGED)
    found = api.detect(photos, tmp_path / "d.gpkg", SEAL, AS_TAGGED)
    assert found.figures["detections"] == 0 and len(read(found.output, "weak")) == 3
    linked = api.link(found.output, tmp_path / "l.gpkg", linking=BY_PLACE)
    again = api.link(linked.output, linking=BY_PLACE)
    assert [one.figures["individuals"] for one in (whole, linked, again)] == [1, 1, 1]


def test_a_herd_that_walks_between_lines_counts_once_however_it_is_checked(tmp_path, blobs):
    """It walks 5 m, out of the ground that both lines show, where sharing by overlap gives 9."""
    herd = np.array([(11, 12), (12.5, 14), (13, 17.5), (11.5, 19), (13.5, 21), (12, 23.5)])
    line(tmp_path / "p", herd)
    line(tmp_path / "p", herd + np.array([5, 0]), east=20, seconds=60)
    found = api.detect(tmp_path / "p", None, SEAL, AS_TAGGED).survey
    for survey, standing in (
        (found, "draft"),
        (audited(found, 6), "checked"),
        (audited(found, 16), "complete"),
    ):
        result = estimate(survey)
        assert (result.figures["total"], result.figures["standing"]) == (6, standing)
        assert standing != "draft" or "interval" not in " ".join(result.summary)
        assert ("not allowed for" in " ".join(result.summary)) == (standing == "draft")


def test_an_audit_takes_out_a_rock_that_unaudited_photos_still_show(tmp_path, blobs):
    things = [(x, y) for x in (-8, 8) for y in (6, 13, 21, 28)]
    found = api.detect(line(tmp_path / "p", things), None, SEAL, AS_TAGGED).survey
    figures = estimate(audited(found, 4, lambda rows: rows["x0"] > 300)).figures
    assert figures["total"] == pytest.approx(4) and figures["audit"]["uncorrected_total"] == 8


def test_doubtful_links_widen_the_total_on_both_sides(tmp_path, blobs):
    found = api.detect(line(tmp_path / "p", [(-8, 7), (8, 7)], 2), None, SEAL, AS_TAGGED).survey
    linked = api.link(found, linking=BY_PLACE).survey
    doubted = linked.noting(counts={"1": {"count": 2, "low": 1, "high": 4, "se": 0.7}})
    figures = estimate(doubted).figures
    assert [figures[name] for name in ("low", "total", "high")] == pytest.approx([1, 2, 4])


def test_a_search_never_estimates_fewer_than_it_counted(tmp_path, blobs):
    photos = line(tmp_path / "p", [(-8, 7), (0, 21), (8, 33)], 10)
    for seed in range(2):
        most = SearchSettings(budget=0.8, seed=seed)
        for name in ("s.gpkg", "s.csv"):
            api.search(photos, tmp_path / name, SEAL, most, AS_TAGGED)
            figures = estimate(tmp_path / name).figures
            assert 3 == figures["counted"] <= figures["total"] <= figures["high"]
            assert figures["standing"] == "draft"
        assert figures["low"] >= 3  # the table has no links, whose doubts could lower it


@pytest.mark.parametrize("shift_px", [0, 200])
def test_two_days_mosaics_of_one_beach_are_two_occasions(tmp_path, blobs, shift_px):
    for day, rows in ((1, (40, 140)), (2, (90, 190, 260))):
        boxes = [(x, y, x + 28, y + 14) for x in range(40, 560, 90) for y in rows]
        moved = UTM @ Affine.translation(shift_px * (day - 1), 0)
        raster(tmp_path / f"day-{day}.tif", field(600, 300, boxes), transform=moved)
    result = api.survey(tmp_path, tmp_path / "out", SEAL, linking=BY_PLACE, reporter=Heard())
    assert result.figures["by_occasion"] == {"1": 12, "2": 18}
    assert "30 individuals" not in " ".join(result.summary)
    with pytest.raises(UserError, match="--occasion"):
        estimate(result.output)
    assert estimate(result.output, occasion="2").figures["total"] == 18


@pytest.mark.parametrize(
    ("dates", "by_occasion"),
    [(("2024-06-09", "2024-06-02"), {"1": 2, "2": 1}), (("2024-06-09", "2024-06-09T14:00"), None)],
)
def test_sparse_mosaics_that_partly_overlap_go_by_their_dates(tmp_path, blobs, dates, by_occasion):
    for name, east, places in (("a", 0, [40]), ("b", 300, [400, 500])):
        picture = field(600, 300, [(x, 90, x + 28, 104) for x in places]) + (
            name == "b"
        ) * np.uint8(20)
        raster(tmp_path / f"{name}.tif", picture, transform=UTM @ Affine.translation(east, 0))
    found = api.detect(tmp_path, None, SEAL, reporter=Heard()).survey
    days = dict(zip(sorted(set(found.coverage["image"])), dates, strict=True))
    dated = replace(found, coverage=found.coverage.assign(date=found.coverage["image"].map(days)))
    figures = api.link(dated, linking=BY_PLACE).figures
    assert figures["by_occasion"] == (by_occasion or {"1": 3})


def test_the_dates_in_sparse_mosaics_names_keep_them_apart(tmp_path, blobs):
    for day, east, x in (("2024-06-02", 0, 40), ("2024-06-09", 300, 500)):
        picture = field(600, 300, [(x, 90, x + 28, 104)]) + np.uint8(east // 15)
        raster(tmp_path / f"beach_{day}.tif", picture, transform=UTM @ Affine.translation(east, 0))
    result = api.survey(tmp_path, None, SEAL, linking=BY_PLACE, reporter=Heard())
    assert [*result.figures["by_occasion"].values()] == [1, 1]


def test_classes_that_were_not_asked_for_are_reported_with_their_number(
    tmp_path, monkeypatch, blobs
):
    blobs.has_own_classes, blobs.cache_key, blobs.labels = True, "ages", ["pup", "cow", "yearling"]
    blobs.species, blobs.knows_size = [], False
    boxes = np.array([(x, 100, x + 30, 116) for x in (50, 150, 250, 350)], float)
    found = Boxes(boxes, np.full(4, 0.9), np.array([0, 1, 2, 2]))
    monkeypatch.setattr(blobs, "detect", lambda tiles: [found] * len(tiles))
    monkeypatch.setattr("skyfauna.api.detection.load_detector", lambda *_: blobs)
    blobs.tile_px = 600
    wanted = DetectSettings(find="pup;cow", tile=600)
    result = api.survey(photo(tmp_path / "a.jpg"), None, wanted, reporter=Heard())
    assert result.figures["by_label"] == {"pup": 1, "cow": 1}
    assert "2 detections of the model's other classes (yearling: 2)" in " ".join(result.summary)
    assert estimate(result.survey, label="Pup").summary[0].startswith("1 Pup visible")
    assert estimate(result.survey, label=("pup", "cow")).figures["total"] == 2


def test_estimate_and_report_link_again_without_a_network(tmp_path, monkeypatch, blobs):
    def looks_at_every_pair(self, pairs, examples):
        self._pictured(examples.ravel())

    monkeypatch.setattr("skyfauna.link.appearance.Appearance.likeness", looks_at_every_pair)
    monkeypatch.setattr("skyfauna.identify.embedding.Dino.__call__", lambda *_: 1 / 0)
    photos = line(tmp_path / "p", [(-8, 7), (8, 7)], 2)
    survey = api.survey(photos, tmp_path, SEAL, linking=BY_PLACE, placement=AS_TAGGED).output
    linked_with = json.dumps({"speed": None, "appearance": True, "unireid": None})
    edit(survey, f"UPDATE skyfauna SET value = '{linked_with}' WHERE key = 'link'")
    edit(survey, "UPDATE detections SET status = 'rejected' WHERE x0 < 300")
    assert estimate(survey).figures["total"] == 1
    assert api.report(survey, tmp_path / "r.html").figures["total"] == 1
    with pytest.raises(ZeroDivisionError):  # so there were pictures to compare
        api.link(survey)


@pytest.mark.parametrize(
    ("first", "second", "by_label"),
    [
        ("pup", "seal", {"pup": 1}),
        ("seal", "pup", {"pup": 1}),
        (None, "seal", {"seal": 1}),
        ("pup", "cow", {"pup": 1, "cow": 1}),
    ],
)
def test_a_new_label_on_one_sighting_names_the_animal(tmp_path, blobs, first, second, by_label):
    found = api.detect(line(tmp_path / "p", [(0, 2)], photos=2), None, SEAL, AS_TAGGED).survey
    rows = found.detections.assign(label=[first, second], status="accepted")
    result = api.link(replace(found, detections=rows), linking=BY_PLACE)
    assert result.figures["by_label"] == by_label
    assert estimate(result.survey, label=next(iter(by_label))).figures["total"] == 1
