"""Child processes that can be cancelled. Cancelling also stops any processes that they started."""

from __future__ import annotations

import os
import queue
import signal
import subprocess  # nosec B404
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from qgis.core import QgsFeedback, QgsProcessingException

# Prefixes of the environment variables that would make the backend load QGIS's libraries and data.
# GDAL's network settings are kept.
_STRIPPED = ("PYTHON", "PROJ_", "GDAL_", "LD_", "DYLD_", "QT_")
_KEPT = ("GDAL_HTTP_",)
# These two are chosen so that cancelling takes well under 2 s.
POLL_S = 0.1  # between checks for a cancel
_GRACE_S = 1.0  # between SIGTERM and SIGKILL
CANCELLED = "Cancelled: run it again to resume where it stopped."
BACKEND = "-I", "-X", "utf8", "-m", "skyfauna", "--json"
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def clean_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name.upper().startswith(_KEPT) or not name.upper().startswith(_STRIPPED)
    }


@contextmanager
def started(
    command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[subprocess.Popen[str]]:
    try:
        process = subprocess.Popen(  # nosec B603
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            encoding="utf-8",
            errors="replace",
            creationflags=_NO_WINDOW,
            start_new_session=True,
        )
    except OSError as error:
        raise QgsProcessingException(f"{command[0]} cannot be started: {error}") from error
    try:
        yield process
    finally:
        _stop(process)


def lines_of(process: subprocess.Popen[str], feedback: QgsFeedback) -> Iterator[str]:
    """Yield the process's output lines. A thread reads them, so a cancel need not wait for one."""
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        with process:  # which closes the pipe, and waits
            for line in process.stdout or ():
                lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while not feedback.isCanceled():
        try:
            line = lines.get(timeout=POLL_S)
        except queue.Empty:
            continue
        if line is None:
            return
        yield line
    raise QgsProcessingException(CANCELLED)


def output_of(
    command: Sequence[str],
    environment: Mapping[str, str],
    feedback: QgsFeedback,
    follow: Callable[[str], None] = lambda line: None,
) -> tuple[int, list[str]]:
    """Run a command, and return its exit status and output. `follow` gets each line at once."""
    lines = []
    with started(command, environment) as process:
        for line in lines_of(process, feedback):
            lines.append(line.strip())
            follow(lines[-1])
    return process.returncode, lines


def _stop(process: subprocess.Popen[str]) -> None:
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        tree = [str(taskkill), "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(tree, capture_output=True, creationflags=_NO_WINDOW)  # nosec B603
        process.kill()  # some workplaces block taskkill
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
