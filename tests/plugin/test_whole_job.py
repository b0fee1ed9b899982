"""A biologist's whole job, in a real window. SKYFAUNA_WHOLE_FLIGHT=1 runs all 176 photos."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT, read
from skyfauna import api
from skyfauna.settings import DetectSettings

WHOLE = bool(os.environ.get("SKYFAUNA_WHOLE_FLIGHT"))


def in_a_window(folder, **asked):
    asked |= {
        "folder": str(folder),
        "scripts": str(Path(__file__).parent / "in_qgis"),
        "zip": str(runpy.run_path(ROOT / "tools" / "package.py")["build_zip"](folder)),
    }
    script = Path(__file__).parent / "in_qgis" / "whole_job.py"
    qgis = [
        ROOT / "run",
        "qgis-desktop",
        "--profiles-path",
        folder / "profil d'été",
        "--nologo",
        "--code",
        script,
    ]
    environment = os.environ | {
        "WHOLE_JOB": json.dumps(asked),
        "SKYFAUNA_PYTHON": asked.get("python", ""),
    }
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24"]
    done = subprocess.run(
        [*screen, *qgis], env=environment, capture_output=True, text=True, timeout=3000
    )
    assert (folder / "seen.json").exists(), done.stdout + done.stderr
    return json.loads((folder / "seen.json").read_text())


@pytest.fixture
def flight(request, tmp_path):
    """The sheep on both of their lines or, without the public data, the simulated herd."""
    try:
        sheep = request.getfixturevalue("data") / "flights" / "thermal-sheep"
    except pytest.skip.Exception:
        photos = request.getfixturevalue("simulated") / "photos"
        return {"photos": str(photos), "species": "cattle", "animals": 12}
    labels = json.loads((sheep / "labels.json").read_text())
    boxed = [one["image_id"] for one in labels["annotations"]]
    (photos := tmp_path / "photos").mkdir()
    rich = [image for image in labels["images"] if boxed.count(image["id"]) >= 8]
    for image in labels["images"] if WHOLE else rich[1:4] + rich[-5:-2]:
        shutil.copy(sheep / image["file_name"], photos)
    return {"photos": str(photos), "species": "sheep", "animals": 17 if WHOLE else 13}


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed.")
def test_from_the_zip_to_the_report(flight, tmp_path):
    seen = in_a_window(tmp_path, **flight, python=sys.executable, seconds=108 if WHOLE else 8)
    print(seen)
    assert "error" not in seen, seen["error"]
    direct = api.survey(flight["photos"], None, DetectSettings(find=flight["species"]))
    assert seen["counted"] == direct.figures["individuals"]
    # A draft is not the truth, and 8-bit kernels differ between processors. Here the labels link
    # to 13 sheep, and the detections to 17. benchmarks/linking_sheep.py has the whole flight.
    assert 0.8 * flight["animals"] <= seen["counted"] <= 1.5 * flight["animals"]
    crops = seen["crops"]
    assert crops >= 40 and (seen["judged"]["accepted"], seen["judged"]["rejected"]) == (
        crops - 1,
        1,
    )
    assert 0.1 < seen["added"] < 10
    assert "Taught a model" in seen["Learn"] and 0 <= seen["reordered"] <= 1
    assert "individuals" in seen["Link"]
    assert seen["tip"].startswith('<img src="data:image/jpeg')
    assert len({*seen["photo of"]}) == len({*seen["filtered"]}) == 1
    assert f"Detections reviewed</th><td>{crops} of" in Path(seen["opened"]).read_text()
    animals = seen["on the map"]
    assert f"{animals} individuals" in seen["Link"]
    assert f"gives {animals} animals" in seen["Report"]
    assert f'class="count">{animals} animals' in Path(seen["opened"]).read_text()
    # Counting again, into the file that QGIS had open, kept every verdict.
    assert (seen["tally"]["accepted"], seen["tally"]["rejected"]) == (crops - 1, 1)
    assert seen["layers"] == 1
    assert seen["links"] == ["accepted", "rejected", "unreviewed"]
    assert "Audit: 1 of" in seen["audit"] and seen["unloaded"]
    # QGIS was killed without closing its files.
    verdicts = read(tmp_path / "relevé" / "survey.gpkg", "reviews")["verdict"]
    assert verdicts.iloc[-1] == "complete"
    shutil.rmtree(tmp_path / "profil d'été")
