"""Several people review copies of one survey. Nobody's verdict yields to a clock or a save."""

import json
import os
import runpy
import shutil
from dataclasses import replace
from getpass import getuser
from itertools import permutations

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import ROOT, Heard, append, edit, photo, read
from skyfauna import api
from skyfauna.cli.main import run
from skyfauna.errors import UserError
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.settings import AuditSettings, DetectSettings, FootprintSettings, LinkSettings
from skyfauna.survey.agreement import agreement_of
from skyfauna.survey.copies import merged
from skyfauna.survey.review import Review
from skyfauna.survey.views import viewed

SEAL, AS_TAGGED = DetectSettings(find="seal", tile=600), FootprintSettings(align=False)
BY_PLACE = LinkSettings(appearance=False)
BOXES = [(x, 100, x + 30, 116) for x in (50, 150, 250, 350, 450)]
MISSED, LEFT = (60, 300, 90, 316), (0, 0, 200, 400)
NOON = pd.Timestamp("2026-06-15 12:00")


def count(folder):
    return api.survey(folder / "p", folder, SEAL, linking=BY_PLACE, placement=AS_TAGGED)


@pytest.fixture
def file(tmp_path, blobs):
    photo(tmp_path / "p" / "a.jpg", boxes=BOXES)
    return count(tmp_path).output


@pytest.fixture
def survey(file):
    return api.open_survey(file)


def rows_of(survey, name, verdicts):
    """Each is a verdict, a pixel box or the number of a detection, and perhaps more fields."""
    ((image, key),) = survey.keys.items()
    rows = []
    for verdict, box, *more in verdicts:
        box = survey.detections[BOX].iloc[box] if isinstance(box, int) else box
        label = "seal" if verdict in ("accept", "add") else None
        row = {"verdict": verdict, "label": label, "image": image, "image_hash": key}
        rows.append(row | dict(zip(BOX, box, strict=True)) | {"reviewer": name} | dict(*more))
    return pd.DataFrame(rows)


def says(survey, name, *verdicts, hours=0):
    """As the workspace would, by a clock that may be wrong."""
    times = NOON + pd.Timedelta(hours=hours) + pd.to_timedelta(range(len(verdicts)), "s")
    rows = conform(rows_of(survey, name, verdicts).assign(time=times), REVIEWS)
    rows = pd.concat([survey.review.rows, rows], ignore_index=True)
    return viewed(replace(survey, review=Review.of_file(rows, len(rows))))


def shifted(box, by):
    return tuple(side + by for side in box)


def statuses(survey):
    return "".join(survey.detections["status"].str[0])


def said(survey):
    return [] if survey.conflicts is None else survey.conflicts["said"].tolist()


def test_verdicts_that_differ_are_listed_and_those_that_agree_hold(survey):
    pup = {"label": "pup"}
    ann = says(survey, "Ann", ("accept", 0), ("accept", 1), ("accept", 2), ("accept", 3))
    bob = says(
        survey,
        "Bob",
        *[("reject", 0), ("relabel", 1, pup), ("accept", 2, {"label": "Seal "})],
        *[("reject", 3), ("undo", 3), ("reject", 4)],
    )
    both = merged([ann, bob])
    assert statuses(both) == "uuaar"
    assert set(both.detections["label"].str.strip().str.lower()) == {"seal"}
    assert both.conflicts["id"].tolist() == [1, 2]
    assert said(both) == [
        "Ann: accepted as seal; Bob: rejected",
        "Ann: accepted as seal; Bob: accepted as pup",
    ]
    assert both.review.reviewers == {"Ann": 4, "Bob": 6}


def test_to_overrule_what_ones_copy_showed_is_to_decide_even_by_a_slow_clock(survey):
    ann = says(survey, "Ann", ("accept", 0), ("add", MISSED))
    bob = says(ann, "Bob", ("reject", 0), ("undo", MISSED), hours=-9)
    both = merged([ann, bob])
    assert (statuses(both), said(both)) == ("ruuuu", [])


