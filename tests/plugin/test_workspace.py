"""The workspace in a real window, by keys and clicks, over the real backend. All is simulated.

SKYFAUNA_EVERY_SCREEN=1 runs the check at 1920 x 1080 too.
"""

import json
import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, Heard, append, field, photo, raster, read
from skyfauna import api
from skyfauna.layers.schema import BOX
from skyfauna.settings import DetectSettings, LinkSettings

pytestmark = pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed.")
NAME = "Ana O'Neil"
SCREENS = [(1366, 768), *[(1920, 1080)] * bool(os.environ.get("SKYFAUNA_EVERY_SCREEN"))]


def drive(script, size, *arguments):
    screen = ["xvfb-run", "--auto-servernum", f"--server-args=-screen 0 {size}x24"]
    qgis = [ROOT / "run", "qgis-python", Path(__file__).parent / "in_qgis" / script, *arguments]
    environment = os.environ | {"QT_QPA_PLATFORM": "xcb"}
    done = subprocess.run(
        [*screen, *qgis], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.stdout.rstrip().endswith("}"), done.stdout + done.stderr
    assert "SQL" not in done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def flight(tmp_path, blobs):
    """24 animals, long or round, in each of three photos. Two people differ on two sightings."""
    for n in range(3):
        places = [(x, y + 100 * n) for x in range(60, 540, 80) for y in (20, 60, 100, 140)]
        boxes = [(x, y, x + (32 if x < 300 else 16), y + 16) for x, y in places]
        photo(tmp_path / "photos" / f"{n}.jpg", 0, 5 * n, 2 * n, boxes)
    (tmp_path / "coats").mkdir()
    linking = LinkSettings(appearance=False, unireid=tmp_path / "coats")
    wanted = DetectSettings(find=("seal",), tile=600)
    made = api.survey([tmp_path / "photos"], tmp_path, wanted, linking=linking, reporter=Heard())
    rows = read(made.output, "detections").sort_values(["image", "x0", "y0"])[:2]
    rows = rows.merge(read(made.output, "coverage")[["image", "image_hash"]])
    rows = pd.DataFrame(rows[["image", "image_hash", "label", "x0", "y0", "x1", "y1"]])
    copies = [shutil.copy(made.output, tmp_path / f"{name}.gpkg") for name in ("Ben", "Cy")]
    for copy, verdict in zip(copies, ("accept", "reject"), strict=True):
        append(rows.assign(verdict=verdict, reviewer=copy.stem, time=pd.Timestamp("2040")), copy)
    return api.merge(copies[0], copies[1:], tmp_path / "team.gpkg", reporter=Heard()).output


def test_sheet_pairs_images_report_and_an_old_file(flight, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "released" / "format-1.zip", tmp_path / "old")
    seen = drive("pages.py", "1366x768", flight, old := tmp_path / "old" / "survey.gpkg")
    assert seen["asked"] == "Who is reviewing?"

    assert seen["crops"] == 40 and seen["smallest"] > 120
    assert seen["accepted"] == {"accepted": 39, "rejected": 1, "unreviewed": 30, "conflicts": 2}
    assert seen["asked again"] == ["unreviewed"] * 30
    assert seen["undone"] == {"unreviewed": 70, "conflicts": 2} and seen["clicks kept"]
    long = [width > 24 for width in seen["widths"]]
    assert sum(a != b for a, b in pairwise(long)) == 1  # by likeness

    assert seen["said"] == ["Ben: accepted as seal; Cy: rejected"] * 2
    assert seen["decided"] == {"accepted": 1, "rejected": 1, "unreviewed": 70}
    log = read(flight, "reviews")
    decisions = log[log["detail"] == '{"decides": true}']
    assert decisions["verdict"].tolist() == ["accept", "reject"]
    assert set(log["reviewer"]) == {"Ben", "Cy", NAME} and set(decisions["reviewer"]) == {NAME}
    assert read(flight, "conflicts").empty  # although the colleagues' clocks were ahead

    assert seen["opened at"] and seen["shown first"].startswith("This is the whole image")
    assert seen["scale"] == pytest.approx(0.05, rel=0.01)
    assert seen["complete"] == "1 of 3 images complete"
    rows = read(flight, "detections")
    (added,) = rows[rows["score"].isna()].itertuples()
    assert ((added.x0 + added.x1) / 2, (added.y0 + added.y1) / 2) == pytest.approx(
        (580, 380), abs=1
    )
    assert "unreviewed" not in set(rows["status"][rows["image"] == seen["image"]])

    assert seen["before"].startswith("0 of") and seen["after"].startswith("1 of")
    assert seen["pair again"] and log["verdict"].tolist()[-3:] == ["same", "undo", "different"]

    # Report linked again, as it had been linked, so the map agrees with the page.
    animals = read(flight, "individuals")["counted"].sum()
    assert animals > 24 and f"gives {animals} animals" in seen["report"]
    assert f"{animals} animals" in Path(seen["opened"]).read_text()
    assert Path(api.open_survey(flight).record.unireid) == tmp_path / "coats"

    assert (seen["old"]["accepted"], seen["old"]["rejected"]) == (7, 2)
    assert {"reviewer", "detail"} <= set(read(old, "reviews"))


@pytest.fixture(scope="module")
def colony(tmp_path_factory):
    """900 animals. A simulated detector misses 4%, mistakes 4% of the classes, and adds 3%."""
    folder, rng = tmp_path_factory.mktemp("colony"), np.random.default_rng(0)
    cells = rng.permutation(np.indices((120, 80)).reshape(2, -1).T)[:927]
    middles, kinds = 25 * cells + 12.5, (rng.random(927) < 0.3).astype(int)
    rgb = field(3000, 2000)
    for (x, y), kind in zip(middles[:900].astype(int).tolist(), kinds[:900], strict=True):
        cv2.ellipse(rgb, ((x, y), (12, 6), rng.uniform(0, 180)), [(150,) * 3, (20,) * 3][kind], -1)
    raster(folder / "colony.tif", rgb)
    called = kinds ^ (rng.random(927) < 0.04)
    boxes = [
        {"image_id": 1, "category_id": int(kind), "bbox": [x - 6, y - 6, 12, 12], "score": score}
        for (x, y), kind, score in zip(middles, called, rng.uniform(0.5, 1, 927), strict=True)
    ]
    labels = {
        "images": [{"id": 1, "file_name": "colony.tif"}],
        "categories": [{"id": 0, "name": "cow"}, {"id": 1, "name": "pup"}],
        "annotations": boxes[36:],
    }
    (folder / "found.json").write_text(json.dumps(labels))
    truth = [[x, y, ("cow", "pup")[kind]] for (x, y), kind in zip(middles, kinds, strict=True)]
    (folder / "truth.json").write_text(json.dumps(truth[:900]))
    return api.import_labels(folder / "found.json", folder / "unchecked.gpkg").output


@pytest.mark.parametrize(("width", "height"), SCREENS)
def test_from_an_unchecked_survey_to_you_can_stop(colony, width, height):
    survey, truth = colony.with_name(f"{width}.gpkg"), colony.with_name("truth.json")
    seen = drive("checking.py", f"{width}x{height}", shutil.copy(colony, survey), truth)
    assert seen["size"] == [width, height - 70] and not seen["scrolls"]
    assert seen["canvas"][0] > 0.75 * width and seen["frame"] > 0.65 * height
    assert seen["edge"][0] and "middle of its body" in seen["edge"][1]
    assert seen["hides"] and seen["brighter"] > 15
    assert seen["click undone"] == [True, True] and seen["window undone"]
    assert seen["sheet"][0]["accepted"] > 10 and seen["sheet"][1]

    progress = seen["progress"]
    assert (seen["title"], progress["state"]) == ("You can stop", "stop")
    assert seen["reached"][0] > 0.05 >= progress["reached"] and "minute" in seen["left"][-1]
    assert progress["low"] <= 900 <= progress["high"]
    assert f"{api.estimate(survey).figures['total']:,.0f} animals" in seen["text"]
    assert (seen["tighter"]["precision"], seen["tighter"]["state"]) == (0.03, "checking")
    assert seen["tighter"]["windows"] == progress["windows"]

    # In the checked windows, the file now holds the true animals and no others.
    log, rows = read(survey, "reviews"), read(survey, "detections")
    assert set(log["reviewer"][log["verdict"] != "window"]) == {NAME}
    windows = log[log["verdict"] == "complete"][BOX].drop_duplicates().to_numpy()
    assert len(windows) == progress["windows"]
    true = [
        (x // 25, y // 25, label)
        for x, y, label in json.loads(truth.read_text())
        if ((windows[:, :2] <= (x, y)) & (windows[:, 2:] > (x, y))).all(1).any()
    ]
    rows = rows[rows["status"] == "accepted"]
    kept = zip((rows.x0 + rows.x1) // 50, (rows.y0 + rows.y1) // 50, rows.label, strict=True)
    assert sorted(kept) == sorted(true)
    assert seen["added on the map"] == rows["score"].isna().sum() > 0
