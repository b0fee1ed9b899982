"""Whatever a file holds, each reader gives a right result or a clear error."""

import json
from contextlib import suppress
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import NADIR, field, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.footprints.flightlog import read_log
from skyfauna.footprints.stage import place_photos
from skyfauna.footprints.xmp import properties
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX
from skyfauna.settings import FootprintSettings, LabelSettings
from skyfauna.teach.examples import read_training_set

pytestmark = pytest.mark.filterwarnings("ignore")

AWKWARD = "", "nan", "inf", "-1e999", "1e308", "0", "-0", "1/0", "1,5", "٣", "\0", "9" * 5000, "x"
words = st.sampled_from(AWKWARD) | st.text(max_size=8) | st.floats().map(str)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | words | st.just(10**400)
values = scalars | st.lists(scalars, max_size=5) | st.dictionaries(words, scalars, max_size=2)
edits = st.lists(st.tuples(st.integers(0, 10**6), words), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return photo(tmp_path_factory.mktemp("readers") / "a.jpg").parent


def spoilt(template, fields, changes):
    fields = list(fields)
    for place, word in changes:
        fields[place % len(fields)] = word
    return template.format(*fields).encode("utf-8", "replace")


def place(image, **options):
    """A photo that is placed must be placed somewhere."""
    with suppress(UserError):
        api.footprints([image], output := image.with_name("out.gpkg"), FootprintSettings(**options))
        shapes = read(output, "footprints").geometry.dropna()
        assert np.isfinite(shapes.bounds).all(axis=None)


@given(
    st.dictionaries(
        st.sampled_from(
            [
                *NADIR,
                "GimbalRollDegree",
                "FlightYawDegree",
                "CalibratedFocalLength",
                "DewarpData",
                "RtkStdLon",
                "AbsoluteAltitude",
            ]
        ),
        words,
        min_size=1,
    )
)
def test_any_xmp_values(folder, tags):
    quoted = {name: quoteattr(word, {'"': "&quot;"})[1:-1] for name, word in tags.items()}
    place(photo(folder / "xmp" / "a.jpg", tags=NADIR | quoted, rgb=field(60, 40)))


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=6))
def test_any_damage_to_a_photos_header(folder, changes):
    content = bytearray((folder / "a.jpg").read_bytes())
    header = content.index(b"http://ns.adobe.com")
    for at, byte in changes:
        content[at % header] = byte
    (folder / "damaged").mkdir(exist_ok=True)
    (path := folder / "damaged" / "a.jpg").write_bytes(content)
    place(path)


@given(edits)
def test_any_cells_in_a_flight_log(folder, changes):
    template = "name,time,lat,lon,agl,yaw,pitch\n{},{},{},{},{},{},{}\n"
    fields = "a.jpg", "2026-06-14 12:00:00", 47, 9, 30, 0, -90
    (folder / "log.csv").write_bytes(spoilt(template, fields, changes))
    place(folder / "a.jpg", log=folder / "log.csv")


@given(edits)
def test_any_values_in_a_gpx_track(folder, changes):
    point = '<trkpt lat="{}" lon="{}"><ele>{}</ele><time>{}</time></trkpt>'
    fields = 47, 9, 430, "2026-06-14T11:59:58Z", 47.0001, 9, 430, "2026-06-14T12:00:02Z"
    changes = [(at, escape(word)) for at, word in changes]
    (folder / "log.gpx").write_bytes(spoilt(f"<gpx><trk>{point * 2}</trk></gpx>", fields, changes))
    place(folder / "a.jpg", log=folder / "log.gpx")


LOGS = {
    "geo.txt": ("{}\n{} {} {} {} {} {} {}\n", ("EPSG:4326", "a.jpg", 9, 47, 430, 0, 0, 0)),
    "record.csv": (
        "datetime(utc),datetime(local),lat,N/S,lon,height,gimbalPitchRaw\n{},{},{},{},{},{},{}\n"
        "2026-06-14 10:00:02,2026-06-14 12:00:02,47.0001,N,9,30,-900\n",
        ("2026-06-14 09:59:58", "2026-06-14 11:59:58", 46.9999, "N", 9, 30, -900),
    ),
}


