"""Labels as the labelling tools write them. The animal is at BOX in a photo of 600 x 400."""

import json

import numpy as np
import pytest

from helpers import Heard, coco, field, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.labels.reader import read_labels
from skyfauna.layers.schema import BOX as SIDES
from skyfauna.settings import LabelSettings
from skyfauna.teach.examples import read_training_set

BOX = [120, 80, 180, 120]


def voc(name, box=BOX, size=(600, 400)):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}"
        f"</height></size><object><name>seal</name><bndbox>{sides}</bndbox></object></annotation>"
    )


def one_box(name="a.jpg", **annotation):
    return json.dumps({
        "images": [{"id": 1, "file_name": name, "width": 600, "height": 400}],
        "categories": [{"id": 1, "name": "seal"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [120, 80, 60, 40]} | annotation],
    })  # fmt: skip


def labels_in(folder, files, source=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8") if text else photo(folder / name)
    return read_labels(folder / (source or next(iter(files))))


NAMES = {"obj.names": "bird\nseal\n"}
WRITTEN = {
    "coco in shares": {"l.json": one_box(bbox=[0.2, 0.2, 0.1, 0.1])},
    "coco dragged backwards": {"l.json": one_box(bbox=[180, 120, -60, -40])},
    "coco with ids as text": {"l.json": one_box(image_id="1", category_id="1")},
    "coco outline": {"l.json": one_box(bbox=[], segmentation=[[120, 90, 150, 80, 180, 120]])},
    "label studio upload": {"l.json": one_box("/label-studio/data/media/upload/3/8f2a1b3c-a.jpg")},
    "label studio storage": {"l.json": one_box("/data/local-files/?d=site%201/images/a.jpg")},
    "another computer": {"l.json": one_box("D:\\Seals\\A.JPG")},
    "deepforest": {"l.csv": "image_path,xmin,ymin,xmax,ymax,label\na.jpg,120,80,180,120,seal"},
    "vott": {"l.csv": '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",120,80,180,120,"seal"'},
    "tensorflow, resized": {
        "l.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,300,200,seal,60,40,90,60"
    },
    "makesense": {
        "l.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,"
        "image_height\nseal,120,80,60,40,a.jpg,600,400"
    },
    "corner and size": {"l.csv": "image,x,y,width,height,label\na.jpg,120,80,60,40,seal"},
    "centre and size": {"l.csv": "image;cx;cy;w;h;label\na.jpg;0,25;0,25;0,1;0,1;seal"},
    "x1 and x2": {"l.csv": "image,x1,y1,x2,y2,class\na.jpg,120,80,180,120,seal"},
    "x1 and a size": {"l.csv": "image,x1,y1,width,height,class\na.jpg,120,80,60,40,seal"},
    "x and x1": {"l.csv": "image,x,y,x1,y1,class\na.jpg,120,80,180,120,seal"},
    "bbox_w": {"l.csv": "image,bbox_x,bbox_y,bbox_w,bbox_h,class\na.jpg,120,80,60,40,seal"},
    "cvat's corners": {"l.csv": "image,xtl,ytl,xbr,ybr,label\na.jpg,120,80,180,120,seal"},
    "four corners": {
        "l.csv": "image,x1,y1,x2,y2,x3,y3,x4,y4,label\na.jpg,120,99,150,80,180,99,150,120,seal"
    },
    "coco outline and an empty box": {
        "l.json": one_box(bbox=[0, 0, 0, 0], segmentation=[120, 90, 150, 80, 180, 120])
    },
    "coco keypoints": {"l.json": one_box(bbox=[], keypoints=[120, 80, 2, 0, 0, 0, 180, 120, 1])},
    "darknet": NAMES | {"images/a.txt": "1 0.25 0.25 0.1 0.1"},
    "yolo outline": NAMES | {"labels/a.txt": "1 0.2 0.25 0.25 0.2 0.3 0.3"},
    "yolo turned box": NAMES | {"labels/a.txt": "1.0 0.2 0.25 0.25 0.2 0.3 0.25 0.25 0.3"},
    "yolo pose": {
        "data.yaml": "names: [seal]\nkpt_shape: [2, 2]",
        "labels/a.txt": "0 0.25 0.25 0.1 0.1 0.21 0.21 0.29 0.29",
    },
    "voc, renamed": {"Annotations/a.xml": voc("DJI_0007.JPG")},
    "voc with no size": {"Annotations/a.xml": voc("a.jpg", size=(0, 0))},
    "voc with a stale size": {"Annotations/a.xml": voc("a.jpg", size=(100, 100))},
}


@pytest.mark.parametrize("tool", WRITTEN)
def test_each_tools_labels_give_the_same_box(tool, tmp_path):
    source = "." if tool.startswith("voc") else None
    labels = labels_in(tmp_path, WRITTEN[tool] | {"images/a.jpg": None}, source)
    assert labels.complete == [str(tmp_path / "images" / "a.jpg")]
    assert labels.boxes[["image", "label"]].to_numpy().tolist() == [[*labels.complete, "seal"]]
    assert labels.boxes[SIDES].to_numpy()[0] == pytest.approx(BOX)


def test_points_with_the_size_of_a_resized_picture_stay_points(tmp_path):
    rows = "image,x,y,width,height\n" + "".join(f"a.jpg,{x},50,300,200\n" for x in (10, 20, 30))
    boxes = labels_in(tmp_path, {"l.csv": rows, "a.jpg": None}).boxes[SIDES].to_numpy()
    assert boxes == pytest.approx(np.array([[x, 100, x, 100] for x in (20, 40, 60)]))


def test_voc_boxes_on_the_unturned_picture_land_on_the_animal(tmp_path):
    photo(tmp_path / "a.jpg", rgb=np.rot90(field(600, 400)).copy(), orientation=6)
    labels = labels_in(tmp_path, {"a.xml": voc("a.jpg", (80, 420, 120, 480), (400, 600))}, ".")
    assert labels.boxes[SIDES].to_numpy()[0] == pytest.approx(BOX)


@pytest.mark.parametrize("inside", ["{}/a.jpg", "a.jpg"])
def test_two_flights_with_the_same_names_keep_their_own_boxes(inside, tmp_path):
    files = {}
    for shift, flight in enumerate(("north", "south")):
        files[f"JPEGImages/{flight}/a.jpg"] = None
        files[f"Annotations/{flight}/a.xml"] = voc(inside.format(flight), np.add(BOX, shift))
    boxes = labels_in(tmp_path, files, ".").boxes
    assert dict(zip(boxes["image"].str[-11:], boxes["x0"], strict=True)) == {
        "north/a.jpg": 120,
        "south/a.jpg": 121,
    }


@pytest.mark.parametrize("layout", ["images/{}/a.jpg", "{}/a.jpg"])
def test_coco_finds_the_images_of_its_own_subset(layout, tmp_path):
    files = {"annotations/instances_Train.json": one_box()}
    files |= {layout.format(subset): None for subset in ("Test", "Train")}
    assert labels_in(tmp_path, files).complete == [str(tmp_path / layout.format("Train"))]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"l.json": one_box(), "x/a.jpg": None, "y/a.jpg": None}, r"may be .*x.a\.jpg or .*y.a"),
        ({"l.json": one_box(bbox=[0.9, 0.9, 0.2, 0.2]), "a.jpg": None}, "are their centres"),
        ({"a.xml": voc("a.jpg", size=(400, 600)), "a.jpg": None}, "records no turn"),
        ({"a.xml": voc("a.jpg"), "b.xml": voc("a.jpg"), "a.jpg": None}, "both label"),
        ({"l.csv": "image,x0,y0,x1,y1,status\na.jpg,1,1,5,5,rejected"}, "nobody accepted"),
    ],
)
def test_labels_that_can_be_read_two_ways_are_refused(files, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        labels_in(tmp_path, files, "." if "a.xml" in files else None)


def test_a_missing_image_does_not_take_another_flights_namesake(tmp_path):
    photo(tmp_path / "north" / "a.jpg")
    labels = read_labels(
        coco(tmp_path / "l.json", {"/srv/north/a.jpg": [], "/srv/south/a.jpg": []})
    )
    assert labels.complete == [str(tmp_path / "north" / "a.jpg"), "/srv/south/a.jpg"]


def test_a_crowd_is_neither_one_animal_nor_background(tmp_path):
    photo(tmp_path / "a.jpg")
    content = json.loads(one_box())
    content["annotations"].append({"image_id": 1, "bbox": [300, 200, 200, 150], "iscrowd": 1})
    (truth := tmp_path / "truth.json").write_text(json.dumps(content))
    found = coco(tmp_path / "found.json", {"a.jpg": [BOX, (320, 220, 380, 260), (9, 9, 69, 49)]})
    figures = api.evaluate(found, truth).figures
    assert (figures["true"], figures["recall"], figures["precision"]) == (1, 1, 0.5)
    (example,) = read_training_set([truth], LabelSettings()).examples
    assert (example.boxes.tolist(), example.unknown.tolist()) == ([BOX], [[300, 200, 500, 350]])
    api.import_labels(truth, output := tmp_path / "a.gpkg", reporter=Heard())
    assert len(read(output, "detections")) == 1
    assert not read(output, "coverage")["complete"].any()


def test_masks_that_all_carry_the_crowd_flag_are_animals(tmp_path):
    photo(tmp_path / "a.jpg")
    content = json.loads(coco(tmp_path / "a.json", {"a.jpg": [BOX]}).read_text())
    content["annotations"][0]["iscrowd"] = 1
    (tmp_path / "a.json").write_text(json.dumps(content))
    assert read_training_set([tmp_path / "a.json"], LabelSettings()).examples[0].boxes.tolist() == [
        BOX
    ]


def test_a_csv_of_boxes_goes_on_the_map_with_its_empty_images(tmp_path):
    rows = "image,xmin,ymin,xmax,ymax\na.jpg,120,80,180,120\nb.jpg,0,0,0,0"
    labels_in(tmp_path, {"l.csv": rows, "a.jpg": None, "b.jpg": None})
    figures = api.import_labels(tmp_path / "l.csv", tmp_path / "a.gpkg", reporter=Heard()).figures
    assert figures == {"detections": 1, "images": 2}


@pytest.mark.parametrize(
    "names",
    [
        {"set/labels/train/classes.txt": "seal"},
        {"set/labels/train/_darknet.labels": "seal"},
        {"set/classes.txt": "seal", "cows.yaml": "names: [cow]"},
        {"set/classes.txt": "seal", "set/settings.yaml": "# none"},
    ],
)
def test_yolo_classes_are_named_by_their_own_data_set(names, tmp_path):
    files = {"set/labels/train/a.txt": "0 0.25 0.25 0.1 0.1", "set/images/train/a.jpg": None}
    assert labels_in(tmp_path, files | names, "set").boxes["label"].tolist() == ["seal"]
