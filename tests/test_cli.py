import ast
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import photo
from skyfauna import api
from skyfauna.cli.commands import COMMANDS
from skyfauna.cli.main import run


def program(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("detect missing.tif --find seal -o out.gpkg", "missing.tif does not exist"),
        ("detect empty.tif --find seal -o out.gpkg", "empty.tif is empty"),
        ("detect junk.tif --find seal -o out.gpkg", "junk.tif: it cannot be opened as a raster"),
        ("detect junk.jpg --find seal -o out.gpkg", "junk.jpg: it is not an image"),
        ("detect junk.json --find seal -o out.gpkg", "junk.json is not valid JSON"),
        ("detect junk.gpkg --find seal -o out.gpkg", "junk.gpkg"),
        ("detect bare --find seal -o out.gpkg", "bare holds no photos"),
        ("detect a.jpg --find= -o out.gpkg", "species to find is empty"),
        ("detect a.jpg -o out.gpkg", "species to find is empty"),
        (
            "detect a.jpg --find seal --threshold 30 -o out.gpkg",
            "--threshold must be between 0 and 1",
        ),
        ("detect a.jpg --find seal --gsd nan -o out.gpkg", "--gsd must be between"),
        ("detect a.jpg --find seal --cache-mb 0 -o out.gpkg", "--cache-mb must be at least 1,"),
        ("detect a.jpg --find seal --model bare -o out.gpkg", "bare is neither"),
        ("detect a.jpg --find seal -o out.docx", "must end in .gpkg"),
        ("detect a.jpg --find seal -o a.jpg/out.gpkg", "not a writable folder"),
        ("detect a.jpg --find seal", "--output"),
        ("survey junk.jpg --find seal -o out", "junk.jpg"),
        ("footprints junk.jpg -o out.gpkg", "junk.jpg: it is not an image"),
        ("footprints a.jpg --dem junk.tif -o out.gpkg", "junk.tif"),
        ("search junk.gpkg --find seal -o out.gpkg", "junk.gpkg"),
        ("link junk.gpkg -o out.gpkg", "junk.gpkg is not a layer"),
        ("import-labels junk.json -o out.gpkg", "junk.json"),
        ("evaluate junk.gpkg missing.json", "missing.json does not exist"),
    ],
)
def test_bad_input_gets_one_line_status_2_and_no_output(words, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    photo(tmp_path / "a.jpg")
    (tmp_path / "empty.tif").touch()
    (tmp_path / "bare").mkdir()
    for suffix in ("tif", "jpg", "json", "gpkg"):
        (tmp_path / f"junk.{suffix}").write_text("junk")
    before = set(tmp_path.iterdir())
    assert run(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert set(tmp_path.iterdir()) == before


def test_json_lines_carry_progress_warnings_and_the_result(tmp_path, capsys):
    photo(tmp_path / "p" / "a.jpg")
    photo(tmp_path / "p" / "b.jpg", lonlat=None)
    assert run(["footprints", str(tmp_path / "p"), "-o", str(tmp_path / "a.gpkg"), "--json"]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {event["event"] for event in events} == {
        "start",
        "progress",
        "note",
        "warning",
        "result",
    }
    assert events[-1]["placed"] == 1


def test_a_repeated_label_counts_each_of_them(tmp_path):
    photo(tmp_path / "a.jpg")
    names = ["pup", "cow", "cow", "bull", "bull", "bull", "bull"]
    rows = [f"a.jpg,{40 + 70 * n},90,{70 + 70 * n},110,{name}" for n, name in enumerate(names)]
    (tmp_path / "a.csv").write_text("\n".join(["image,x0,y0,x1,y1,label", *rows]))
    survey, estimate = str(tmp_path / "a.gpkg"), tmp_path / "estimate.json"
    assert run(["import-labels", str(tmp_path / "a.csv"), "-o", survey]) == 0
    assert run(["estimate", survey, "--label", "pup", "--label", "cow", "-o", str(estimate)]) == 0
    assert json.loads(estimate.read_text())["total"] == 3


def test_a_fault_of_ours_is_status_1(monkeypatch, capsys):
    monkeypatch.setattr("skyfauna.api.cache", lambda **_: 1 / 0)
    assert run(["cache", "--json"]) == 1
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["event"] == "error"


def test_no_network_for_the_first_download_is_one_clear_line(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "SKYFAUNA_CACHE": str(tmp_path / "cache"),
        }
        done = program(
            "-m",
            "skyfauna",
            "detect",
            photo(tmp_path / "a.jpg"),
            "--find=seal",
            "-o",
            tmp_path / "a.gpkg",
            **hub,
        )
    *overview, line = done.stderr.splitlines()
    assert done.returncode == 2
    assert [one.partition(":")[0] for one in overview] == ["Imagery", "Height", "Ground resolution"]
    assert "needs a network connection" in line
    assert not (tmp_path / "a.gpkg").exists()


MODELS = {"torch", "transformers", "dask", "distributed", "huggingface_hub.file_download"}
PLOTS = {"matplotlib"}
LINKING = {"skyfauna.link.stage", "scipy.stats", "scipy.optimize"}
TABLES = {"numpy", "pandas", "geopandas", "scipy", "rasterio", "cv2"}


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("--help", MODELS | PLOTS | TABLES),
        ("cache", MODELS | PLOTS | TABLES),
        ("models list", MODELS | PLOTS | TABLES),
        ("estimate {out}/plots.csv", MODELS | PLOTS | LINKING),
        ("footprints {sim}/photos/SIM_0001.JPG -o {out}/a.gpkg", MODELS | PLOTS | LINKING),
    ],
)
def test_quick_commands_import_only_the_libraries_that_they_need(
    words, unwanted, simulated, tmp_path
):
    (tmp_path / "plots.csv").write_text("plot,count\nA,3\nB,5\nC,9\n")
    arguments = [word.format(sim=simulated, out=tmp_path) for word in words.split()]
    done = program("-X", "importtime", "-m", "skyfauna", *arguments)
    imported = set(re.findall(r"^import time:.* (\S+)$", done.stderr, re.MULTILINE))
    assert done.returncode == 0
    assert "typer" in imported
    assert imported & unwanted == set()


def test_the_api_gives_type_checkers_and_programs_the_same_names():
    imports = ast.walk(ast.parse(Path(api.__file__).read_text()))
    declared = {
        name.name: node.module
        for node in imports
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skyfauna")
        for name in node.names
    }
    assert {name: getattr(api, name).__module__ for name in api.__all__} == declared
    assert {one.name.replace("-", "_") for one in COMMANDS} <= set(dir(api))
    assert not hasattr(api, "no_such_command")