@pytest.mark.parametrize("name", LOGS)
@given(changes=edits)
def test_any_values_in_a_geo_txt_or_a_flight_record(folder, name, changes):
    (folder / name).write_bytes(spoilt(*LOGS[name], changes))
    with suppress(UserError):
        place_photos([str(folder / "a.jpg")], FootprintSettings(log=folder / name), QUIET)


@given(st.lists(st.sampled_from([*'<>/"=&: a\0', "<a>", "</a>", "<b c='1'/>", "&#0;", "<!--"])))
def test_any_xmp_packet(pieces):
    with suppress(UserError):
        assert all(properties("a.jpg", "".join(["<r>", *pieces, "</r>"]).encode()).values())


@given(
    st.lists(st.tuples(st.floats(-89, 89), st.floats(-179, 179)), min_size=1, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (";", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Relevé du 14 juin\r\n\r\n"]),
)
def test_a_log_reads_the_same_however_it_is_saved(folder, places, marks, encoding, title):
    rows = [["Latitude", "LON"], *([f"{x:.6f}".replace(".", marks[1]) for x in p] for p in places)]
    text = title + "\r\n".join(map(marks[0].join, rows))
    (folder / "log.csv").write_bytes(text.encode(encoding))
    got = read_log(folder / "log.csv").values[["lat", "lon"]].to_numpy()
    assert got == pytest.approx(np.array(places), abs=1e-6)


@settings(max_examples=150)
@given(st.integers(0, 100), values)
def test_any_value_in_a_coco_file(folder, at, value):
    image = {"id": 1, "file_name": "a.jpg", "width": 600, "height": 400}
    animal = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 16], "score": 0.5}
    content = {"images": [image], "annotations": [animal], "categories": [{"id": 1, "name": "a"}]}
    parts = content, image, animal, content["categories"][0], animal["bbox"]
    keys = [(part, key) for part in parts for key in (part if isinstance(part, dict) else range(4))]
    part, key = keys[at % len(keys)]
    part[key] = value
    (folder / "coco.json").write_text(json.dumps(content))
    with suppress(UserError):
        boxes = read_coco(folder / "coco.json").boxes[BOX].to_numpy()
        assert np.isfinite(boxes).all()
        assert (boxes[:, 2:] >= boxes[:, :2]).all()


LABELS = {
    "a.txt": ("{} {} {} {} {}\n0 0.8 0.8 0.05 0.05", (0, 0.2, 0.2, 0.05, 0.05)),
    "a.xml": (
        "<annotation><filename>{}</filename><object><name>{}</name><bndbox><xmin>{}</xmin>"
        "<ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object></annotation>",
        ("a.jpg", "seal", 10, 20, 40, 36),
    ),
    "a.csv": ("image,x,y,label\n{},{},{},{}\na.jpg,300,200,seal\n", ("a.jpg", 10, 20, "seal")),
    "b.csv": (
        "image,width,height,xmin,ymin,xmax,ymax,score\n{},{},{},{},{},{},{},{}\n",
        ("a.jpg", 600, 400, 10, 20, 40, 36, 0.5),
    ),
    "b.xml": (
        "<annotation><folder>{}</folder><filename>a.jpg</filename><size><width>{}</width><height>{}"
        "</height></size><object><bndbox><xmin>{}</xmin><ymin>0.1</ymin><xmax>0.2</xmax>"
        "<ymax>0.2</ymax></bndbox></object></annotation>",
        ("x", 600, 400, 0.1),
    ),
}


@pytest.mark.parametrize("name", LABELS)
@given(changes=edits)
def test_any_values_in_yolo_voc_or_csv_labels(folder, name, changes):
    (own := folder / name.replace(".", "-")).mkdir(exist_ok=True)
    (own / "a.jpg").write_bytes((folder / "a.jpg").read_bytes())
    (own / name).write_bytes(spoilt(*LABELS[name], changes))
    with suppress(UserError):
        lesson = read_training_set(
            [own / name if "csv" in name else own], LabelSettings(box_size=30)
        )
        boxes = np.vstack([example.boxes for example in lesson.examples])
        assert np.isfinite(boxes).all()
        assert (boxes[:, 2:] >= boxes[:, :2]).all()
