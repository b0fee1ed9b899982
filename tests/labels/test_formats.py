import numpy as np
import pytest
import shapely
from geopandas import GeoDataFrame

from helpers import NADIR, coco, detect, field, photo, place, raster
from skyfauna.errors import UserError
from skyfauna.settings import LabelSettings
from skyfauna.teach.examples import read_training_set

BOX = (120, 80, 180, 120)
VOC = (
    "<annotation><filename>a.jpg</filename><object><name>seal</name><bndbox><xmin>120</xmin>"
    "<ymin>80</ymin><xmax>180</xmax><ymax>120</ymax></bndbox></object></annotation>"
)
FILES = {
    "yolo": {
        "labels/a.txt": "1 0.25 0.25 0.1 0.1\r\n\r\n",
        "labels/b.txt": "",
        "data.yaml": "names: [x, seal]",
    },
    "darknet": {"images/a.txt": "0 0.25 0.25 0.1 0.1", "images/b.txt": "", "classes.txt": "seal\n"},
    "voc": {"Annotations/a.xml": VOC, "Annotations/b.xml": "<annotation/>"},
}


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate("abc"):
        photo(tmp_path / "images" / f"{name}.jpg", seconds=number)
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("kind", ["coco", *FILES])
def test_each_format_gives_the_same_examples_and_leaves_out_unlabelled_images(kind, folder):
    write(folder, FILES.get(kind, {}))
    source = coco(folder / "a.json", {"a.jpg": [BOX], "b.jpg": []}) if kind == "coco" else folder
    lesson = read_training_set([source], LabelSettings())
    assert lesson.classes == ["seal"]
    assert [one.boxes.round().tolist() for one in lesson.examples] == [[list(BOX)], []]
    assert all(one.complete for one in lesson.examples)
    assert (lesson.length_px, lesson.gsd_m) == pytest.approx((60, 0.05), rel=1e-3)


def test_points_become_boxes_of_the_given_or_the_species_size(folder):
    write(folder, {"a.csv": "Counts\nFile Name;X;Y;Species\na.jpg;150,5;100;Sheep\nb.jpg;;;\n"})
    given = read_training_set([folder / "a.csv"], LabelSettings(box_size=20))
    assert [one.boxes.tolist() for one in given.examples] == [[[140.5, 90, 160.5, 110]], []]
    assert given.match == "centre"
    assert (
        15 < read_training_set([folder / "a.csv"], LabelSettings()).length_px < 30
    )  # about 1.2 m at 5 cm


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        (
            {"labels/a.txt": "0 150 100 60 40"},
            ".",
            r"a\.txt, line 1 is not a class number and four",
        ),
        ({"a.xml": "<annotation><object>"}, ".", r"a\.xml is not a readable VOC"),
        ({}, ".", "holds no YOLO or VOC labels"),
        ({"a.csv": "image,x,y\na.jpg,5,\n"}, "a.csv", "line 2 has only one of x and y"),
        ({"a.csv": "image,x,y,label\na.jpg,5,5,quagga\n"}, "a.csv", "Give --box-size"),
        ({"a.csv": "image,x,y\na.jpg,5,5000\n"}, "a.csv", "outside its 600 x 400 pixels"),
        ({"a.csv": "image,x,y\na.jpg,5,5\ngone.jpg,5,5\n"}, "a.csv", r"gone\.jpg"),
    ],
)
def test_bad_labels_are_refused_with_the_file_and_the_cause(files, source, cause, folder):
    write(folder, files)
    with pytest.raises(UserError, match=cause):
        read_training_set([folder / source], LabelSettings())


@pytest.mark.parametrize("kind", ["oblique photo", "raster"])
def test_an_animal_drawn_on_the_map_is_carried_back_to_its_pixels(kind, tmp_path, blobs):
    if kind == "raster":
        image, pixel = raster(tmp_path / "a.tif", field(600, 400, [BOX])), (400, 300)
        drawn = GeoDataFrame(geometry=[shapely.Point(500_020, 5_199_985)], crs=32632)
    else:
        image = photo(tmp_path / "a.jpg", boxes=[BOX], tags=NADIR | {"GimbalPitchDegree": -45})
        drawn, pixel = GeoDataFrame(geometry=[shapely.Point(place(0, 20))], crs=4326), (300, 320)
    found = detect(image, tmp_path / "a.gpkg", points=True)
    drawn.to_crs(found.crs).to_file(tmp_path / "a.gpkg", layer="detections", mode="a")
    (example,) = read_training_set([tmp_path / "a.gpkg"], LabelSettings(box_size=20)).examples
    assert not example.complete
    assert example.boxes == pytest.approx(
        np.array([pixel * 2]) + np.array([-10, -10, 10, 10]), abs=0.1
    )
