import csv
import json
import shutil
import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pyogrio
import pytest

from helpers import Heard, centres, coco, detect, edit, field, photo, pixel_boxes, read
from skyfauna import __version__, api
from skyfauna.errors import UserError
from skyfauna.settings import DetectSettings, EstimateSettings, LinkSettings

BOXES = [(100, 100, 130, 116), (400, 300, 430, 316)]


@pytest.fixture
def folder(tmp_path, blobs):
    photo(tmp_path / "survey" / "photos" / "a.jpg", boxes=BOXES)
    return tmp_path / "survey"


def test_a_geopackage_records_how_it_was_made(folder):
    detect(folder / "photos", folder / "a.gpkg", threshold=0.6)
    record = {
        key: json.loads(value) for key, value in read(folder / "a.gpkg", "skyfauna").to_numpy()
    }
    assert (record["format"], record["version"]) == (3, __version__)
    assert record["model"] == {"name": "red blobs", "hash": "red blobs", "threshold": 0.6}
    layers = [
        "detections",
        "coverage",
        "footprints",
        "reviews",
        "saved_boxes",
        "skyfauna",
        "layer_styles",
    ]
    assert sorted(pyogrio.list_layers(folder / "a.gpkg")[:, 0]) == sorted(layers)


def test_a_moved_survey_folder_still_finds_its_photos(folder, tmp_path):
    api.footprints([folder / "photos"], folder / "f.gpkg")
    moved = shutil.move(folder, tmp_path / "elsewhere")
    assert (
        list(detect(moved / "f.gpkg", moved / "out" / "a.gpkg")["image"]) == ["../photos/a.jpg"] * 2
    )


def test_verdicts_survive_reruns_even_one_that_finds_nothing(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    edit(output, "UPDATE detections SET status = 'rejected' WHERE x0 < 200")
    edit(output, "UPDATE detections SET status = 'accepted', label = 'pup' WHERE x0 > 200")
    assert list(detect(folder / "photos", output, threshold=1)["label"]) == ["pup"]
    (folder / "photos" / "a.jpg").rename(folder / "photos" / "renamed.jpg")
    again = detect(folder / "photos", output, tile=150).sort_values("x0")
    assert again[["status", "label"]].to_numpy().tolist() == [
        ["rejected", "seal"],
        ["accepted", "pup"],
    ]
    assert set(read(output, "reviews")["verdict"]) == {"accept", "reject"}


def test_a_rejected_box_stays_out_of_a_rerun_surveys_count(folder):
    def count():
        return api.survey([folder / "photos"], folder, DetectSettings(find=("seal",))).figures[
            "individuals"
        ]

    assert count() == 2
    edit(folder / "survey.gpkg", "UPDATE detections SET status = 'rejected' WHERE id = 1")
    assert count() == 1


def test_a_label_stays_text(folder):
    label = "=cmd|' \"<b>seal, é"
    assert set(detect(folder / "photos", folder / "a.gpkg", find=(label,))["label"]) == {label}
    api.detect([folder / "photos"], folder / "a.csv", DetectSettings(find=(label,)))
    with (folder / "a.csv").open(encoding="utf-8-sig") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {f"'{label}"}


def test_geojson_keeps_coverage_beside_it_and_can_be_linked(folder):
    api.detect(
        [folder / "photos"], folder / "a.geojson", DetectSettings(find=("seal",), points=True)
    )
    assert set(geopandas.read_file(folder / "a.geojson").geom_type) == {"Point"}
    api.link(folder / "a.geojson", folder / "b.gpkg")
    assert list(read(folder / "b.gpkg", "coverage")["state"]) == ["processed"]


def test_an_output_never_replaces_an_input_foreign_layers_or_an_open_file(folder):
    found = detect(folder / "photos", output := folder / "a.gpkg")
    with pytest.raises(UserError, match="also an input"):
        api.link(output, output)
    with closing(sqlite3.connect(output)) as editing:
        editing.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); DROP TABLE t")
        with pytest.raises(UserError, match="open in another program"):
            detect(folder / "photos", output)
    found.to_file(output, layer="my notes")
    with pytest.raises(UserError, match=r"other layers \(my notes\)"):
        detect(folder / "photos", output)


def test_a_failed_write_leaves_the_old_file_and_no_litter(folder, monkeypatch):
    detect(folder / "photos", output := folder / "a.gpkg")
    before, write = output.read_bytes(), pyogrio.write_dataframe

    def disk_fills(frame, path, layer, **options):
        if layer == "coverage":
            raise OSError(28, "No space left on device")
        write(frame, path, layer, **options)

    monkeypatch.setattr(pyogrio, "write_dataframe", disk_fills)
    with pytest.raises(UserError, match="No space left"):
        detect(folder / "photos", output)
    assert output.read_bytes() == before
    assert sorted(path.name for path in folder.iterdir()) == ["a.gpkg", "photos"]


