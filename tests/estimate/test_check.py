"""The sequential check, from its first window to the count that it leaves."""

import json
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import UTM, Heard, append, coco, edit, field, photo, raster, read
from skyfauna import api
from skyfauna.check.check import Check
from skyfauna.check.marks import Mark
from skyfauna.check.order import Order
from skyfauna.check.server import Server
from skyfauna.check.stage import simulated_reviewer, with_rows
from skyfauna.check.start import Start, plan_for
from skyfauna.errors import UserError
from skyfauna.estimate.plans import sample_of
from skyfauna.estimate.regression import Drawn, Part, Regression
from skyfauna.estimate.sample import unit_of
from skyfauna.settings import AuditSettings, DetectSettings, EstimateSettings, FootprintSettings

SEAL = DetectSettings(find="seal", tile=1000)


def beach(folder, animals=1500, missed=0.1, false=60, seed=0):
    """A mosaic of 4,000 pixels a side. The western third is empty, and a third are pups."""
    rng = np.random.default_rng(seed)
    spots = np.array([(x, y) for x in range(1400, 3980, 30) for y in range(20, 3980, 30)])
    crowding = np.exp(np.sin(spots[:, 0] / 300) + np.cos(spots[:, 1] / 400))
    spots = rng.choice(spots, animals + false, False, crowding / crowding.sum())
    boxes = np.hstack([spots, spots + np.array([14, 8])])
    seen = np.r_[rng.random(animals) >= missed, np.ones(false, bool)]
    mosaic = raster(
        folder / "beach.tif", field(4000, 4000, boxes[seen]), compress="lzw", tiled=True
    )
    labels = coco(folder / "true.json", {"beach.tif": boxes[:animals].tolist()})
    content = json.loads(labels.read_text())
    content["categories"].append({"id": 8, "name": "pup"})
    for one in content["annotations"][::3]:
        one["category_id"] = 8
    labels.write_text(json.dumps(content))
    return (
        api.detect(mosaic, folder / "s.gpkg", SEAL, reporter=Heard()).output,
        labels,
        boxes[:animals],
    )


@pytest.fixture
def colony(tmp_path, blobs):
    return beach(tmp_path)


def replayed(survey, labels, output=None, **asked):
    return api.audit(survey, output, AuditSettings(**{"precision": 0.05} | asked), replay=labels)


def estimate(survey, **asked):
    return api.estimate(survey, estimating=EstimateSettings(**asked), reporter=Heard()).figures


def test_it_stops_at_the_precision_and_estimate_gives_the_same(colony, tmp_path):
    survey, labels, _ = colony
    start = Start(
        opened := api.open_survey(survey), plan_for(opened, AuditSettings(precision=0.05))
    )
    check = Check(start)
    simulated_reviewer(start.survey, labels, start.plan.label).complete(check)
    live = check.progress
    output = replayed(survey, labels, tmp_path / "c.gpkg").output
    api.estimate(output, tmp_path / "e.json")
    got = json.loads((tmp_path / "e.json").read_text())
    assert (live.state, got["standing"]) == ("stop", "checked")
    assert [got[name] for name in ("total", "low", "high")] == pytest.approx(
        [live.estimate.total, live.estimate.low, live.estimate.high]
    )
    assert 0.95 * got["total"] <= got["low"] < 1500 < got["high"] <= 1.05 * got["total"]
    log = read(output, "reviews")["verdict"].value_counts()
    assert got["effort"]["windows"] == log["complete"] == live.windows
    assert got["effort"]["actions"] == log["complete"] + log["add"] + log["reject"] < 400
    assert 0 < got["effort"]["share_seen"] < 0.7
    assert got["audit"]["recall"] == pytest.approx(0.9, abs=0.05)


