"""Run a backend command in its own Python, and pass its progress and messages to Processing."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from .installer.stamp import python_in
from .locations import SCHEMA, backend_environment, backend_python, installation, own_python
from .processes import BACKEND, lines_of, started

SET_UP = "Choose Plugins > Skyfauna > Set up Skyfauna."
_LINES_KEPT = 20  # of other output, to show if the backend crashes. A guess


def command_line(arguments: Sequence[str], python: Path | None = None) -> list[str]:
    python = python or backend_python()
    if python is None:
        raise QgsProcessingException(f"Skyfauna is not set up yet. {SET_UP}")
    if python.is_dir():
        raise QgsProcessingException(f"{python} is a folder. Choose {python_in(python)}.")
    if not python.is_file():
        raise QgsProcessingException(f"Skyfauna's backend is no longer at {python}. {SET_UP}")
    return [str(python), *BACKEND, *arguments]


def run(
    arguments: Sequence[str],
    feedback: QgsProcessingFeedback,
    python: Path | None = None,
    added: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the command's result event. Raises if it fails or is cancelled, and has no timeout.

    If the command needs an optional library (an extra) that is not in `added`, that is installed
    and the command runs again.
    """
    command = command_line(arguments, python)
    other_output: deque[str] = deque(maxlen=_LINES_KEPT)
    ending, stage = None, ""
    with started(command, backend_environment()) as process:
        for line in lines_of(process, feedback):
            if not line.startswith('{"event"'):
                other_output.append(line)
                continue
            event = json.loads(line)
            if event["event"] == "start":
                _check_version(event["version"], command[0])
            elif event["event"] == "progress":
                left = f": about {event['left']} left" if "left" in event else ""
                if event["stage"] + left != stage:
                    feedback.setProgressText(stage := event["stage"] + left)
                feedback.setProgress(100 * event["done"] / event["total"])
            elif event["event"] == "note":
                feedback.pushInfo(event["message"])
            elif event["event"] == "warning":
                feedback.pushWarning(event["message"])
            else:
                ending = event
    if ending and ending["event"] == "result":
        return dict(ending)
    extra = ending and ending.get("extra")
    if extra and extra not in added and Path(command[0]) == own_python():
        with installation(feedback) as backend:
            backend.add(extra)
        return run(arguments, feedback, python, [*added, extra])
    if ending and process.returncode != 1:
        raise QgsProcessingException(ending["message"])
    if "No module named skyfauna" in "".join(other_output) and Path(command[0]) != own_python():
        raise QgsProcessingException(
            f"Skyfauna is not installed in {command[0]}. Install it there, or clear that Python "
            "under the advanced parameters of Set up Skyfauna."
        )
    raise QgsProcessingException(
        f"Skyfauna's backend stopped with status {process.returncode}. To repair it, run Set up "
        f"Skyfauna with Repair ticked. For a bug report, run Diagnose.\n{''.join(other_output)}"
    )


def _check_version(version: str, python: str) -> None:
    if version != SCHEMA["version"]:
        raise QgsProcessingException(
            f"The plugin is version {SCHEMA['version']} and the backend in {python} is {version}. "
            f"{SET_UP}"
        )
