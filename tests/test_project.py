"""The files that must stay in step with the code."""

import configparser
import runpy
import zipfile

from helpers import ROOT
from skyfauna import __version__


def test_generated_files_are_current():
    for path, text in runpy.run_path(ROOT / "tools" / "generate.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: ./run python tools/generate.py"


def test_the_zip_is_a_plugin_with_the_backend_inside(tmp_path):
    path = runpy.run_path(ROOT / "tools" / "package.py")["build_zip"](tmp_path)
    with zipfile.ZipFile(path) as archive:
        names = {name.removeprefix("skyfauna_qgis/") for name in archive.namelist()}
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("skyfauna_qgis/metadata.txt").decode())
    assert {
        "__init__.py",
        "LICENSE",
        "plugin/schema.json",
        "models/registry.toml",
        "backend/skyfauna/hub.py",
    } <= names
    assert metadata["general"]["version"] == __version__
    assert path.stat().st_size < 25_000_000
