"""Where the backend and the models are, and what the backend's environment must hold."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from urllib.parse import quote

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtNetwork import QNetworkProxy

from .processes import clean_environment

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = json.loads((ROOT / "plugin" / "schema.json").read_bytes())
PYTHON_SETTING, MODELS_SETTING = "SKYFAUNA_PYTHON", "SKYFAUNA_MODELS"
STAMP = "installed.json"


def own_folder() -> Path:
    """Outside the plugin's folder, which an upgrade replaces."""
    if sys.platform == "win32":
        # The profile roams between computers, and its path is too long for torch's files.
        return Path(os.environ["LOCALAPPDATA"], "skyfauna", "env")
    return Path(QgsApplication.qgisSettingsDirPath(), "skyfauna", "env")


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def chosen(setting: str) -> str:
    return str(os.environ.get(setting) or ProcessingConfig.getSetting(setting) or "")


def choose(setting: str, value: str) -> None:
    ProcessingConfig.setSettingValue(setting, value)
    QgsSettings().sync()


def backend_python() -> Path | None:
    """The user's own choice, a finished set-up, or a checkout's environment."""
    if chosen(PYTHON_SETTING):
        return Path(chosen(PYTHON_SETTING))
    if (own_folder() / STAMP).exists():
        return python_in(own_folder())
    return python_in(ROOT / ".venv") if python_in(ROOT / ".venv").exists() else None


def stamp() -> dict[str, str]:
    try:
        return dict(json.loads((own_folder() / STAMP).read_bytes()))
    except (OSError, ValueError):
        return {}


def child_environment() -> dict[str, str]:
    """With the web proxy of QGIS's options, unless the environment names one."""
    environment, proxy = (
        clean_environment(os.environ),
        QgsNetworkAccessManager.instance().fallbackProxy(),
    )
    named = any(name.lower() == "https_proxy" for name in environment)
    if proxy.type() == QNetworkProxy.ProxyType.HttpProxy and proxy.hostName() and not named:
        login = f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
        address = f"http://{login}{proxy.hostName()}:{proxy.port()}"
        environment.update(HTTP_PROXY=address, HTTPS_PROXY=address)
    return environment


def backend_environment(python: Path) -> dict[str, str]:
    environment = child_environment()
    if python == python_in(own_folder()) and stamp().get("home"):
        environment["PYTHONHOME"] = stamp()["home"]
    if chosen(MODELS_SETTING):
        environment[MODELS_SETTING] = chosen(MODELS_SETTING)
    return environment