def test_a_tighter_figure_keeps_what_was_checked_and_zero_checks_everything(colony):
    survey, labels, _ = colony
    loose = replayed(survey, labels, precision=0.15).survey
    tight = replayed(loose, labels).survey
    ticks = [one.review.rows.query("verdict == 'complete'") for one in (loose, tight)]
    assert len(ticks[0]) < len(ticks[1]) and not ticks[1].duplicated(["x0", "y0"]).any()
    assert tight.review.rows[: len(loose.review)].equals(loose.review.rows)
    got = estimate(replayed(tight, labels, precision=0).survey)
    assert (got["low"], got["total"], got["high"], got["standing"]) == (*[1500] * 3, "complete")


def test_the_replay_reads_only_the_windows_that_it_is_shown(colony, tmp_path):
    survey, labels, true = colony
    first = replayed(survey, labels)
    seen = shapely.box(
        *first.survey.review.rows.query("verdict == 'complete'")[
            ["x0", "y0", "x1", "y1"]
        ].T.to_numpy()
    )
    inside = shapely.intersects_xy(shapely.union_all(seen), *(true[:, :2] + true[:, 2:]).T / 2)
    fewer = coco(tmp_path / "fewer.json", {"beach.tif": true[inside].tolist()})
    assert inside.mean() < 0.8
    assert replayed(survey, fewer).figures["total"] == pytest.approx(first.figures["total"])


def test_precision_for_one_label_and_in_a_study_area(colony, tmp_path):
    survey, labels, true = colony
    pups = replayed(survey, labels, precision=0.15, label="pup").survey
    got = estimate(pups, label="pup")
    assert 0.85 * got["total"] <= got["low"] < 500 < got["high"] <= 1.15 * got["total"]

    north = shapely.box(*(UTM @ (0, 1805)), *(UTM @ (4000, 0)))
    geopandas.GeoSeries([north], crs=32632).to_file(area := tmp_path / "north.gpkg")
    checked = replayed(survey, labels, study_area=area, precision=0.07).survey
    assert checked.review.rows.query("verdict == 'complete'")["y0"].max() < 1830
    got = estimate(checked)
    assert got["low"] < (true[:, 1] < 1800).sum() < got["high"] <= 1.07 * got["total"]
    assert got["high"] == pytest.approx(estimate(checked, study_area=area)["high"])
    geopandas.GeoSeries([north.buffer(500)], crs=32632).to_file(wider := tmp_path / "all.gpkg")
    assert estimate(checked, study_area=wider)["standing"] == "draft"


def test_sixty_animals_are_all_checked(tmp_path, blobs):
    survey, labels, _ = beach(tmp_path, 60, false=5)
    begun = api.audit(survey, sampling=AuditSettings(precision=0.05))
    assert "check them all" in begun.summary[0]
    assert estimate(begun.survey)["standing"] == "draft"
    got = estimate(replayed(begun.survey, labels).survey)
    assert (got["total"], got["standing"], got["effort"]["share_seen"]) == (60, "complete", 1)


class Desk:
    """What the review workspace does: it shows a window, and appends the answer's rows."""

    def __init__(self, survey, true, **asked):
        self.survey, self.true, self.server = survey, true, Server(survey)
        self.send({"do": "start"} | asked)

    def send(self, request):
        self.last = json.loads(json.dumps(self.server.answer(request), allow_nan=False))
        if rows := self.last["rows"]:
            rows = pd.DataFrame(rows).drop(columns=["id", "status"], errors="ignore")
            append(rows.assign(time=pd.to_datetime(rows["time"]).dt.tz_localize(None)), self.survey)

    def check(self, windows=10_000):
        for _ in range(windows):
            if not self.last["windows"]:
                break
            window = self.last["windows"][0]
            middles = (self.true[:, :2] + self.true[:, 2:]) / 2
            own = self.true[((middles >= window["box"][:2]) & (middles < window["box"][2:])).all(1)]
            ids = {tuple(np.round(mark["box"])): mark["id"] for mark in window["marks"]}
            marks = [
                {"id": ids.get(tuple(box)), "box": box, "label": "seal"} for box in own.tolist()
            ]
            self.send(
                {
                    "do": "accept",
                    "window": window["window"],
                    "marks": marks,
                    "actions": 2,
                    "seconds": 6,
                }
            )
        return self.last["progress"]


