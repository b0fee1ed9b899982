"""Making the backend's environment from the source that the plugin carries."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile

from . import launcher
from .locations import ROOT, STAMP, child_environment, own_folder, python_in, stamp
from .processes import lines_of, started

# On Linux the usual build of torch brings NVIDIA's libraries with it.
DOWNLOAD_GB, DISK_GB = (3.5, 8) if sys.platform == "linux" else (0.7, 3)
_VERSIONS = "3.11", "3.12", "3.13", "3.14"
_SUITS = (
    "import ctypes, ensurepip, sqlite3, ssl, sys, venv; "
    "sys.exit(sys.version_info < (3, 11) or sys.maxsize < 2**32)"
)
_USUAL_LINES = 330
_SECRET = re.compile(r"(?<=://)[^/@\s]+@")


def source_hash() -> str:
    """It changes whenever the plugin carries another backend."""
    digest = hashlib.sha256()
    files = [
        ROOT / "constraints.txt",
        *(ROOT / "backend").rglob("*"),
        *(ROOT / "models").rglob("*"),
    ]
    for file in sorted(files):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def is_outdated() -> bool:
    return bool(stamp()) and stamp().get("source") != source_hash()


def install(repair: bool, extra_source: str, feedback: QgsProcessingFeedback) -> None:
    """Install, upgrade or repair. The stamp is written last, so a stopped run never looks done."""
    folder = own_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(folder.parent / "installing.lock"))
    lock.setStaleLockTime(0)
    if not lock.tryLock(0):
        raise QgsProcessingException("Skyfauna is being set up in another window. Wait for it.")
    try:
        if stamp() and not (repair or is_outdated()) and _works(stamp().get("home", ""), feedback):
            feedback.pushInfo("The backend is up to date.")
        else:
            _install(folder, repair, extra_source, feedback)
    finally:
        lock.unlock()


def _install(
    folder: Path, repair: bool, extra_source: str, feedback: QgsProcessingFeedback
) -> None:
    if sys.platform == "darwin" and platform.machine() != "arm64":
        raise QgsProcessingException(
            "torch is no longer built for Intel Macs. On Apple silicon, install the QGIS that is "
            "built for it."
        )
    base, home = _base_python(feedback)
    # A backend that is current and yet does not work is broken, and pip would not notice.
    afresh = (
        repair
        or (bool(stamp()) and not is_outdated())
        or not _succeeds([str(python_in(folder)), "-c", "import pip"], home, feedback)
    )
    if (free := shutil.disk_usage(folder.parent).free / 1e9) < DISK_GB and not (
        folder / "lib"
    ).exists():
        raise QgsProcessingException(
            f"Setting up needs {DISK_GB} GB, and {folder.parent} has {free:.1f} GB free."
        )
    (folder / STAMP).unlink(missing_ok=True)
    feedback.pushInfo(f"Installing into {folder}. It downloads up to {DOWNLOAD_GB} GB.")
    if afresh:
        _step(
            "Making an environment", [*base, "-m", "venv", "--clear", str(folder)], home, feedback
        )
    pip = [str(python_in(folder)), "-m", "pip", "install", "--no-input", "--prefer-binary"]
    pip += ["--progress-bar=off", *([f"--extra-index-url={extra_source}"] if extra_source else [])]
    if sys.platform == "linux" and not shutil.which("nvidia-smi"):
        pins = (ROOT / "constraints.txt").read_text(encoding="utf-8").split()
        small = [f"{pin}+cpu" for pin in pins if pin.startswith(("torch==", "torchvision=="))]
        feedback.setProgressText("Looking for the small build of torch")
        _succeeds([*pip, "--no-deps", *small], home, feedback)
    pip += ["--constraint", (ROOT / "constraints.txt").as_uri(), str(ROOT)]
    _step("Downloading libraries", pip, home, feedback)
    if not _works(home, feedback):
        raise QgsProcessingException("The backend was installed, but does not load. Try repair.")
    (folder / STAMP).write_text(
        json.dumps({"source": source_hash(), "home": home}), encoding="utf-8"
    )


def _works(home: str, feedback: QgsProcessingFeedback) -> bool:
    feedback.setProgressText("Checking the backend")
    try:
        python, more = python_in(own_folder()), {"PYTHONHOME": home} if home else {}
        found = launcher.run(["diagnose"], feedback, python, more)
    except QgsProcessingException as error:
        if feedback.isCanceled():
            raise
        found = {"broken": True, "summary": [str(error)]}
    for line in found["summary"] if found["broken"] else ():
        feedback.pushWarning(line)
    return not found["broken"]


def _candidates() -> Iterator[list[str]]:
    """QGIS's own Python first. On Windows and macOS, sys.executable is QGIS itself."""
    beside = Path(sys.executable).parent
    for path in (
        Path(sys.exec_prefix, "python.exe"),
        Path(sys.exec_prefix, "bin", "python3"),
        beside / "bin" / "python3",
        beside / "python",
    ):
        if path.is_file():
            yield [str(path)]
    # OSGeo4W's PATH leads to neither python.org's Python nor its launcher.
    for variable, inside in (("LOCALAPPDATA", "Programs/Python/"), ("PROGRAMFILES", "")):
        if variable in os.environ:
            yield from (
                [str(one)]
                for one in sorted(Path(os.environ[variable]).glob(f"{inside}Python3*/python.exe"))
            )
    # A program started from the Finder has a bare PATH.
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/bin", "/opt/homebrew/bin"])
    for version in _VERSIONS:
        if found := shutil.which(f"python{version}", path=search):
            yield [found]
        if found := shutil.which("py"):
            yield [found, f"-{version}"]


def _base_python(feedback: QgsProcessingFeedback) -> tuple[list[str], str]:
    """And the PYTHONHOME that it needs, if any."""
    for python in _candidates():
        for home in dict.fromkeys(["", os.environ.get("PYTHONHOME", "")]):
            if _succeeds([*python, "-c", _SUITS], home, feedback):
                return python, home
    advice = (
        "Install the package python3-venv"
        if sys.platform == "linux"
        else "Install it from python.org"
    )
    raise QgsProcessingException(
        f"Skyfauna needs Python 3.11 or newer, with venv, and found none. {advice}, and try again."
    )


def _environment(home: str) -> dict[str, str]:
    return {
        **child_environment(),
        "PYTHONUTF8": "1",
        **({"PYTHONHOME": home} if home else {}),
    }


def _succeeds(command: Sequence[str], home: str, feedback: QgsProcessingFeedback) -> bool:
    try:
        with started(command, _environment(home)) as process:
            deque(lines_of(process, feedback), 0)
    except QgsProcessingException:
        if feedback.isCanceled():
            raise
        return False
    return not process.returncode


def _step(stage: str, command: Sequence[str], home: str, feedback: QgsProcessingFeedback) -> None:
    feedback.setProgressText(stage)
    last: deque[str] = deque(maxlen=12)
    with started(command, _environment(home)) as process:
        for count, line in enumerate(lines_of(process, feedback)):
            last.append(line := _SECRET.sub("", line.strip())[:300])
            feedback.setProgress(min(80 * count / _USUAL_LINES, 80))
            if line.startswith(("Downloading", "Collecting")):
                feedback.pushConsoleInfo(line)
            elif line.startswith("Installing collected"):
                feedback.setProgressText("Unpacking, which takes a few minutes")
    if process.returncode:
        raise QgsProcessingException(
            f"{stage} failed. Check the network connection, and run this again.\n" + "\n".join(last)
        )
