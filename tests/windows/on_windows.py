"""Run by a Windows Python that stands in for QGIS's. It drives the plugin's own code."""

import json
import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests"))

from without_qgis import Feedback, Refusal, installer  # noqa: E402

plugin, asked = installer(ROOT), json.loads(sys.stdin.buffer.read())
folder, feedback, seen = Path(asked["folder"]), Feedback(), {}
# As under QGIS, the backend gets no help from the DLLs of the Python that starts it.
environment = plugin.processes.clean_environment(os.environ) | {"PATH": r"C:\windows\system32"}
backend = plugin.installation.Installation(ROOT, folder, environment, feedback)


def cancel_at(line):
    feedback.lines.append(line)
    if asked.get("cancel_at", "\0") in line and not feedback.cancelled:
        feedback.cancelled, seen["cancelled_at"] = True, time.monotonic()


def python():
    stamp = plugin.stamp.Stamp.read(folder)
    return stamp and str(plugin.stamp.python_in(folder / stamp.venv))


def set_up():
    plugin.pins.PYTHON_SHA256[plugin.pins.WINDOWS] = asked["sha256"]
    feedback.pushConsoleInfo = cancel_at
    backend.install(nvidia=False)


def add():
    backend.add(asked["extra"])


def run():
    """As the launcher does or, with `console`, as from a command prompt."""
    words = ["-m", "skyfauna"] if asked.get("console") else plugin.processes.BACKEND
    command = [python(), *words, *asked["words"]]
    seen["status"], _ = plugin.processes.output_of(command, environment, feedback, cancel_at)


def run_while_open():
    with Path(asked["held"]).open("rb"):
        run()


try:
    globals()[asked["do"]]()
except Refusal as error:
    seen["refusal"] = str(error)
    seen["seconds"] = time.monotonic() - seen.pop("cancelled_at", 0)
print(json.dumps(seen | {"python": python(), "lines": feedback.lines}))