def test_it_resumes_on_another_day_and_tells_the_time_left(colony):
    survey, _, true = colony
    desk = Desk(survey, true, precision=0.1, reviewer="A")
    before = desk.check(12)
    assert before["minutes_left"] == pytest.approx(before["windows_left"] / 10)
    assert (before["total"], estimate(survey)["standing"]) == (None, "draft")
    again = Desk(survey, true, reviewer="A")
    assert (again.last["windows"], again.last["progress"]) == (desk.last["windows"], before)
    shown = again.last["windows"][0]["window"]
    again.check(1)
    again.send({"do": "reopen", "window": shown})
    assert (again.last["windows"][0]["window"], again.last["progress"]["windows"]) == (shown, 12)
    assert again.check(31)["total"] == pytest.approx(estimate(survey)["total"])
    end, got = again.check(), estimate(survey)
    assert end["words"][0].startswith("You can stop") and end["reached"] <= 0.1
    assert (got["total"], got["high"]) == pytest.approx((end["total"], end["high"]))
    assert set(read(survey, "reviews").query("verdict == 'accept'")["reviewer"]) == {"A"}


def test_a_window_never_judges_a_model_that_learnt_from_it(colony, tmp_path, blobs):
    """The new model has learnt the checked windows by heart, and is no better elsewhere."""
    survey, labels, _ = colony
    first = replayed(survey, labels, precision=0.2).survey
    ticks = first.review.rows.query("verdict == 'complete'")
    rows = first.detections[first.detections["status"] != "rejected"]
    taught = {ticks["image_hash"].iloc[0]: ticks[["x0", "y0", "x1", "y1"]].to_numpy().tolist()}
    model = replace(first.record.model, hash="taught", taught_on=taught)
    found = first.coverage["found"] * 0
    learnt = replace(
        first, detections=rows.assign(score=0.9), coverage=first.coverage.assign(found=found)
    ).noting(model=model)
    between = estimate(learnt)
    assert between["audit"]["recall"] is None and between["se"] > 1.5 * estimate(first)["se"]
    second = replayed(learnt, labels, precision=0.06).survey
    got, ticked = estimate(second), second.review.rows.query("verdict == 'complete'")
    assert got["low"] < 1500 < got["high"] and got["audit"]["recall"] < 0.96
    assert len(ticked) >= len(ticks) + 24 and not ticked.duplicated(["x0", "y0"]).any()


def test_two_reviewers_share_the_windows(colony, tmp_path):
    survey, _, true = colony
    asked = AuditSettings(precision=0.15, reviewer="A;B")
    copies = [api.audit(survey, tmp_path / f"{name}.gpkg", asked).output for name in "A"]
    copies.append(tmp_path / "B.gpkg")
    copies[1].write_bytes(copies[0].read_bytes())
    ends = [Desk(copy, true, reviewer=copy.stem).check() for copy in copies]
    assert "Merge it with the work of B" in ends[0]["words"][0]
    assert estimate(copies[0])["standing"] == "draft"
    append(read(copies[1], "reviews"), copies[0])
    got = estimate(copies[0])
    assert got["standing"] == "checked" and got["low"] < 1500 < got["high"]
    both = ends[0]["windows"] + ends[1]["windows"] - got["effort"]["windows"]
    assert both == got["effort"]["windows"] // 10


