"""The plugin in real QGIS, over the real backend and weights."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shapely

from helpers import ROOT, field, raster, read
from skyfauna import api
from skyfauna.simulate.pictures import animal, paint, pasture


def launch(*words, **environment):
    command = [ROOT / "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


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
    assert demo.figures["found"] == 12  # two of them look alike, on different lines
    assert demo.figures["in_mosaic"] == pytest.approx(12, abs=1)
    assert PIL.Image.open(demo.output / "map.png").width > 500


FIRST_KEPT = {
    "orthomosaic-census": "detect",
    "photo-survey": "link",
    "search-and-estimate": "search",
}


def workflow(name, folder, **values):
    model, first = ROOT / "models" / "processing" / f"{name}.model3", FIRST_KEPT[name]
    outputs = {
        f"{first}:survey": "s.gpkg",
        "estimate:estimate": "e.json",
        "estimate:table": "t.csv",
        "report:report": "r.html",
    }
    values |= {output: folder / file for output, file in outputs.items()}
    folder.mkdir()
    done = launch("qgis", "run", model, "--", *(f"{k}={v}" for k, v in values.items()))
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads((folder / "e.json").read_text())
    assert f"{figures['total']:.0f} animals visible" in (folder / "r.html").read_text()
    last = (folder / "t.csv").read_text("utf-8-sig").splitlines()[-1].split(",")
    assert float(last[4]) == pytest.approx(figures["total"], abs=0.01)
    return figures


def test_the_three_processing_models_run(demo, tmp_path):
    mosaic, photos = demo.output / "orthomosaic.tif", demo.output / "photos"
    census = workflow("orthomosaic-census", tmp_path / "a", INPUT=mosaic, FIND="cattle")
    linked = workflow("photo-survey", tmp_path / "b", PHOTOS=photos, FIND="cattle")
    assert (census["total"], linked["total"]) == (
        demo.figures["in_mosaic"],
        pytest.approx(12, abs=1),
    )
    searched = workflow(
        "search-and-estimate", tmp_path / "c", PHOTOS=photos, FIND="cattle", BUDGET=0.6
    )
    assert searched["estimator"] == "search" and searched["low"] <= 12 <= searched["high"]


def test_the_other_algorithms_chain(demo, tmp_path):
    seen = script("chaining.py", demo.output, tmp_path)
    assert (
        seen["estimated"]["LOW"]
        < seen["estimated"]["TOTAL"]
        == pytest.approx(2 * demo.figures["found"])
    )
    density = read(seen["estimated"]["DENSITY"], "density")
    assert density["animals"].sum() == pytest.approx(demo.figures["found"], abs=0.5)
    assert (seen["audited"], seen["exported"]) == (6, demo.figures["found"])
    assert seen["precision"] > 0.9
    assert set(read(tmp_path / "i.gpkg", "detections")["status"]) == {"accepted"}
    assert seen["new"] == seen["added"] == 2 and Path(seen["sheet"]).is_file()
    assert "torch 2" in seen["diagnosis"] and str(Path.home()) not in seen["diagnosis"]


def test_a_hand_count_on_the_map_ends_in_a_trend(tmp_path):
    raster(tmp_path / "beach.tif", field(600, 400))
    (tmp_path / "past.csv").write_text("Year;Count\n2022;12\n2023;6\n")
    seen = script("earlier_work.py", tmp_path)
    assert set(read(tmp_path / "count.gpkg", "reviews")["reviewer"]) == {"Observer 1"}
    assert seen["CHANGE_PER_YEAR"] == pytest.approx(-0.5) and Path(seen["PLOT"]).is_file()


def test_a_bad_input_in_a_batch_loses_no_other_and_selections_are_honoured(demo, tmp_path):
    (tmp_path / "bad.tif").write_text("junk")
    mosaic = demo.output / "orthomosaic.tif"
    seen = script(
        "batch.py", demo.output / "survey.gpkg", tmp_path, mosaic, tmp_path / "bad.tif", mosaic
    )
    assert [len(read(tmp_path / f"{n}.gpkg", "detections")) for n in (0, 2)] == [
        demo.figures["in_mosaic"]
    ] * 2
    assert "bad.tif" in (tmp_path / "batch.log").read_text() and not (tmp_path / "1.gpkg").exists()
    assert seen["selected"] == 2 and seen["cut"] >= 3


def test_a_survey_loads_styled_layers_whose_forms_show_the_photo(demo, tmp_path):
    seen = script("looks.py", demo.output, tmp_path / "out")
    assert seen["counted"] == demo.figures["found"]
    assert {"individuals", "links", "detections", "footprints", "coverage"} <= set(
        seen["renderers"]
    )
    assert seen["renderers"]["detections"] == seen["renderers"]["coverage"] == "categorizedSymbol"
    assert seen["marker"] == "#f0e442"
    on = [name for name, shown in seen["group"].items() if shown]
    assert on == ["individuals", "detections", "photos"] and "links" in seen["group"]
    assert seen["groups"] == 2  # another survey's layer does not stay in the selected group
    assert seen["common"]["survey"] == ["PHOTOS", "INPUT", "FIND", "MODEL", "OUTPUT"]
    assert seen["common"]["link"] == ["DETECTIONS", "OUTPUT"]
    assert seen["common"]["teach"] == ["LABELS", "IMAGERY", "OUTPUT"]
    # These two are forms: what they show is what a user comes to fill in.
    long = {name for name, shown in seen["common"].items() if len(shown) > 8}
    assert long == {"describe", "estimate"}
    assert seen["models"][0] == "general" and seen["models"][-1] == str(ROOT / "models" / "general")
    assert Path(seen["photo"]).is_file()
    assert seen["photo_shown"]
    assert seen["project"]["individuals"] and all(seen["project"].values())
    assert seen["project_crs"] == "EPSG:32631"
    assert seen["without_help"] == []
    assert seen["reference"] == (ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")


def test_cancelling_stops_the_backend_and_leaves_no_output(demo, tmp_path):
    seen = script("cancelling.py", demo.output / "orthomosaic.tif", tmp_path / "a.gpkg")
    assert "Cancelled" in seen["message"]
    assert 0 < seen["progress"] < 100
    assert not list(tmp_path.iterdir())
    assert subprocess.run(["pgrep", "-f", str(tmp_path / "a.gpkg")]).returncode == 1


def test_a_drag_across_an_animal_gives_its_length_in_metres_whatever_the_maps_units(demo, tmp_path):
    """A degree of latitude is 111.2 km at 47 degrees north."""
    drag = f"ANIMAL=9,9.00001,47,{47 + 2.2 / 111_170} [EPSG:4326]"
    values = f"INPUT={demo.output / 'orthomosaic.tif'}", "FIND=quagga", f"OUTPUT={tmp_path}/a.gpkg"
    done = launch("qgis", "run", "skyfauna:detect", "--", drag, *values)
    assert done.returncode == 0, done.stdout + done.stderr
    record = read(tmp_path / "a.gpkg", "skyfauna").set_index("key")["value"].map(json.loads)
    assert record["detect"]["length"] == [pytest.approx(2.2, abs=0.01)]
    assert len(read(tmp_path / "a.gpkg", "detections")) == pytest.approx(12, abs=1)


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
    assert script("teaching.py", demo.output, tmp_path)["found"] == pytest.approx(12, abs=3)
    assert (tmp_path / "trained" / "spotter.safetensors").is_file()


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
