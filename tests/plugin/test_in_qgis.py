"""The plugin in real QGIS, over the real backend and weights."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shapely

from helpers import ROOT, read
from skyfauna import api
from skyfauna.simulate.drawing import animal, paint, pasture


def launch(*words, **environment):
    command = [ROOT / "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def process(name, **values):
    done = launch(
        "qgis", "--json", "run", f"skyfauna:{name}", "--", *(f"{k}={v}" for k, v in values.items())
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["results"]


def script(name, *arguments):
    done = launch("qgis-python", Path(__file__).parent / "in_qgis" / name, *arguments)
    assert done.stdout.rstrip().endswith("}"), done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("demo") / "relevé simulé")


def test_the_demo_counts_its_herd(demo):
    assert "simulated" in demo.summary[0]
    assert demo.figures["true"] == 12
    assert demo.figures["found"] == pytest.approx(12, abs=1)
    assert demo.figures["in_mosaic"] == pytest.approx(12, abs=1)
    assert PIL.Image.open(demo.output / "map.png").width > 500


def test_the_algorithms_chain(demo, tmp_path):
    truth = demo.output / "truth.json"
    placed = process("footprints", PHOTOS=demo.output / "photos", OUTPUT=tmp_path / "f.gpkg")
    searched = process(
        "search", INPUT=placed["FOOTPRINTS"], FIND="cattle", OUTPUT=tmp_path / "s.gpkg"
    )
    linked = process(
        "link", DETECTIONS=searched["DETECTIONS"], APPEARANCE="false", OUTPUT=tmp_path / "l.gpkg"
    )
    assert placed["PLACED"] == searched["PROCESSED"] == 32
    assert linked["INDIVIDUALS_COUNT"] == pytest.approx(12, abs=1)
    estimated = process(
        "estimate",
        COUNTS=linked["INDIVIDUALS"],
        AVAILABILITY=0.5,
        AVAILABILITY_SE=0.05,
        OUTPUT=tmp_path / "e.json",
        DENSITY=tmp_path / "d.gpkg",
    )
    assert estimated["LOW"] < estimated["TOTAL"] == 2 * linked["INDIVIDUALS_COUNT"]
    assert read(estimated["DENSITY"], "density")["animals"].sum() == pytest.approx(
        estimated["TOTAL"] / 2, abs=0.5
    )
    assert (
        process("audit", SURVEY=linked["DETECTIONS"], SIZE=6, OUTPUT=tmp_path / "a.gpkg")["IMAGES"]
        == 6
    )
    assert process("evaluate", DETECTIONS=linked["DETECTIONS"], LABELS=truth)["PRECISION"] > 0.9
    imported = process(
        "import_labels", LABELS=truth, FOOTPRINTS=placed["FOOTPRINTS"], OUTPUT=tmp_path / "i.gpkg"
    )
    assert set(read(imported["OUTPUT"], "detections")["status"]) == {"accepted"}


def test_a_survey_loads_styled_layers_whose_forms_show_the_photo(demo, tmp_path):
    seen = script("looks.py", demo.output, tmp_path / "out")
    assert seen["counted"] == demo.figures["found"]
    assert {"individuals", "links", "detections", "footprints", "coverage"} <= set(
        seen["renderers"]
    )
    assert seen["renderers"]["detections"] == seen["renderers"]["coverage"] == "categorizedSymbol"
    assert seen["marker"] == "#cc79a7"
    assert Path(seen["photo"]).is_file()
    assert seen["photo_shown"]
    assert seen["project"]["individuals"] and all(seen["project"].values())
    assert seen["project_crs"] == "EPSG:32631"
    assert seen["without_help"] == []


def test_cancelling_stops_the_backend_and_leaves_no_output(demo, tmp_path):
    seen = script("cancelling.py", demo.output / "orthomosaic.tif", tmp_path / "a.gpkg")
    assert "Cancelled" in seen["message"]
    assert 0 < seen["progress"] < 100
    assert not list(tmp_path.iterdir())
    assert subprocess.run(["pgrep", "-f", str(tmp_path / "a.gpkg")]).returncode == 1


def test_a_layer_that_only_qgis_reads_is_exported_and_searched(tmp_path):
    rng, side_m, column, row = np.random.default_rng(0), 40075016.686 / 2**22, 2**21 + 99, 1_470_000
    rgb = pasture(rng, (512, 512), 0.025)
    paint(rgb, animal(rng), (256, 200), 85, 0.6, (6, 8))
    for x, y in np.ndindex(2, 2):
        (folder := tmp_path / "tiles" / "22" / str(column + x)).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(rgb[256 * y :, 256 * x :][:256, :256]).save(folder / f"{row + y}.png")
    west, north = (column - 2**21) * side_m, (2**21 - row) * side_m
    area = shapely.box(west, north - 2 * side_m, west + 2 * side_m, north).buffer(
        -0.1, join_style="mitre"
    )
    seen = script("map_service.py", (tmp_path / "tiles").as_uri(), area.wkt, tmp_path / "a.gpkg")
    assert seen["found"] == [pytest.approx([west + side_m, north - side_m * 200 / 256], abs=0.5)]


def test_the_backends_message_reaches_the_user(tmp_path):
    (tmp_path / "a.tif").write_text("junk")
    done = launch(
        "qgis",
        "run",
        "skyfauna:detect",
        "--",
        f"INPUT={tmp_path}/a.tif",
        "FIND=seal",
        f"OUTPUT={tmp_path}/a.gpkg",
    )
    assert done.returncode
    assert "a.tif: it cannot be opened as a raster" in done.stdout + done.stderr


def test_a_backend_of_another_version_is_refused_and_sees_none_of_qgiss_environment(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f"""#!/bin/sh\nenv > '{tmp_path}/env'\necho '{{"event": "start", "version": "0.0.1"}}'\n"""
    )
    python.chmod(0o755)
    environment = {"SKYFAUNA_PYTHON": str(python), "GDAL_SKIP": "ECW", "HF_HOME": "kept"}
    done = launch("qgis", "run", "skyfauna:clear_cache", **environment)
    assert "is 0.0.1" in done.stdout + done.stderr
    inherited = (tmp_path / "env").read_text().splitlines()
    assert "HF_HOME=kept" in inherited
    assert not [
        line for line in inherited if line.startswith(("GDAL_SKIP", "QT_", "PYTHON", "PROJ_"))
    ]


