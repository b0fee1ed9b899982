"""The Darwin Core Archive as another program reads it, and the parts of a YOLO data set."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import shapely
import yaml
from dwca.read import DwCAReader

from helpers import HOME, Heard, coco, detect, field, metres_from, photo, raster
from skyfauna import api
from skyfauna.export.classes import scientific_names, stage_and_sex
from skyfauna.settings import (
    DetectSettings,
    ExportSettings,
    FootprintSettings,
    ImportSettings,
    LinkSettings,
    SiteSettings,
)

NAME = '=A & <b>"x",\n;y'
SEAL = ExportSettings(scientific_name="Phoca vitulina", licence="CC-BY", organisation=NAME)
BOX = (100, 92, 130, 108)


def archive(survey, path, settings=SEAL):
    api.export(survey, path, settings, Heard())
    with DwCAReader(str(path)) as reader:
        assert reader.descriptor.core.type.endswith("/Event")
        events = list(reader)
        records = [one.data for event in events for one in event.extensions]
        tables = [pd.DataFrame(rows) for rows in ([one.data for one in events], records)]
        return *(one.rename(columns=lambda n: Path(n).name) for one in tables), reader.metadata


@pytest.fixture
def flight(tmp_path, blobs):
    """One animal in two of four photos of 30 x 20 m, and a photo that cannot be read."""
    for n, boxes in enumerate([[], [BOX], [(100, 292, 130, 308)], []]):
        photo(tmp_path / "p" / f"{n}.jpg", 0, 10 * n, 2 * n, boxes)
    (tmp_path / "p" / "broken.jpg").write_text("no photo")
    by_place = LinkSettings(appearance=False)
    return api.survey(
        tmp_path / "p", None, DetectSettings(find="seal pup"), linking=by_place, reporter=Heard()
    ).survey


def test_effort_and_absences_are_kept_and_a_failed_photo_is_neither(flight, tmp_path):
    events, records, metadata = archive(flight, tmp_path / "a.zip", replace(SEAL, recorded_by=NAME))
    parent, photos = events.iloc[0], events[1:].set_index("eventID")
    assert parent["eventDate"] == "2026-06-14T12:00:00/2026-06-14T12:00:06"
    assert events["sampleSizeValue"].astype(float).tolist() == pytest.approx(
        [1500, *[600] * 4], 0.01
    )
    assert (
        set(photos["parentEventID"]) == {parent["eventID"]} and "partial" in parent["eventRemarks"]
    )
    assert records["occurrenceStatus"].tolist() == ["absent", "present", "absent"]
    assert records["individualCount"].tolist() == ["0", "1", "0"]
    assert set(records["scientificName"]) == {"Phoca vitulina"}
    seal = records.iloc[1]
    place = float(seal["decimalLongitude"]), float(seal["decimalLatitude"])
    assert metres_from(HOME, place)[0] == pytest.approx([-9.25, 15], abs=0.1)
    assert shapely.from_wkt(photos["footprintWKT"][seal["eventID"]]).contains(shapely.Point(place))
    assert (seal["lifeStage"], seal["sex"]) == ("juvenile", "")
    assert seal["recordedBy"] == "'" + NAME.replace("\n", " ")
    assert metadata.findtext("dataset/creator/organizationName") == NAME
    assert "licenses/by/4.0" in metadata.find("dataset/intellectualRights//ulink").get("url")
    # Nobody has looked at the empty photos.
    assert len(archive(flight, tmp_path / "b.zip", replace(SEAL, accepted=True))[1]) == 0


def test_an_animal_keeps_its_id_through_a_review_and_in_every_format(flight, tmp_path):
    before = archive(flight, tmp_path / "a.zip")[1]["occurrenceID"]
    for statuses in (["accepted", "unreviewed"], ["unreviewed", "accepted"]):
        judged = replace(flight, detections=flight.detections.assign(status=statuses))
        assert set(archive(judged, tmp_path / "b.zip")[1]["occurrenceID"]) == set(before)
    api.export(judged, tmp_path / "a.csv", replace(SEAL, format="darwin-core"))
    assert pd.read_csv(tmp_path / "a.csv")["occurrenceID"].tolist() == [before[1]]
    assert before.is_unique


def test_a_coarse_archive_holds_no_exact_place(flight, tmp_path):
    events, records, metadata = archive(flight, tmp_path / "a.zip", replace(SEAL, coarsen=10_000))
    assert (len(events), len(records)) == (1, 1) and "footprintWKT" not in events
    terms = ["decimalLongitude", "decimalLatitude"]
    (place,) = pd.concat([events, records])[terms].astype(float).drop_duplicates().to_numpy()
    assert 100 < abs(metres_from(HOME, place)).max() < 5000
    assert float(metadata.findtext(".//westBoundingCoordinate")) == place[0]
    assert set(events["coordinateUncertaintyInMeters"]) == {"7100.0"}


def test_dated_rasters_are_events_and_an_empty_one_is_a_verified_absence(tmp_path):
    names = "2023-01-20.tif", "2024-01-14.tif"
    for name, boxes in zip(names, ([BOX], []), strict=True):
        raster(tmp_path / name, field(600, 400, boxes))
    labels = coco(
        tmp_path / "l.json", {names[0]: [BOX, BOX, (9, 9, 39, 25)], names[1]: []}, "adult female"
    )
    survey = api.import_labels(labels, importing=ImportSettings(reviewer="Observer 1")).survey
    events, records, _ = archive(survey, tmp_path / "a.zip", replace(SEAL, accepted=True))
    assert events["eventDate"].tolist() == ["2023-01-20", "2024-01-14"] * 2
    terms = ["eventDate", "occurrenceStatus", "lifeStage", "sex", "identifiedBy"]
    assert records[terms].iloc[-2:].to_numpy().tolist() == [
        ["2023-01-20", "present", "adult", "female", "Observer 1"],
        ["2024-01-14", "absent", "", "", ""],
    ]
    assert set(records["identificationVerificationStatus"]) == {"verified"}
    assert set(records["recordedBy"]) == {"Observer 1"} and records["occurrenceID"].is_unique


def test_a_survey_that_found_nothing_is_an_absence(tmp_path, blobs):
    detect(raster(tmp_path / "a.tif", field(600, 400)), tmp_path / "a.gpkg", date="2024-01-14")
    records = archive(tmp_path / "a.gpkg", tmp_path / "a.zip")[1]
    assert records[["scientificName", "occurrenceStatus", "eventDate"]].to_numpy().tolist() == [
        ["Phoca vitulina", "absent", "2024-01-14"]
    ]


def test_classes_give_an_age_and_a_sex_only_where_they_are_plain():
    expected = {
        "Pups": ("juvenile", ""),
        "cow": ("adult", "female"),
        "elephant seal bull": ("adult", "male"),
        "sub-adult male": ("subadult", "male"),
        "juvenile bull": ("juvenile", "male"),
        "female_calves": ("juvenile", "female"),
        **dict.fromkeys(("bull shark", "sea cow", "non-pup", "cow with calf", "pup?"), ("", "")),
    }
    assert {label: stage_and_sex(label, expected) for label in expected} == expected
    assert stage_and_sex("cow", ["cow", "sheep"]) == ("", "")
    named = scientific_names(["Mirounga angustirostris"], ["pup", "cow", "other"])
    assert named == dict.fromkeys(["pup", "cow"], "Mirounga angustirostris")


def yolo(tmp_path, seconds, spacing_m):
    boxes = {}
    for n, time in enumerate(seconds):
        boxes[photo(tmp_path / f"{n:02}.jpg", 0, spacing_m * n, time, [BOX]).name] = [BOX]
    labels = coco(tmp_path / "l.json", boxes)
    survey = api.import_labels(labels, None, None, FootprintSettings(align=False)).survey
    api.export(survey, folder := tmp_path / "set", ExportSettings(format="yolo"), heard := Heard())
    listing = yaml.safe_load((folder / "data.yaml").read_text())
    parts = [sorted((folder / listing[part]).iterdir()) for part in ("train", "val")]
    for file in (*parts[0], *parts[1]):
        assert (folder / "labels" / file.parent.name / f"{file.stem}.txt").read_text()
    return *([int(file.name.split("_")[1]) for file in part] for part in parts), heard


def test_yolo_holds_out_a_whole_flight(tmp_path):
    day = 86_400
    train, val, heard = yolo(
        tmp_path, [0, 2, 4, day, day + 2, 2 * day, 2 * day + 2, 2 * day + 4], 50
    )
    assert (train, val, heard.warnings) == ([0, 1, 2, 5, 6, 7], [3, 4], [])


def test_with_one_flight_val_shares_no_ground_with_train(tmp_path):
    train, val, heard = yolo(tmp_path, range(0, 20, 2), 15)
    assert (train, val) == ([*range(7)], [8, 9]) and "one flight" in heard


def test_the_organisation_is_the_surveys_unless_another_is_given(flight, tmp_path):
    survey = api.describe(flight, None, SiteSettings(organisation="Seal Trust")).survey
    for given, name in ((None, "Seal Trust"), ("Museum", "Museum")):
        *_, about = archive(survey, tmp_path / "a.zip", replace(SEAL, organisation=given))
        assert about.findtext(".//creator/organizationName") == name
