"""Running the backend in its own Python, and relaying its JSON lines to Processing."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = json.loads((ROOT / "plugin" / "schema.json").read_bytes())
PYTHON_SETTING = "SKYFAUNA_PYTHON"

# QGIS's own libraries and data must not leak into the backend. Its proxy settings must.
_STRIPPED = ("PYTHON", "PROJ_", "GDAL_", "LD_", "DYLD_", "QT_")
_KEPT = ("GDAL_HTTP_",)
_POLL_S, _GRACE_S = 0.1, 1.0
_LINES_KEPT = 20


def backend_python() -> Path:
    in_checkout = (
        ROOT / ".venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    )
    python = Path(
        os.environ.get(PYTHON_SETTING) or ProcessingConfig.getSetting(PYTHON_SETTING) or in_checkout
    )
    if not python.is_file():
        raise QgsProcessingException(
            f"Skyfauna's backend was not found at {python}. Install it as the README says, and "
            "choose its Python under Settings > Options > Processing > Providers > Skyfauna."
        )
    return python


def clean_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name.upper().startswith(_KEPT) or not name.upper().startswith(_STRIPPED)
    }


def run(arguments: Sequence[str], feedback: QgsProcessingFeedback) -> dict[str, Any]:
    """The command's result event. Raises if it fails or is cancelled. There is no time limit."""
    command = [str(backend_python()), "-I", "-X", "utf8", "-m", "skyfauna", "--json", *arguments]
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=clean_environment(os.environ),
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(f"{command[0]} cannot be started: {error}") from error
    chatter: deque[str] = deque(maxlen=_LINES_KEPT)
    ending, stage = None, ""
    try:
        for line in _lines(cast("IO[str]", process.stdout), feedback):
            if not line.startswith('{"event"'):
                chatter.append(line)
                continue
            event = json.loads(line)
            if event["event"] == "start":
                _check_version(event["version"], command[0])
            elif event["event"] == "progress":
                if event["stage"] != stage:
                    feedback.setProgressText(stage := event["stage"])
                feedback.setProgress(100 * event["done"] / event["total"])
            elif event["event"] == "warning":
                feedback.pushWarning(event["message"])
            else:
                ending = event
    finally:
        _stop(process)
    if ending and ending["event"] == "result":
        return dict(ending)
    if ending and process.returncode != 1:
        raise QgsProcessingException(ending["message"])
    raise QgsProcessingException(
        f"Skyfauna's backend stopped with status {process.returncode}.\n{''.join(chatter)}"
    )


def _lines(stream: IO[str], feedback: QgsProcessingFeedback) -> Iterator[str]:
    """Read on another thread, so that cancelling does not wait for the next line."""
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        with stream:
            for line in stream:
                lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while not feedback.isCanceled():
        try:
            line = lines.get(timeout=_POLL_S)
        except queue.Empty:
            continue
        if line is None:
            return
        yield line
    raise QgsProcessingException("Cancelled. Running it again resumes where it stopped.")


def _stop(process: subprocess.Popen[str]) -> None:
    for insist in (process.terminate, process.kill):
        try:
            process.wait(_POLL_S if insist == process.terminate else _GRACE_S)
            return
        except subprocess.TimeoutExpired:
            insist()
    process.wait()


def _check_version(version: str, python: str) -> None:
    if version != SCHEMA["version"]:
        raise QgsProcessingException(
            f"The plugin is version {SCHEMA['version']} and the backend in {python} is {version}. "
            f'Upgrade the backend: "{python}" -m pip install "{ROOT}"'
        )