def test_a_model_taught_in_qgis_detects_in_qgis(demo, tmp_path):
    taught = process(
        "teach",
        LABELS=demo.output / "truth.json",
        METHOD="probe",
        SECONDS=10,
        OUTPUT=tmp_path / "model",
    )
    found = process(
        "detect",
        INPUT=demo.output / "orthomosaic.tif",
        MODEL=taught["OUTPUT"],
        OUTPUT=tmp_path / "a.gpkg",
    )
    assert found["DETECTIONS_COUNT"] == pytest.approx(12, abs=3)


def test_models_are_listed_and_a_bad_import_is_explained(tmp_path):
    assert "spotter (shipped)" in launch("qgis", "run", "skyfauna:models").stdout
    (tmp_path / "a.pth").write_text("no weights")
    arguments = "ACTION=import", f"CHECKPOINT={tmp_path / 'a.pth'}"
    done = launch("qgis", "run", "skyfauna:models", "--", *arguments, SKYFAUNA_MODELS=str(tmp_path))
    assert done.returncode
    assert "a.pth is damaged" in done.stdout + done.stderr


def test_a_replayed_search_and_its_estimate_load_as_styled_layers(tmp_path):
    plots = [(x, y, 4 * (x < 5 and y < 5)) for x in range(12) for y in range(12)]
    rows = [f"{5e5 + 100 * x},{5e6 + 100 * y},EPSG:32632,10000,{n}" for x, y, n in plots]
    (tmp_path / "plots.csv").write_text("\n".join(["x,y,crs,area_m2,count", *rows]))
    seen = script("searching.py", tmp_path / "plots.csv", tmp_path)
    assert seen["low"] <= 100 <= seen["high"]
    assert set(seen["colours"]) == {"remaining", "units", "density"}
    assert min(seen["colours"].values()) > 2