def test_one_name_in_two_copies_settles_nothing_either(survey):
    copies = says(survey, "user", ("accept", 0)), says(survey, "user", ("reject", 0), hours=1)
    assert said(merged(copies)) == ["user: accepted as seal; user: rejected"]


def test_verdicts_with_no_name_go_by_their_times(survey):
    copies = says(survey, None, ("accept", 0), hours=1), says(survey, None, ("reject", 0))
    assert (statuses(merged(copies)), said(merged(copies))) == ("auuuu", [])


def test_a_decision_outlasts_a_later_merge_but_not_another_decision(survey):
    ann, bob = says(survey, "Ann", ("accept", 0)), says(survey, "Bob", ("reject", 0))
    both, decides = merged([ann, bob]), {"detail": json.dumps({"decides": True})}
    decided = says(both, "Cy", ("accept", 0, decides), hours=-5)
    again = merged([decided, says(survey, "Bob", ("reject", 0), hours=3)])
    assert (statuses(again), said(again)) == ("auuuu", [])
    assert len(said(merged([decided, says(both, "Di", ("reject", 0, decides))]))) == 1


def test_one_animal_added_twice_is_one_and_its_neighbour_is_another(survey):
    beside = shifted(MISSED, 11)
    ann = says(survey, "Ann", ("add", MISSED), ("add", beside))
    bob = says(survey, "Bob", ("add", shifted(MISSED, -5)), ("add", shifted(beside, 5)))
    both = merged([ann, bob])
    assert (statuses(both), said(both)) == ("uuuuuaa", [])
    assert statuses(says(both, "Ann", ("undo", 5), hours=1)) == "uuuuua"
    assert statuses(merged([ann, says(ann, "Bob", ("add", shifted(MISSED, -8)))])) == "uuuuuaaa"


def test_an_animal_that_a_finished_window_lacks_is_a_conflict(survey):
    elsewhere = (400, 300, 430, 316)
    window = ("accept", 0), ("accept", 1), ("complete", LEFT)
    ann = says(survey, "Ann", ("add", MISSED), ("add", elsewhere), *window)
    bob = says(survey, "Bob", *window)
    both = merged([ann, bob])
    assert said(both) == ["Ann: added as seal; Bob: finished the window without it"]
    assert statuses(both) == "aauuuua"
    assert said(merged([ann, says(bob, "Cy", ("add", shifted(MISSED, 3)), hours=-1)])) == []
    decided = says(both, "Bob", ("accept", 5), ("complete", LEFT), hours=1)
    assert (statuses(decided), said(decided)) == ("aauuuaa", [])
    for one in (both, decided):
        assert agreement_of(one).figures() == {
            "windows": 1,
            "counts": {"Ann": 3, "Bob": 2},
            "animals": 3,
            "agreed": 2,
            "share": pytest.approx(2 / 3),
        }
    assert agreement_of(ann) is None
    whole = ("complete", [float("nan")] * 4)
    finished = merged([says(ann, "Ann", whole, hours=1), says(bob, "Bob", whole, hours=1)])
    assert agreement_of(finished) == agreement_of(both)


def test_rows_that_differ_only_in_reviewer_or_detail_are_distinct(survey):
    rows = rows_of(survey, "Ann", [("window", LEFT)] * 4).assign(time=NOON)
    rows = rows.assign(reviewer=["Ann", "Bob", "Ann", "Ann"], detail=[None, None, "{}", None])
    review = Review().joined(rows)
    assert (len(review), review.reviewers) == (3, {})


