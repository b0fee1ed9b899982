import json

import numpy as np
import pandas as pd
import pytest
from faster_coco_eval import COCO, COCOeval_faster
from hypothesis import given
from hypothesis import strategies as st

from helpers import Heard, coco, detect, photo
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.evaluate.metrics import score
from skyfauna.settings import EvaluateSettings

COLUMNS = ["image", "label", "score", "x0", "y0", "x1", "y1"]
TRUE = pd.DataFrame(
    [
        ("a", "seal", 1, 0, 0, 10, 10),
        ("a", "seal", 1, 20, 0, 30, 10),
        ("b", "pup", 1, 0, 0, 10, 10),
    ],
    columns=COLUMNS,
)
FOUND = pd.DataFrame(
    [
        ("a", "Seal", 0.9, 0, 0, 10, 10),
        ("a", "Seal", 0.8, 1, 0, 11, 10),  # the same animal again
        ("a", "Seal", 0.7, 24, 4, 28, 8),  # too small for IoU, but centred in the box
        ("b", "Seal", 0.6, 0, 0, 10, 10),  # right place, wrong label
        ("c", "Seal", 0.1, 0, 0, 10, 10),
    ],
    columns=COLUMNS,
)


def test_figures_by_hand():
    got = score(FOUND, TRUE, ["a", "b", "c", "d"], EvaluateSettings(threshold=0.5))
    assert (got["precision"], got["recall"], got["f1"]) == pytest.approx((2 / 4, 2 / 3, 4 / 7))
    assert got["count_rmse"] == pytest.approx((1 / 4) ** 0.5)
    assert got["ap50"] == pytest.approx((34 + 33 * 0.5) / 101)
    assert got["ap50_by_label"] == pytest.approx({"seal": 51 / 101, "pup": 0})


@pytest.mark.parametrize(
    ("match", "distance", "right"), [("centre", 0, 3), ("distance", 1.5, 3), ("distance", 1.3, 2)]
)
def test_matching_by_centre_and_by_distance(match, distance, right):
    got = score(FOUND, TRUE, ["a", "b"], EvaluateSettings(match=match, distance=distance))
    assert got["recall"] == pytest.approx(right / 3)


@given(st.integers(0, 9999))
def test_map50_agrees_with_cocos_evaluator(seed):
    rng = np.random.default_rng(seed)

    def boxes(count):
        return [
            {
                "id": n + 1,
                "image_id": int(rng.integers(3)),
                "category_id": int(rng.integers(2)),
                "bbox": [*rng.uniform(0, 25, 2), *rng.uniform(15, 30, 2)],
                "score": rng.random(),
                "area": 400,
                "iscrowd": 0,
            }
            for n in range(count)
        ]

    def table(rows):
        ends = [(*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])) for r in rows]
        named = [(str(r["image_id"]), str(r["category_id"]), r["score"]) for r in rows]
        return pd.DataFrame([a + b for a, b in zip(named, ends, strict=True)], columns=COLUMNS)

    true, found = boxes(20), boxes(50)
    ours = score(table(found), table(true), ["0", "1", "2"], EvaluateSettings())["map50"]
    truth = COCO(
        {
            "images": [{"id": n} for n in range(3)],
            "categories": [{"id": 0}, {"id": 1}],
            "annotations": true,
        }
    )
    evaluator = COCOeval_faster(truth, truth.loadRes(found), "bbox")
    evaluator.run()
    assert ours == pytest.approx(evaluator.stats[1])


def test_an_image_that_was_not_processed_is_not_scored_as_empty(tmp_path, blobs):
    box = (100, 100, 130, 116)
    photo(tmp_path / "a.jpg", boxes=[box])
    (tmp_path / "b.jpg").write_text("damaged")
    labels = coco(tmp_path / "labels.json", {"a.jpg": [box], "b.jpg": [box]})
    detect(labels, tmp_path / "a.gpkg")
    api.evaluate(
        tmp_path / "a.gpkg", labels, tmp_path / "figures.json", reporter=(heard := Heard())
    )
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert (figures["recall"], figures["unprocessed"]) == (1, 1)
    assert "b.jpg" in heard


def test_a_results_list_needs_coco_labels_and_leaves_no_image_unprocessed(tmp_path):
    photos = [photo(tmp_path / f"{n}.jpg") for n in range(2)]
    labels = coco(tmp_path / "labels.json", dict.fromkeys(map(str, photos), ((10, 10, 30, 30),)))
    first = json.loads(labels.read_text())["annotations"][0]
    (results := tmp_path / "results.json").write_text(json.dumps([first | {"score": 0.9}]))
    got = api.evaluate(results, labels).figures
    assert (got["images"], got["precision"], got["recall"]) == (2, 1, 0.5)
    (tmp_path / "labels.csv").write_text("image,x,y\n0.jpg,20,20\n")
    with pytest.raises(UserError, match="must be the COCO file"):
        api.evaluate(results, tmp_path / "labels.csv")
