"""Hand counts and data sets come in through one reader, as a person's verdicts."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas import GeoDataFrame

from helpers import Heard, append, coco, detect, field, photo, place, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.imagery.raster import Raster
from skyfauna.labels.reader import labels_on, read_labels
from skyfauna.layers.schema import BOX
from skyfauna.settings import (
    AuditSettings,
    EvaluateSettings,
    ExportSettings,
    FootprintSettings,
    ImportSettings,
    LabelSettings,
)
from skyfauna.survey.review import now
from skyfauna.teach.examples import read_training_set

BOXES = [(120, 80, 180, 120), (400, 300, 430, 316)]
CLICKS = [(175, 100), (415, 308)]  # the first is on the head, 25 pixels from the centre
PUP = '=pup <b>"x"'
AS_PLACED = FootprintSettings(align=False)


def on_map(pixels):
    return shapely.points(np.array(pixels) * (0.05, -0.05) + (500_000, 5_200_000))


def layer(path, shapes, crs=32632, **fields):
    GeoDataFrame(fields, geometry=list(shapes), crs=32632).to_crs(crs).to_file(path)
    return path


def imported(labels, imagery=None, heard=None, output=None, **settings):
    importing, heard = ImportSettings(**settings), heard or Heard()
    return api.import_labels(labels, output, None, AS_PLACED, heard, imagery, importing).survey


@pytest.fixture
def beach(tmp_path):
    (tmp_path / "imagery").mkdir()
    return raster(tmp_path / "imagery" / "beach.tif", field(600, 400, BOXES))


def hand_count(kind, folder):
    labels, path = [PUP, "cow"], folder / f"count.{kind.rpartition(' ')[2]}"
    points = GeoDataFrame(geometry=on_map(CLICKS), crs=32632)
    columns = {
        "pixels csv": pd.DataFrame(CLICKS, columns=["x", "y"]),
        "named csv": pd.DataFrame(CLICKS, columns=["x", "y"]).assign(image="D:\\a\\beach.tif"),
        "map csv": points.get_coordinates(),
        "degrees csv": points.to_crs(4326).get_coordinates().set_axis(["lon", "lat"], axis=1),
    }
    marks = list(zip(labels, CLICKS, strict=True))
    if kind in columns:
        columns[kind].assign(label=labels).to_csv(path, index=False)
    elif kind == "pnt":
        points = {label: [{"x": x, "y": y}] for label, (x, y) in marks}
        path.write_text(json.dumps({"classes": labels, "points": {"beach.tif": points}}))
    elif kind == "json":
        shapes = [{"label": n, "points": [xy], "shape_type": "point"} for n, xy in marks]
        path.write_text(json.dumps({"shapes": shapes, "imagePath": "..\\beach.tif"}))
    elif kind == "xml":
        shapes = "".join(
            f"<points label='{n.replace('<', '&lt;')}' points='{x},{y}'/>" for n, (x, y) in marks
        )
        path.write_text(f"<annotations><image name='beach.tif'>{shapes}</image></annotations>")
    else:
        layer(path, on_map(CLICKS), 4326 if kind == "geojson" else 32632, Label=labels)
    return path


@pytest.mark.parametrize(
    "kind", ["geojson", "shp", "json", "xml", "pixels csv", "named csv", "map csv", "degrees csv"]
)
def test_each_kind_of_hand_count_gives_the_same_points(kind, beach, tmp_path):
    (tmp_path / "apart").mkdir()
    path = hand_count(kind, tmp_path / "apart")
    labels = read_labels(path, [str(beach)], lambda: [Raster(str(beach))])
    assert labels.boxes[BOX].to_numpy() == pytest.approx(np.tile(CLICKS, 2), abs=0.02)
    assert (labels.boxes["label"].tolist(), labels.complete) == ([PUP, "cow"], [str(beach)])


@pytest.mark.parametrize("kind", ["gpkg", "pnt"])
def test_a_hand_count_is_the_same_to_import_evaluate_and_teach(kind, beach, tmp_path, blobs):
    (tmp_path / "apart").mkdir()
    labels = hand_count(kind, tmp_path / "apart")
    survey = imported(labels, beach, reviewer="Observer 1")
    rows, log = survey.detections, survey.review.rows
    assert rows[["x0", "y0"]].to_numpy() == pytest.approx(np.array(CLICKS), abs=0.02)
    assert rows["label"].tolist() == [PUP, "cow"] and rows["score"].isna().all()
    assert log["verdict"].tolist() == ["add", "add", "complete"]
    assert set(log["reviewer"]) == {"Observer 1"} and survey.complete_images == [str(beach)]
    detect(beach, tmp_path / "found.gpkg")
    figures = api.evaluate(tmp_path / "found.gpkg", labels).figures
    assert (figures["precision"], figures["recall"], figures["match"]) == (1, 1, "distance")
    (example,) = read_training_set([labels], LabelSettings(imagery=beach, box_size=20)).examples
    assert example.complete
    assert example.boxes[:, :2] + 10 == pytest.approx(np.array(CLICKS), abs=0.02)


def test_a_point_beside_an_animal_is_no_match_unless_the_distance_allows(beach, tmp_path, blobs):
    detect(beach, found := tmp_path / "found.gpkg")
    labels = layer(tmp_path / "l.gpkg", on_map([CLICKS[0], (415, 327)]), label=["seal"] * 2)
    assert api.evaluate(found, labels).figures["recall"] == 0.5
    assert (
        api.evaluate(found, labels, matching=EvaluateSettings(distance=30)).figures["recall"] == 1
    )


def test_a_layer_is_a_complete_count_of_the_ground_that_holds_data(tmp_path):
    rgb = field(3000, 400)
    rgb[:, 1500:] = 0
    half = raster(tmp_path / "half.tif", rgb, nodata=0)
    shapes = [shapely.multipoints(on_map(CLICKS)), on_map([(9000, 9)])[0], None]
    labels = layer(tmp_path / "l.gpkg", shapes, label=["pup"] * 3)
    survey = imported(labels, half, heard := Heard())
    figures = api.estimate(survey).figures
    assert (figures["total"], figures["standing"]) == (2, "complete")
    assert survey.coverage["area_m2"].sum() == pytest.approx(75 * 20, rel=0.02)
    assert "not on the imagery: 2 labels" in heard


def test_polygons_give_boxes_and_scores_stay_a_detectors(beach, tmp_path):
    shapes = [shapely.multipoints(on_map([box[:2], box[2:]])).envelope for box in BOXES]
    survey = imported(layer(tmp_path / "l.gpkg", shapes, label=["a", "b"], score=[0.7, 0.4]), beach)
    assert survey.detections[BOX].to_numpy() == pytest.approx(np.array(BOXES))
    assert set(survey.detections["status"]) == {"unreviewed"} and not len(survey.review)


def test_a_point_in_overlapping_photos_is_one_animal(tmp_path):
    for n in range(3):
        photo(tmp_path / "p" / f"{n}.jpg", 0, 8 * n, 2 * n)
    places = [place(5, 4), place(5.3, 4), place(-10, 22)]
    GeoDataFrame({"label": ["seal"] * 3}, geometry=shapely.points(places), crs=4326).to_file(
        labels := tmp_path / "l.gpkg"
    )
    survey = imported(labels, tmp_path / "p")
    first = survey.detections.query("x0 > 399 and x0 < 401")
    assert first["y0"].tolist() == pytest.approx([120, 280], abs=0.5)
    assert (len(survey.detections), api.estimate(survey).figures["total"]) == (5, 3)


def test_detecting_into_a_hand_count_keeps_its_total(beach, tmp_path, blobs):
    clicks = [*CLICKS, (130, 100), (20, 20)]  # two animals in one box, and one in none
    labels = layer(tmp_path / "l.gpkg", on_map(clicks), label=["seal"] * 4)
    imported(labels, beach, output=tmp_path / "a.gpkg")
    assert detect(beach, tmp_path / "a.gpkg")["status"].tolist() == ["accepted"] * 4
    figures = api.estimate(tmp_path / "a.gpkg").figures
    assert (figures["total"], figures["standing"]) == (4, "complete")


def test_a_layer_over_two_dates_must_say_which(tmp_path):
    days = [raster(tmp_path / f"202{n}-01-14.tif", field(600, 400, BOXES[n:])) for n in (0, 1)]
    with pytest.raises(UserError, match="several dates"):
        imported(layer(tmp_path / "l.gpkg", on_map(CLICKS), label=["a", "b"]), days)
    dated = layer(tmp_path / "d.gpkg", on_map(CLICKS), date=["2020-01-14", "14/01/2021"])
    assert imported(dated, days).detections["image"].tolist() == [*map(str, days)]


@pytest.mark.parametrize(
    ("fields", "crs", "cause"),
    [({"count": [1, 12]}, 32632, "a label is one animal"), ({}, 32633, "nothing that lies on")],
)
def test_a_layer_that_would_give_a_wrong_count_is_refused(fields, crs, cause, beach, tmp_path):
    GeoDataFrame(fields, geometry=on_map(CLICKS), crs=crs).to_file(tmp_path / "l.gpkg")
    with pytest.raises(UserError, match=cause):
        imported(tmp_path / "l.gpkg", beach)
    with pytest.raises(UserError, match="--imagery"):
        imported(tmp_path / "l.gpkg")


def test_the_file_names_its_own_reviewers(beach, tmp_path):
    labels = layer(tmp_path / "l.gpkg", on_map(CLICKS), label=["a", "a"], observer=["A", "B"])
    assert imported(labels, beach).review.rows["reviewer"][:2].tolist() == ["A", "B"]
    content = json.loads(coco(path := tmp_path / "l.json", {"beach.tif": BOXES}).read_text())
    path.write_text(json.dumps(content | {"info": {"contributor": "Team C"}}))
    assert set(imported(path, beach).review.rows["reviewer"]) == {"Team C"}


def test_dotdotgoose_points_are_on_the_unturned_picture(tmp_path):
    photo(tmp_path / "a.jpg", rgb=np.rot90(field(600, 400)).copy(), orientation=6)
    points = {"a.jpg": {"seal": [{"x": 100, "y": 450}]}, "b.jpg": {}}
    (tmp_path / "l.pnt").write_text(json.dumps({"points": points}))
    labels = read_labels(tmp_path / "l.pnt")
    assert labels.boxes[BOX].to_numpy()[0] == pytest.approx([150, 100, 150, 100])
    assert len(labels.complete) == 2 and "empty: b.jpg" in labels.cautions[0]


def test_cvat_and_labelme_shapes_become_the_boxes_around_them(tmp_path):
    photo(tmp_path / "a.jpg")
    (tmp_path / "l.xml").write_text(
        "<annotations><meta><task><owner><username>c</username></owner></task></meta>"
        "<image name='a.jpg' width='600' height='400'><tag label='fog'/>"
        "<box label='s' xtl='130' ytl='70' xbr='170' ybr='130' rotation='90'/>"
        "<ellipse label='s' cx='150' cy='100' rx='30' ry='20'/>"
        "<polygon label='s' points='120,90;150,80;180,120'/>"
        "<mask label='s' left='120' top='80' width='60' height='40' rle='1'/></image></annotations>"
    )
    labels = read_labels(tmp_path / "l.xml")
    assert labels.boxes[BOX].to_numpy() == pytest.approx(np.array(BOXES[:1] * 4))
    assert labels.author == "c"
    shapes = [
        {"label": "s", "points": [[120, 80], [130, 90]], "group_id": 0},
        {"label": "s", "points": [[180, 120], [170, 90]], "group_id": 0},
        {"label": "s", "points": [[50, 50], [53, 54]], "shape_type": "circle", "group_id": None},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.jpg"}))
    assert read_labels(tmp_path).boxes[BOX].to_numpy().tolist() == [[*BOXES[0]], [45, 45, 55, 55]]


def test_labels_kept_apart_find_a_surveys_images(beach, tmp_path, blobs):
    (tmp_path / "yolo").mkdir()
    (tmp_path / "yolo" / "beach.txt").write_text("0 0.25 0.25 0.1 0.1")
    detect(beach, tmp_path / "a.gpkg")
    boxes = labels_on(tmp_path / "yolo", api.open_survey(tmp_path / "a.gpkg")).boxes
    assert boxes["image"].tolist() == [str(beach)]
    assert boxes[BOX].to_numpy()[0] == pytest.approx(BOXES[0])


def test_checked_windows_are_taught_as_complete_ground_and_recorded(tmp_path, blobs):
    image = photo(tmp_path / "a.jpg", boxes=BOXES)
    detect(image, path := tmp_path / "a.gpkg")
    key = read(path, "coverage")["image_hash"][0]
    windows = [(100, 50, 300, 250), (0, 250, 100, 400), (300, 0, 500, 200)]
    said = [("accept", *box) for box in BOXES] + [("complete", *one) for one in windows]
    said.append(("incomplete", *windows[2]))
    rows = pd.DataFrame(said, columns=["verdict", *BOX]).assign(image="a.jpg", image_hash=key)
    append(rows.assign(time=now() + pd.to_timedelta(rows.index, "s")), path)
    lesson = read_training_set([path], LabelSettings())
    rest, held, bare = lesson.examples
    assert [one.complete for one in lesson.examples] == [False, True, True]
    assert [len(one.boxes) for one in lesson.examples] == [1, 1, 0]
    with held.image.opened() as read_pixels:
        rgb = read_pixels(held.image.whole, held.image.whole.size).rgb
    x0, y0, x1, y1 = held.boxes[0].astype(int)
    assert rgb[y0:y1, x0:x1, 0].mean() > 220 and len(held.unknown) == 4
    assert rest.unknown.tolist() == [*map(list, windows[:2])] and len(bare.unknown) == 2
    taught = np.array(sorted(lesson.taught_on()[key]))
    assert taught == pytest.approx(np.array(sorted([*windows[:2], BOXES[1]])), abs=1)


def test_points_are_exported_as_boxes_and_never_as_background(beach, tmp_path):
    survey = imported(layer(tmp_path / "l.gpkg", on_map(CLICKS), label=["a", "b"]), beach)
    with pytest.raises(UserError, match="Give --box-size"):
        api.export(survey, tmp_path / "set")
    api.export(survey, tmp_path / "set", ExportSettings(box_size=20))
    boxes = read_labels(tmp_path / "set" / "labels.json").boxes[BOX].to_numpy()
    assert boxes == pytest.approx(np.tile(CLICKS, 2) + np.array([-10, -10, 10, 10]))


def test_a_check_that_stopped_early_teaches_from_its_windows(tmp_path, blobs):
    boxes = [(x, y, x + 12, y + 8) for x in range(40, 3900, 150) for y in range(40, 3900, 150)]
    mosaic = raster(tmp_path / "a.tif", field(4000, 4000, boxes))
    detect(mosaic, tmp_path / "a.gpkg", tile=1000)
    truth = coco(tmp_path / "l.json", {"a.tif": boxes})
    checked = api.audit(
        tmp_path / "a.gpkg", None, AuditSettings(precision=0.3), replay=truth
    ).survey
    lesson = read_training_set([checked], LabelSettings())
    (windows,) = map(np.array, lesson.taught_on().values())
    middles = np.array(boxes).reshape(-1, 2, 2).mean(1)[:, None]
    inside = ((middles >= windows[:, :2]) & (middles < windows[:, 2:])).all(2).sum(0)
    assert 0 < inside.sum() < len(boxes) and all(one.complete for one in lesson.examples)
    assert [len(one.boxes) for one in lesson.examples] == inside.tolist()


@pytest.fixture
def years(tmp_path):
    return [raster(tmp_path / f"202{n}-01-14.tif", field(600, 400, BOXES[n:])) for n in range(3)]


def test_only_the_same_persons_labels_of_the_same_images_are_replaced(years, tmp_path):
    dates, output = ["2020-01-14", "2021-01-14"], tmp_path / "a.gpkg"
    both = layer(tmp_path / "both.gpkg", on_map(CLICKS), date=dates)
    one = layer(tmp_path / "one.gpkg", on_map([(9, 9), (50, 50)]))
    imported(both, years[:2], output=output, reviewer="A")
    imported(one, years[0], output=tmp_path / "b.gpkg", reviewer="A")
    before = output.read_bytes()
    for name in ("B", None):
        with pytest.raises(UserError, match="by A, which would be lost"):
            imported(one, years[0], output=output, reviewer=name)
    with pytest.raises(UserError, match="would be lost"):
        api.describe(tmp_path / "b.gpkg", output)
    with pytest.raises(UserError, match="other imagery"):
        imported(one, years[2], output=output, reviewer="A")
    assert output.read_bytes() == before
    log = imported(one, years[0], output=output, reviewer="A").review.rows.query("verdict == 'add'")
    assert sorted(log["x0"].round()) == [9, 50, CLICKS[1][0]]


def test_labels_with_no_name_are_replaced_only_by_the_same_file(beach, tmp_path):
    imported(layer(tmp_path / "l.gpkg", on_map(CLICKS)), beach, output=tmp_path / "a.gpkg")
    with pytest.raises(UserError, match="not named"):
        imported(layer(tmp_path / "m.gpkg", on_map(CLICKS)), beach, output=tmp_path / "a.gpkg")


@pytest.mark.parametrize("dates", [["2020-01-14", "14/1/2021"], [2020.0, 2021.0]])
def test_a_layers_dates_choose_its_labels_and_the_imagery_that_was_counted(dates, years, tmp_path):
    dated = layer(tmp_path / "d.gpkg", on_map(CLICKS), date=dates)
    survey = imported(dated, years[1], heard := Heard())
    assert survey.detections["x0"].round().tolist() == [CLICKS[1][0]] and "other dates" in heard
    survey = imported(dated, years, heard := Heard())
    assert sorted(set(survey.coverage["image"])) == [*map(str, years[:2])]
    assert "no label of that date: 2022-01-14.tif" in heard
    with pytest.raises(UserError, match="its imagery is of 2022-01-14"):
        imported(dated, years[2])


def test_a_lone_later_date_is_the_day_of_digitising(years, beach, tmp_path):
    lone = layer(tmp_path / "l.gpkg", on_map(CLICKS), date=["2021-03-20 10:00", "2021-03-20 10:05"])
    assert len(imported(lone, years[1], heard := Heard()).detections) == 2 and "digitising" in heard
    assert len(imported(lone, beach).detections) == 2
    with pytest.raises(UserError, match="its imagery is of 2022"):
        imported(lone, years[2])
    with pytest.raises(UserError, match=r"beach\.tif has no date"):
        imported(layer(tmp_path / "d.gpkg", on_map(CLICKS), date=["2020", "2021"]), beach)


def test_labels_outside_their_image_are_refused(beach, tmp_path):
    table, rows = tmp_path / "l.csv", "\nbeach.tif,500005,5199995"
    table.write_text("image,x,y" + rows)
    for labels in (table, coco(tmp_path / "l.json", {"beach.tif": [BOXES[0], (9, 500, 20, 520)]})):
        with pytest.raises(UserError, match=r"beach\.tif 1 label outside"):
            imported(labels, beach)
    table.write_text("image,easting,northing" + rows)
    assert imported(table, beach).detections["x0"].tolist() == pytest.approx([100], abs=0.02)
    astride = coco(tmp_path / "l.json", {"beach.tif": [(590, 10, 630, 30)]})
    assert imported(astride, beach).detections["x1"].tolist() == [600]
