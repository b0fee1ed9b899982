"""Where the backend and the models are, and the environment variables that the backend gets."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback, QgsSettings
from qgis.PyQt.QtCore import QLockFile

from . import network
from .installer.installation import Installation
from .installer.stamp import Stamp, python_in, source_hash
from .processes import clean_environment

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = json.loads((ROOT / "plugin" / "schema.json").read_bytes())
PYTHON_SETTING, MODELS_SETTING = "SKYFAUNA_PYTHON", "SKYFAUNA_MODELS"
SOURCE_SETTING = "SKYFAUNA_SOURCE"


def own_folder() -> Path:
    """The backend's folder. It is outside the plugin's folder, which an upgrade replaces."""
    if sys.platform == "win32":
        # The profile roams between computers, and its path is too long for torch's files.
        return Path(os.environ["LOCALAPPDATA"], "skyfauna", "env")
    return Path(QgsApplication.qgisSettingsDirPath(), "skyfauna", "env")


def chosen(setting: str) -> str:
    """A Processing setting. An environment variable of the same name overrides it."""
    return str(os.environ.get(setting) or ProcessingConfig.getSetting(setting) or "")


def choose(setting: str, value: str) -> None:
    ProcessingConfig.setSettingValue(setting, value)
    QgsSettings().sync()


def own_python() -> Path | None:
    """The Python that Set up installed, or None."""
    stamp = Stamp.read(own_folder())
    return python_in(own_folder() / stamp.venv) if stamp else None


def is_outdated() -> bool:
    stamp = Stamp.read(own_folder())
    return stamp is not None and stamp.source != source_hash(ROOT)


def backend_python() -> Path | None:
    """The first of: the user's own Python, the one from Set up, and a checkout's .venv."""
    if chosen(PYTHON_SETTING):
        return Path(chosen(PYTHON_SETTING))
    checkout = python_in(ROOT / ".venv")
    return own_python() or (checkout if checkout.exists() else None)


def backend_environment() -> dict[str, str]:
    environment = network.with_qgis_settings(clean_environment(os.environ), own_folder().parent)
    if chosen(MODELS_SETTING):
        environment[MODELS_SETTING] = chosen(MODELS_SETTING)
    return environment


@contextmanager
def installation(feedback: QgsProcessingFeedback, sources: str = "") -> Iterator[Installation]:
    """The installer, under a lock that keeps other QGIS windows from installing at once."""
    own_folder().mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(own_folder().with_name("installing.lock")))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException(
            "Skyfauna is being set up in another QGIS window. Wait for it."
        )
    try:
        sources, trusted = sources or chosen(SOURCE_SETTING), network.authorities()
        yield Installation(ROOT, own_folder(), backend_environment(), feedback, sources, trusted)
    finally:
        lock.unlock()
