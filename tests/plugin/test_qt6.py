"""QGIS 4 cannot be installed beside the tests, so the plugin meets its Qt in two other ways."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import PyQt6

from helpers import ROOT, Heard, photo
from skyfauna import api
from skyfauna.settings import DetectSettings, LinkSettings


def test_every_widget_of_the_workspace_is_built_painted_and_used_under_qt_6(tmp_path, blobs):
    for n in range(3):
        boxes = [(x, 60 + 100 * n, x + 24, 76 + 100 * n) for x in range(60, 540, 40)]
        photo(tmp_path / "photos" / f"{n}.jpg", 0, 5 * n, 2 * n, boxes)
    wanted, linking = DetectSettings(find=("seal",), tile=600), LinkSettings(appearance=False)
    made = api.survey([tmp_path / "photos"], tmp_path, wanted, linking=linking, reporter=Heard())
    script = Path(__file__).parent / "in_qgis" / "under_qt6.py"
    command = [ROOT / "run", "qgis-python", script, made.output, PyQt6.__path__[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.stdout.rstrip().endswith("}"), done.stdout + done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["qt"].startswith("6.") and seen["classes"] > 10 and seen["verdicts"]
    assert not seen["faults"], "\n".join(seen["faults"])
    assert seen["unseen"] == []


def test_every_name_that_the_plugin_takes_from_qt_is_in_qt_6(tmp_path):
    """mypy reads the whole plugin, with PyQt6's own stubs in the place of qgis.PyQt."""
    (stubs := tmp_path / "qgis" / "PyQt").mkdir(parents=True)
    for part in ("QtCore", "QtGui", "QtNetwork", "QtWidgets"):
        (stubs / f"{part}.pyi").write_text(f"from PyQt6.{part} import *")
    (tmp_path / "wrong.py").write_text("from qgis.PyQt.QtCore import Qt\nQt.AlignCenter")
    found = subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy",
            f"--cache-dir={os.devnull}",
            "-p",
            "skyfauna_qgis",
            "-m",
            "wrong",
        ],
        env=os.environ | {"MYPYPATH": f"{tmp_path}:{ROOT / '.build' / 'plugins'}"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    ).stdout
    gone = r'(\w+\.py:\d+): error: (?:Module "qgis\.PyQt|"type\[Q|Too \w+ arg|Unexpected keyword)'
    assert re.findall(gone, found) == ["wrong.py:2"], found
