"""The files that must stay in step with the code."""

import configparser
import json
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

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


def test_the_plugin_repositorys_addresses_are_asked_for_and_never_made_up(tmp_path):
    package = [sys.executable, ROOT / "tools" / "package.py", tmp_path]
    given = ["--email=a@example.org", "--homepage=https://example.org"]
    done = subprocess.run([*package, *given], capture_output=True, text=True)
    assert "also needs --repository, --tracker." in done.stderr
    metadata = configparser.ConfigParser()
    with zipfile.ZipFile(done.stdout.strip()) as archive:
        metadata.read_string(archive.read("skyfauna_qgis/metadata.txt").decode())
    assert metadata["general"]["email"] == "a@example.org" and "tracker" not in metadata["general"]
    assert subprocess.run([*package, "--tracker=none"], capture_output=True).returncode == 2


def test_the_wheel_carries_the_shipped_models(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        archive.extractall(tmp_path / "site")
    script = "from skyfauna.hub import MODELS; print(MODELS)"
    models = Path(
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path / "site", text=True
        ).strip()
    )
    assert models.is_relative_to(tmp_path)
    for file in filter(Path.is_file, (ROOT / "models").rglob("*")):
        assert (models / file.relative_to(ROOT / "models")).read_bytes() == file.read_bytes()


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for file, heading in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in slugs, (page.name, file, heading)


def test_the_zip_passes_the_plugin_repositorys_scanners(tmp_path):
    with zipfile.ZipFile(
        runpy.run_path(ROOT / "tools" / "package.py")["build_zip"](tmp_path)
    ) as archive:
        archive.extractall(folder := tmp_path / "unzipped")
    tools = Path(sys.executable).parent
    bandit = subprocess.run(
        [tools / "bandit", "-qr", "."], cwd=folder, capture_output=True, text=True
    )
    assert bandit.returncode == 0, bandit.stdout
    secrets = subprocess.check_output(
        [tools / "detect-secrets", "scan", "--all-files", "-n"], cwd=folder
    )
    assert json.loads(secrets)["results"] == {}


def test_the_plugin_uses_nothing_that_qt_6_removed():
    """Qt 6 has only scoped enums, such as Qt.AlignmentFlag.AlignCenter."""
    unscoped = r"\b(?:Qt|Q(?!gs)[A-Z]\w+)\.[A-Z]\w+\b(?![.(])"
    removed = r"PyQt5|\bexec_\(|QVariant|QRegExp|QDesktopWidget|QtWidgets import .*QAction"
    files = [*(ROOT / "plugin").rglob("*.py"), *(ROOT / "processing_algorithms").glob("*.py")]
    found = {
        file.name: uses
        for file in files
        if (uses := re.findall(f"{unscoped}|{removed}", file.read_text(encoding="utf-8")))
    }
    assert found == {}