on_a_box = st.tuples(st.sampled_from(["accept", "reject", "undo"]), st.integers(0, 1))
acts = st.one_of(
    on_a_box,
    st.tuples(st.just("relabel"), st.integers(0, 1), st.just({"label": "pup"})),
    st.tuples(st.just("add"), st.integers(-3, 3).map(lambda by: shifted(MISSED, by))),
    st.tuples(st.sampled_from(["complete", "incomplete"]), st.just(LEFT)),
)


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(acts, min_size=2, max_size=5), min_size=4, max_size=4), st.data())
def test_a_merge_depends_on_neither_order_nor_clocks(survey, work, data):
    def outcome(order, clocks):
        start = says(survey, "Lee", *work[0], hours=clocks[0])
        copies = [says(start, "ABC"[n], *work[n + 1], hours=clocks[n + 1]) for n in range(3)]
        one = merged([copies[n] for n in order])
        return (
            one.detections[["id", "status", "label", *BOX]].to_csv(),
            said(one),
            one.review.complete(
                rows_of(one, None, [("window", LEFT)]).astype(dict.fromkeys(BOX, float))
            ).tolist(),
            agreement_of(one),
        )

    order = data.draw(st.sampled_from([*permutations(range(3))][1:]))
    clocks = data.draw(st.lists(st.integers(-3, 3), min_size=4, max_size=4))
    assert outcome(order, clocks) == outcome(range(3), range(4))


def copy(file, name, *changes):
    """Sent far from the photos, and edited in QGIS."""
    (folder := file.parent / "mail" / name).mkdir(parents=True)
    for change in (shutil.copy(file, path := folder / f"{name}.gpkg"), *changes)[1:]:
        edit(path, change)
    return path


def draw(path, east):
    rows = read(path, "detections").query("id == 2")
    drawn = rows[["image"]].set_geometry(rows.translate(east, -9))
    drawn.to_file(path, layer="detections", mode="a")


@pytest.mark.parametrize("layer", ["detections", "conflicts"])
def test_copies_edited_in_qgis_are_merged_and_decided_there(file, layer, capsys):
    everything = "UPDATE detections SET status = 'accepted'", "UPDATE coverage SET complete = 1"
    ann = copy(file, "ann", *everything)
    bob = copy(file, "bob", "DELETE FROM detections WHERE id = 1", *everything)
    draw(ann, 0), draw(bob, 0.2), draw(bob, 8)
    os.utime(bob, (0, 0))
    output = file.with_name("merged.gpkg")
    assert run(["merge", *map(str, (file, ann, bob)), "-o", str(output), "--json"]) == 0
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (result["conflicts"], result["agreement"]["agreed"]) == (2, 5)
    assert result["agreement"]["counts"] == {"ann.gpkg": 6, "bob.gpkg": 6}
    assert read(output, "conflicts")["said"].tolist() == [
        "ann.gpkg: accepted as seal; bob.gpkg: rejected",
        "ann.gpkg: finished the window without it; bob.gpkg: added as seal",
    ]
    assert set(read(output, "detections")["image"]) == {"p/a.jpg"}
    assert api.estimate(output, reporter=Heard()).figures["standing"] != "complete"
    edit(output, f"UPDATE {layer} SET status = 'rejected' WHERE status = 'unreviewed'")
    figures = api.estimate(output).figures
    assert (figures["total"], figures["standing"]) == (5, "complete")
    os.utime(ann)
    again = api.merge(file, [bob, ann], output)
    assert (again.figures["conflicts"], again.figures["individuals"]) == (0, 5)
    assert getuser() in again.figures["reviewers"]


def test_appended_rows_conflict_as_merged_ones_do(file, survey):
    edit(file, "UPDATE detections SET status = 'accepted' WHERE id = 1")
    theirs = rows_of(survey, "Bob", [("accept", 0), ("reject", 0), ("accept", 1), ("reject", 1)])
    theirs = theirs.assign(time=NOON + pd.to_timedelta([9, 8, 7, 6], "D"))
    append(conform(theirs, REVIEWS), file)
    api.link(file, output := file.with_name("b.gpkg"), reporter=(heard := Heard()))
    assert "Reviewers differ in 1 place" in heard
    assert statuses(api.open_survey(output)) == "uruuu"
    count(file.parent)
    assert read(file, "conflicts")["id"].tolist() == [1]


