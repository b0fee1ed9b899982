"""Reports and exports, and what the workspace asks of the backend."""

import json
import re

import cv2
import geopandas
import pandas as pd
import pytest

from helpers import HOME, Heard, metres_from, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.labels.reader import read_labels
from skyfauna.settings import DetectSettings, EstimateSettings, ExportSettings, ReportSettings

LABEL = '=seal <b>"x"'


@pytest.fixture
def survey(tmp_path, blobs):
    """Two animals, each in two photos, and one photo that cannot be read."""
    for n in range(4):
        boxes = [(x, y, x + 30, y + 16) for x in (100, 385) for y in {1: [92], 2: [292]}.get(n, [])]
        photo(tmp_path / "p" / f"{n}.jpg", 0, 10 * n, 2 * n, boxes)
    (tmp_path / "p" / "cut <1>.jpg").write_text("no photo")
    wanted = DetectSettings(find=(LABEL,), tile=600)
    return api.survey([tmp_path / "p"], tmp_path / "out", wanted, reporter=Heard()).output


def judge(survey, statuses):
    read(survey, "detections").assign(status=statuses).to_file(survey, layer="detections")


def test_the_report_stands_alone_and_says_what_failed(survey, tmp_path):
    text = api.report(survey, tmp_path / "r.html", reporter=Heard()).output.read_text()
    assert "2 animals visible" in text and "cut &lt;1&gt;.jpg" in text and "0 of 4 (0%)" in text
    assert "red blobs" in text and '<b>"x' not in text and str(tmp_path) not in text
    assert len(re.findall('src="data:image', text)) == text.count("src=") == 4  # map, curve, crops


def test_verdicts_since_linking_reach_the_report_but_a_stale_estimate_does_not(survey, tmp_path):
    api.estimate(survey, tmp_path / "e.json", reporter=Heard())
    first = read(survey, "detections")["individual"].eq(1)
    judge(survey, first.map({True: "rejected", False: "accepted"}))
    assert api.report(survey, tmp_path / "r.html", reporter=Heard()).figures["total"] == 1
    with pytest.raises(UserError, match="Run estimate again"):
        api.report(survey, tmp_path / "r.html", tmp_path / "e.json")
    half = EstimateSettings(availability=0.5, availability_se=0.1)
    api.estimate(survey, tmp_path / "e.json", estimating=half, reporter=Heard())
    assert api.report(survey, tmp_path / "r.html", tmp_path / "e.json").figures["total"] == 2


def test_tables_have_a_row_an_animal_at_its_place(survey, tmp_path):
    api.export(survey, tmp_path / "a.geojson")
    places = geopandas.read_file(tmp_path / "a.geojson").get_coordinates()
    assert sorted(metres_from(HOME, places) @ (1, 1j), key=abs) == pytest.approx(
        [5 + 15j, -9.25 + 15j], abs=0.1
    )
    archive = ExportSettings(format="darwin-core", scientific_name=("Phoca vitulina",))
    api.export(survey, tmp_path / "d.csv", archive)
    rows = pd.read_csv(tmp_path / "d.csv")
    assert rows["occurrenceID"].nunique() == 2 and set(rows["scientificName"]) == {"Phoca vitulina"}
    assert rows["eventDate"].str.startswith("2026-06-14T12:00").all()
    assert rows["vernacularName"].str.startswith("'=seal").all()


@pytest.mark.parametrize("kind", ["csv", "darwin-core"])
def test_coarse_places_are_the_middle_of_a_cell(kind, survey, tmp_path):
    coarse = ExportSettings(format=kind, coarsen=10_000)
    rows = pd.read_csv(api.export(survey, tmp_path / "a.csv", coarse, Heard()).output)
    places = rows.filter(regex="(?i)lon").join(rows.filter(regex="(?i)lat"))
    assert places.shape == (2, 2) and len(places.drop_duplicates()) == 1
    assert 100 < abs(metres_from(HOME, places)).max() < 5000
    assert not {"image", "x0"} & set(rows)
    exact, vague = (
        api.report(survey, tmp_path / "r.html", reporting=one, reporter=Heard()).output.read_text()
        for one in (ReportSettings(), ReportSettings(coarsen=10_000))
    )
    assert exact.split("image/png")[1] != vague.split("image/png")[1] and "coarsened" in vague


@pytest.mark.parametrize(("kind", "pictures"), [("coco", "tiles"), ("yolo", "crops")])
def test_a_data_set_reads_back_with_its_boxes_on_the_animals(kind, pictures, survey, tmp_path):
    judge(survey, ["accepted", "accepted", "rejected", "unreviewed"])
    settings = ExportSettings(format=kind, pictures=pictures, tile=256, accepted=True)
    folder = api.export(survey, tmp_path / "set", settings).output
    boxes = read_labels(folder / "labels.json" if kind == "coco" else folder).boxes
    assert boxes["label"].tolist() == [LABEL] * 2
    for row in boxes.itertuples():
        inside = cv2.imread(row.image)[round(row.y0) : round(row.y1), round(row.x0) : round(row.x1)]
        assert inside[..., 2].mean() > 200 and inside.shape[:2] == pytest.approx((16, 30), abs=1)
    with pytest.raises(UserError, match="needs a new folder"):
        api.export(survey, folder, settings)


def test_a_selection_is_linked_but_is_no_census(survey, tmp_path):
    (tmp_path / "chosen.json").write_text("[1, 3]")
    result = api.link(f"{survey}|selection={tmp_path / 'chosen.json'}", tmp_path / "some.gpkg")
    assert result.figures["sightings"] == 2 and "selected" in " ".join(result.summary)
    with pytest.raises(UserError, match="selection"):
        api.estimate(result.output)


def test_the_workspace_gets_pictures_places_and_problems(survey, capsys):
    requests = [
        {"image": "../p/1.jpg", "window": [-20, 80, 140, 120], "pixels": 70},
        {"image": "../p/1.jpg", "place": [100, 92, 130, 108], "points": False},
        {"image": "../p/gone.jpg", "window": [0, 0, 9, 9], "pixels": 70},
    ]
    api.view(survey, requests=map(json.dumps, requests))
    picture, place, problem = map(json.loads, capsys.readouterr().out.splitlines())
    assert (picture["window"], picture["size"]) == ([0, 80, 140, 120], [600, 400])
    assert picture["metres_per_px"] == pytest.approx(0.05, rel=0.01)
    drawn = geopandas.GeoSeries.from_wkt([place["wkt"]])[0]
    assert read(survey, "detections").hausdorff_distance(drawn).min() < 0.1
    assert "gone.jpg" in problem["problem"]


def test_crops_are_ordered_by_likeness_whatever_their_heading(survey, capsys):
    boxes = [(100, 92, 130, 108), (200, 85, 216, 115), (300, 95, 310, 105), (400, 95, 410, 105)]
    image = str(photo(survey.with_name("other.jpg"), boxes=boxes))
    middles = {"long": (115, 208), "round": (305, 405), "grass": (50, 500)}
    crops = [(kind, own[n]) for n in range(2) for kind, own in middles.items()]
    asked = [
        {"image": image, "window": [x - 30, 70, x + 30, 130], "pixels": 60, "describe": True}
        for _, x in crops
    ]
    api.view(survey, requests=map(json.dumps, asked))
    looks = [json.loads(line)["look"] for line in capsys.readouterr().out.splitlines()]
    api.view(survey, requests=[json.dumps({"alike": looks})])
    kinds = [crops[n][0] for n in json.loads(capsys.readouterr().out)["order"]]
    assert kinds[::2] == kinds[1::2] and set(kinds) == set(middles)
