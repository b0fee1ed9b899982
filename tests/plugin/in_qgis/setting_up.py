"""Set up's whole life, with the real pip and uv, tiny libraries, and local servers.

The index and the Python are served over TLS by an authority that only QGIS knows, and the index is
reached through QGIS's proxy, which wants a login.
"""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER, PYTHON, UV = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
os.environ["QGIS_CUSTOM_CONFIG_PATH"] = os.environ["QGIS_AUTH_DB_DIR_PATH"] = str(
    FOLDER / "profil d'été"
)
for name in [name for name in os.environ if name.upper().endswith("_PROXY") or "PIP_" in name]:
    del os.environ[name]
sys.path.append(str(Path(__file__).parents[2]))

from qgis.core import (  # noqa: E402
    QgsApplication,
    QgsAuthCertUtils,
    QgsNetworkAccessManager,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsSettings,
)
from session import report, run  # noqa: E402

import servers  # noqa: E402

from skyfauna_qgis.plugin import launcher, locations  # noqa: E402  # isort: skip
from skyfauna_qgis.plugin.installer import computer, pins  # noqa: E402  # isort: skip

PROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
[project]
name = "skyfauna"
version = "1"
dependencies = ["torch", "numpy"]
optional-dependencies.train = ["accelerate"]
[tool.uv.build-backend]
module-root = "backend"
"""
BACKEND = """
import importlib.util, json, sys, numpy, torch
if "train" in sys.argv and not importlib.util.find_spec("accelerate"):
    print(json.dumps({"event": "error", "message": "No extra.", "extra": "train"}))
    sys.exit(2)
print(json.dumps({"event": "result", "broken": [], "has": [torch.V, numpy.V]}))
"""


class Log(QgsProcessingFeedback):
    """It cancels when the server has been asked for `until`."""

    def __init__(self, until=None):
        super().__init__()
        self.lines = []
        if until:
            threading.Thread(target=self.watch, args=[until], daemon=True).start()

    def watch(self, until):
        while not any(until in path for path in served.asked):
            time.sleep(0.002)
        self.cancel()

    def pushInfo(self, info):
        self.lines.append(info)

    pushConsoleInfo = pushInfo


def set_up(until=None, **values):
    served.asked.clear()
    log, message = Log(until), ""
    try:
        run("setup", log, DOWNLOAD=False, **values)
    except QgsProcessingException as error:
        message = str(error)
    return {"message": message, "log": log.lines, **state()}


def state(command="diagnose"):
    python = locations.own_python()
    try:
        has = python and launcher.run([command], Log(), python)["has"]
    except QgsProcessingException:
        has = "broken"
    return {
        "has": has,
        "fetched": sorted(
            {Path(one).name.split("-")[0] for one in served.asked if one.endswith(("whl", "gz"))}
        ),
        "outdated": locations.is_outdated(),
        "folders": len([path for path in locations.own_folder().iterdir() if path.is_dir()]),
        "running": subprocess.run(["pgrep", "-f", str(locations.own_folder())]).returncode == 0,
    }


def library(index, name, version):
    servers.wheel(public / index, name, version, {f"{name}.py": f"V = '{version}'"})


def use_proxy(password):
    chosen = {"proxyEnabled": True, "proxyType": "HttpProxy", "proxyHost": "127.0.0.1"}
    chosen |= {"proxyPort": proxy.port, "proxyUser": "ana", "proxyPassword": password}
    for key, value in (chosen | {"noProxyUrls": ["https://localhost"]}).items():
        QgsSettings().setValue(f"proxy/{key}", value)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


public, root = FOLDER / "public", FOLDER / "the plugin é"
(package := root / "backend" / "skyfauna").mkdir(parents=True)
(package / "__init__.py").touch()
(package / "__main__.py").write_text(BACKEND)
(root / "pyproject.toml").write_text(PROJECT)
(root / "constraints.txt").write_text("numpy==1\ntorch==2\n")
locations.ROOT, target = root, computer.this_computer(False, Log()).target
for one in (("numpy", "1"), ("torch", "2"), ("accelerate", "1")):
    library("usual", *one)
library("other", "torch", "2+cpu")
program = {f"uv-{pins.UV}.data/scripts/uv": f'#!/bin/sh\nexec "{UV}" "$@"\n'}
pins.UV_SHA256[target] = servers.wheel(public / "usual", "uv", pins.UV, program)
python = {"bin/python3": f'#!/bin/sh\nexec "{PYTHON}" "$@"\n'}
python_hash = servers.python_archive(public, pins, target, python)
authority, certificate = servers.certificates(FOLDER)
served, proxy = servers.files(public, certificate), servers.proxy("ana:s3cr@t")
address = f"https://127.0.0.1:{served.port}"
os.environ.update(
    UV_PYTHON_INSTALL_MIRROR=f"https://localhost:{served.port}",
    PIP_INDEX_URL=f"{address}/usual",
    PIP_CONFIG_FILE=os.devnull,
    PIP_RETRIES="1",
)

seen = {"untrusted": set_up(SOURCE=f"{address}/other", TORCH="cpu")}
QgsApplication.authManager().storeCertAuthority(QgsAuthCertUtils.certFromFile(authority))
QgsApplication.authManager().rebuildCaCertsCache()
QgsApplication.authManager().rebuildTrustedCaCertsCache()
seen["altered"] = set_up()
pins.PYTHON_SHA256[target] = python_hash
use_proxy("wrong")
seen["refused"] = set_up()
use_proxy("s3cr@t")
seen["cancelled"] = set_up(until="/numpy/")
seen["resumed"] = set_up()
seen["again"] = set_up()
seen["extra"] = state("train")
(root / "constraints.txt").write_text("numpy==3\ntorch==2\n")
seen["failed upgrade"] = set_up()
library("usual", "numpy", "3")
seen["upgrade"] = set_up() | {"trains": state("train")}
next(locations.own_folder().glob("*/venv/lib/*/site-packages/torch.py")).write_text("V = 'damaged'")
seen["repair"] = set_up(REPAIR=True)
report(**seen, proxied=sorted({host.split(":")[0] for host in proxy.asked}))
