"""Starts QGIS's window on a new profile, for plugin/in_qgis/first_minutes.py."""

import json
import os
import runpy
import subprocess

from helpers import ROOT

# So that QGIS itself fetches no fonts and no news.
OFFLINE = r"""
[fonts]
downloadMissingFonts=false
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
"""


def build_zip(folder):
    return runpy.run_path(ROOT / "tools" / "package.py")["build_zip"](folder)


def first_minutes(folder, zip_file, values, linger_ms=0, patience_s=240, **environment):
    asked = {
        "folder": str(folder),
        "zip": str(zip_file),
        "values": values,
        "linger_ms": linger_ms,
        "patience_s": patience_s,
    }
    script = ROOT / "tests" / "plugin" / "in_qgis" / "first_minutes.py"
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24"]
    qgis = [ROOT / "run", "qgis-desktop", "--profiles-path", folder / "profil d'été", "--nologo"]
    qgis.append("--noversioncheck")
    (settings := folder / "profil d'été" / "profiles" / "default" / "QGIS").mkdir(parents=True)
    (settings / "QGIS3.ini").write_text(OFFLINE)
    done = subprocess.run(
        [*screen, *qgis, "--code", script],
        env=os.environ | environment | {"FIRST_MINUTES": json.dumps(asked), "SKYFAUNA_PYTHON": ""},
        capture_output=True,
        text=True,
        timeout=3 * patience_s,
    )
    assert (folder / "seen.json").exists(), done.stdout + done.stderr
    seen = json.loads((folder / "seen.json").read_text())
    assert "error" not in seen, seen["error"]
    return seen