def test_an_animal_that_one_photo_missed_is_not_counted_twice(tmp_path, blobs):
    """Each is in four photos. A third of the sightings are missed, and a tenth of the animals."""
    rng, true = np.random.default_rng(0), {}
    animals = np.array([(x, y) for x in range(-12, 13, 3) for y in range(10, 50, 2)]) + rng.uniform(
        -0.4, 0.4, (180, 2)
    )
    for n in range(13):
        spots = np.rint((animals - (0, 5 * n)) * (20, -20) + (300, 200)).astype(int)
        inside = (spots[:, 1] >= 0) & (spots[:, 1] < 400)
        boxes = np.hstack([spots - (8, 5), spots + np.array([8, 5])]).clip(0, (600, 400) * 2)
        seen = inside & (rng.random(180) > 1 / 3) & (np.arange(180) % 10 > 0)
        photo(tmp_path / "p" / f"{n:02}.jpg", 0, 5 * n, 2 * n, boxes[seen])
        true[f"p/{n:02}.jpg"] = boxes[inside].tolist()
    asked = DetectSettings(find="seal", tile=600)
    found = api.detect(tmp_path / "p", None, asked, FootprintSettings(align=False)).survey
    start = Start(found, plan_for(found, AuditSettings(precision=0)))
    reviewer = simulated_reviewer(
        start.survey, coco(tmp_path / "true.json", true), start.plan.label
    )
    reviewer.complete(check := Check(start))
    assert estimate(found)["total"] < 168
    assert check.progress.estimate.total == pytest.approx(180, abs=3)


@pytest.mark.parametrize(("walk_m", "by_overlap"), [(0, True), (8, False)])
def test_animals_are_shared_by_overlap_unless_they_move_between_lines(
    tmp_path, blobs, walk_m, by_overlap
):
    rng, true = np.random.default_rng(0), {}
    animals = (
        rng.permutation([(x, y) for x in range(-3, 12) for y in range(5, 35)])[:300]
        + rng.uniform(-0.1, 0.1, (300, 2))
        + 0.3
    )
    for n in range(18):
        line, step = divmod(n, 9)
        spots = (animals + np.array([(walk_m - 15) * line, -5 * step])) * (20, -20) + (300, 200)
        spots = np.rint(spots[((spots >= 0) & (spots < (600, 400))).all(1)]).astype(int)
        boxes = np.hstack([spots - 4, spots + 4]).clip(0, (600, 400) * 2)
        seen = boxes[rng.random(len(boxes)) < 0.9]
        photo(tmp_path / "p" / f"{n:02}.jpg", 15 * line, 5 * step, 2 * n + 30 * line, seen)
        true[f"p/{n:02}.jpg"] = boxes.tolist()
    asked = DetectSettings(find="seal", tile=600)
    found = api.detect(tmp_path / "p", None, asked, FootprintSettings(align=False)).survey
    got = estimate(
        replayed(found, coco(tmp_path / "true.json", true), precision=None, size=9).survey
    )
    assert got["audit"]["by_overlap"] == by_overlap
    assert walk_m or got["low"] <= 300 <= got["high"] < 360


def test_marks_added_on_top_of_others_stay_animals_of_their_own(colony):
    survey = api.open_survey(colony[0])
    check = Check(start := Start(survey, plan_for(survey, AuditSettings(precision=0.05))))
    window = check.upcoming()[0]
    marks = check.window_marks.shown(window)
    check.accept(window, [*marks, *[Mark(marks[0].box, "seal")] * 2], 3)
    rows = with_rows(start.survey, start.frame.places, check.rows, False).detections
    assert (rows["status"] == "accepted").sum() == len(marks) + 2
    with pytest.raises(UserError, match="outside the window"):
        check.accept(window, [Mark((-9, -9, -1, -1), "seal")], 2)


def test_weak_boxes_that_a_person_marks_in_a_mosaic_are_no_deletion(colony, tmp_path):
    survey = api.open_survey(colony[0])
    rows = survey.detections
    weak = rows.index.to_series() % 6 == 0
    rows = rows.assign(score=rows["score"].mask(weak, 0.4))
    found = survey.coverage["found"] - np.bincount(
        unit_of(rows[weak], survey.coverage), minlength=len(survey.coverage)
    )
    survey = replace(survey.split(rows, weak), coverage=survey.coverage.assign(found=found))
    output = replayed(survey, colony[1], tmp_path / "c.gpkg").output
    got = estimate(output)
    assert (read(output, "detections")["score"] == 0.4).any() and got["low"] < 1500 < got["high"]