def test_a_newer_format_is_refused(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    edit(output, "UPDATE skyfauna SET value = '99' WHERE key = 'format'")
    with pytest.raises(UserError, match="newer Skyfauna"):
        api.link(output, folder / "b.gpkg")


def test_coco_results_use_the_inputs_ids(folder):
    labels = coco(folder / "labels.json", {"photos/a.jpg": BOXES}, label="Seal")
    api.detect([labels], folder / "out.json", DetectSettings(find=("seal",)))
    results = json.loads((folder / "out.json").read_text())
    assert [(one["image_id"], one["category_id"]) for one in results] == [(10, 7)] * 2
    assert min(one["bbox"] for one in results) == pytest.approx([100, 100, 30, 16], abs=1)
    assert api.evaluate(folder / "out.json", labels).figures["map50"] == 1


def test_coco_results_are_refused_if_an_image_failed(folder):
    labels = coco(folder / "labels.json", {"photos/a.jpg": [], "photos/gone.jpg": []})
    with pytest.raises(UserError, match=r"gone\.jpg.*would look like an image with no animals"):
        api.detect([labels], folder / "out.json", DetectSettings(find=("seal",)), reporter=Heard())


def test_labels_drawn_on_the_unturned_picture_land_on_the_animal(tmp_path):
    photo(tmp_path / "a.jpg", rgb=np.rot90(field(600, 400)).copy(), orientation=6)
    labels = coco(tmp_path / "labels.json", {"a.jpg": [(92, 85, 108, 115)]}, width=400, height=600)
    api.import_labels(labels, tmp_path / "a.gpkg")
    found = read(tmp_path / "a.gpkg", "detections")
    assert pixel_boxes(found).tolist() == [[485, 92, 515, 108]]
    assert centres(found)[0] == pytest.approx((10, 5), abs=0.01)
    assert set(read(tmp_path / "a.gpkg", "reviews")["verdict"]) == {"add", "complete"}


def test_a_drawn_animal_and_a_complete_image_survive_reruns(folder):
    found = detect(folder / "photos", output := folder / "a.gpkg")
    drawn = found.iloc[:1][["geometry"]].set_geometry(found.geometry.iloc[:1].translate(5, -3))
    drawn.to_file(output, layer="detections", mode="a")
    edit(output, "UPDATE coverage SET complete = 1")
    for _ in range(2):
        again = detect(folder / "photos", output)
        assert again["status"].tolist() == ["unreviewed", "unreviewed", "accepted"]
        assert again.geometry.iloc[2].equals_exact(drawn.geometry.iloc[0], 0.001)
        assert read(output, "coverage")["complete"].all()
        assert sorted(read(output, "reviews")["verdict"]) == ["add", "complete"]


def test_a_changed_mind_holds(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    for status in ("accepted", "rejected", "accepted", "rejected"):
        edit(output, f"UPDATE detections SET status = '{status}' WHERE x0 < 200")
        assert detect(folder / "photos", output).sort_values("x0")["status"].iloc[0] == status


def test_an_estimate_from_before_a_rerun_is_not_reported(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    api.estimate(output, folder / "e.json")
    detect(folder / "photos", output, threshold=1)
    with pytest.raises(UserError, match="Run estimate again"):
        api.report(output, folder / "r.html", folder / "e.json")


def test_an_animal_seen_under_two_labels_counts_under_one(folder):
    photo(folder / "photos" / "b.jpg", east=1, seconds=2, boxes=np.subtract(BOXES, (20, 0, 20, 0)))
    detect(folder / "photos", folder / "a.gpkg")
    api.link(folder / "a.gpkg", output := folder / "b.gpkg", linking=LinkSettings(appearance=False))
    edit(output, "UPDATE detections SET label = 'pup' WHERE id = 1")
    assert len(read(output, "individuals")) == 2
    totals = (
        api.estimate(output, estimating=EstimateSettings(label=name)) for name in ("pup", "seal")
    )
    assert sum(one.figures["total"] for one in totals) == pytest.approx(2)


def test_new_detections_do_not_inherit_the_old_ones_individuals(folder):
    detect(folder / "photos", folder / "a.gpkg")
    api.link(folder / "a.gpkg", folder / "b.geojson")
    api.detect([folder / "photos"], folder / "b.geojson", DetectSettings(find=("seal",)))
    assert api.export(folder / "b.geojson", folder / "c.csv").figures["rows"] == 2


def test_figures_never_replace_a_survey(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    labels = coco(folder / "labels.json", {"photos/a.jpg": BOXES})
    with pytest.raises(UserError, match=r"must end in \.json"):
        api.evaluate(labels, labels, output)


def test_a_rejection_carried_to_a_box_of_another_label_is_no_new_verdict(folder):
    detect(folder / "photos", output := folder / "a.gpkg")
    edit(output, "UPDATE detections SET status = 'rejected' WHERE id = 1")
    assert "rejected" in set(detect(folder / "photos", output, find=("sea lion",))["status"])
    assert len(read(output, "reviews")) == 1