def test_an_edit_in_a_layer_takes_the_name_of_the_last_reviewer(survey, file):
    api.save_survey(says(survey, "Ann", ("accept", 0)), file)
    edit(file, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    assert api.open_survey(file).review.reviewers == {"Ann": 2}


def test_a_pair_in_conflict_is_neither_same_nor_different_until_it_is_decided(tmp_path, blobs):
    for n in range(2):
        photo(
            tmp_path / "p" / f"{n}.jpg", 0, 5 * n, 2 * n, [(50, 100 + 100 * n, 80, 116 + 100 * n)]
        )
    file = count(tmp_path).output
    ann = copy(file, "ann", "UPDATE links SET status = 'accepted'")
    bob = copy(file, "bob", "UPDATE links SET status = 'rejected'")
    output = api.merge(file, [ann, bob], tmp_path / "merged.gpkg", Heard()).output
    (conflict,) = read(output, "conflicts").itertuples()
    assert (conflict.id, conflict.other_id) == (1, 2)
    assert conflict.said == "ann.gpkg: same; bob.gpkg: different"
    assert read(output, "links")["status"].tolist() == ["unreviewed"]
    edit(output, "UPDATE conflicts SET status = 'rejected'")
    assert api.estimate(output, reporter=Heard()).figures["total"] == 2


def test_other_imagery_and_separate_audits_are_refused(file, tmp_path):
    photo(tmp_path / "q" / "p" / "b.jpg", boxes=BOXES[:2])
    with pytest.raises(UserError, match="different imagery"):
        api.merge(file, count(tmp_path / "q").output)
    for n in range(6):
        photo(tmp_path / "p" / f"{n}.jpg", 100 * (n + 1), 0, 9 * n + 9, [shifted(BOXES[0], n)])
    count(tmp_path)
    audits = [
        api.audit(file, tmp_path / f"{seed}.gpkg", AuditSettings(size=4, seed=seed)).output
        for seed in (1, 2)
    ]
    with pytest.raises(UserError, match="each drew an audit"):
        api.merge(*audits)


def test_a_box_deleted_unreviewed_stays_rejected_after_a_rerun(file):
    edit(file, "DELETE FROM detections WHERE id = 2")
    for _ in range(2):
        assert count(file.parent).figures["individuals"] == 4
    assert read(file, "reviews")["verdict"].tolist() == ["reject"]


def test_to_delete_the_second_box_on_an_animal_rejects_nothing(survey, file):
    second = survey.detections[:1].assign(x0=52.0)
    api.save_survey(replace(survey, detections=survey.with_more(second)), file)
    edit(file, "DELETE FROM detections WHERE id = 6")
    assert statuses(api.open_survey(file)) == "uuuuu"


def test_a_check_that_is_split_and_merged_gives_one_total_and_an_agreement(tmp_path, blobs):
    check = runpy.run_path(ROOT / "tests" / "estimate" / "test_check.py")
    survey, _, true = check["beach"](tmp_path)
    split = AuditSettings(precision=0.15, reviewer=("Ann", "Bob"))
    handed = api.audit(survey, tmp_path / "handed.gpkg", split).output
    ann, bob = (shutil.copy(handed, tmp_path / f"{name}.gpkg") for name in ("ann", "bob"))
    check["Desk"](ann, true, reviewer="Ann").check()
    check["Desk"](bob, true, reviewer="Bob").check()
    result = api.merge(handed, [ann, bob], reporter=Heard())
    agreement, total = result.figures["agreement"], check["estimate"](result.survey)
    assert (result.figures["conflicts"], agreement["share"]) == (0, 1)
    assert agreement["counts"]["Ann"] == agreement["counts"]["Bob"] > 0
    assert total["standing"] == "checked" and total["low"] < len(true) < total["high"]