def test_a_check_of_imported_boxes_outlives_new_classes_and_deleted_boxes(colony, tmp_path):
    rows = read(colony[0], "detections").rename(
        columns={"x0": "xmin", "y0": "ymin", "x1": "xmax", "y1": "ymax"}
    )
    rows[["image", "label", "score", "xmin", "ymin", "xmax", "ymax"]].to_csv(
        tmp_path / "d.csv", index=False
    )
    found = api.import_labels(tmp_path / "d.csv").survey
    with pytest.raises(UserError, match="labels are: pup, seal"):
        replayed(found, colony[1], label="pups")
    output = replayed(found, colony[1], tmp_path / "c.gpkg", precision=0.2, label="pup").output
    before = estimate(output, label="pup")
    assert before["audit"]["uncorrected_total"] == 0 and before["low"] < 500 < before["high"]
    edit(
        output,
        "DELETE FROM detections WHERE status = 'rejected' OR id % 50 = 0 AND status = 'unreviewed'",
    )
    assert estimate(output, label="pup")["total"] == pytest.approx(before["total"])
    assert Server(output).answer({"do": "start"})["progress"]["state"] == "stop"


def test_a_box_that_is_there_twice_does_not_hold_a_window_open(colony):
    survey, labels, _ = colony
    survey = api.open_survey(survey)
    result = replayed(replace(survey, detections=survey.with_more(survey.detections[::9])), labels)
    got = estimate(result.survey)
    assert got["audit"]["images"] == got["effort"]["windows"] and got["low"] < 1500 < got["high"]


def test_photos_with_no_place_need_separate_once(tmp_path, blobs):
    for n in range(3):
        photo(tmp_path / "p" / f"{n}.jpg", boxes=[(50 + n, 50, 80, 66)], tags={})
    labels = coco(tmp_path / "true.json", {f"p/{n}.jpg": [(50, 50, 80, 66)] * n for n in range(3)})
    found = api.detect(labels, None, DetectSettings(find="seal", tile=600), reporter=Heard()).survey
    with pytest.raises(UserError, match="--separate"):
        replayed(found, labels)
    assert estimate(replayed(found, labels, separate=True).survey)["total"] == 3
    with pytest.raises(UserError, match="has no labels for"):
        replayed(found, coco(tmp_path / "some.json", {"p/0.jpg": []}), separate=True)


def test_an_audit_of_fixed_size_can_be_replayed(colony):
    got = estimate(replayed(*colony[:2], precision=None, size=12).survey)
    assert got["effort"]["windows"] == 12 and got["low"] < 1500 < got["high"]


def test_inclusion_probabilities_are_those_of_the_draw():
    sizes, weights = np.arange(1, 21.0) ** 1.5, np.zeros((4000, 20))
    for seed, row in enumerate(weights):
        order = Order(np.zeros(20, int), sizes, np.random.default_rng(seed))
        finished = np.isin(np.arange(20), order.queues[0][:12])
        rows, drawn = sample_of(np.full(20, "a"), order.sizes, order.cutoffs, finished, {"a": 2})
        row[rows] = 1 / drawn.inclusion
    assert weights.mean(0)[3:] == pytest.approx(1, abs=0.08)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.booleans())
def test_totals_add_up_and_a_census_is_exact(seed, census):
    rng = np.random.default_rng(seed)
    x = rng.poisson(20, (2, 30, 2)) * (1, 0.1)
    true = rng.poisson(x[..., 0], (2, 2, 30))
    drawn = Drawn(
        np.ones(30) if census else rng.uniform(0.1, 0.5, 30),
        np.full(30, 1 / (30 if census else 90)),
        np.zeros(30, int),
    )

    def total(labels, sections):
        def part(own):
            return Part(
                true[labels][:, own].sum((0, 1)),
                x[own].sum(0),
                x[own].sum((0, 1)) * (1 if census else 3),
            )

        fit = Regression(drawn, part([0, 1]), np.array([len(labels), 0]), 1)
        return fit.of(part(sections)).estimate

    whole = total([0, 1], [0, 1])
    assert sum(total([a], [b]).total for a in (0, 1) for b in (0, 1)) == pytest.approx(whole.total)
    assert not census or (whole.low, whole.high) == pytest.approx((true.sum(),) * 2)
