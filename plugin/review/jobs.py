"""Background jobs that run backend commands on the survey under review."""

from __future__ import annotations

import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsSettings, QgsTask
from qgis.PyQt.QtCore import Qt, pyqtSignal

from .. import launcher
from ..open_files import OPEN_FILES

Outcome = dict[str, Any]
SECONDS_SETTING = "skyfauna/teach_seconds"  # an advanced QGIS setting: seconds allowed for Learn


class _Feedback(QgsProcessingFeedback):
    def __init__(self, job: Job) -> None:
        super().__init__(False)
        self._job = job

    def setProgressText(self, text: str) -> None:
        self._job.staged.emit(text)

    def pushWarning(self, warning: str) -> None:
        self._job.warnings.append(warning)


class Job(QgsTask):
    staged, ended = pyqtSignal(str), pyqtSignal(object)

    def __init__(self, name: str, work: Callable[[QgsProcessingFeedback], Outcome]) -> None:
        super().__init__(f"Skyfauna: {name}")
        self._work, self._feedback = work, _Feedback(self)
        self._feedback.progressChanged.connect(self.setProgress, Qt.ConnectionType.DirectConnection)
        self._outcome: Outcome = {"problem": "Cancelled."}
        self.warnings: list[str] = []

    def run(self) -> bool:
        try:
            self._outcome = self._work(self._feedback)
        except (QgsProcessingException, OSError) as error:
            self._outcome = {"problem": str(error)}
        return True

    def cancel(self) -> None:
        self._feedback.cancel()
        super().cancel()

    def finished(self, result: bool) -> None:
        self.ended.emit({**self._outcome, "warnings": self.warnings})


def in_words(outcome: Outcome) -> str:
    said = [outcome["problem"]] if "problem" in outcome else outcome["summary"]
    return " ".join([*said, *outcome["warnings"]])


def model_folder(survey: Path) -> Path:
    return survey.with_name(f"{survey.stem}-model")


def _teach(survey: Path, feedback: QgsProcessingFeedback) -> Outcome:
    seconds = QgsSettings().value(SECONDS_SETTING)
    options = [*([f"--seconds={seconds}"] if seconds else []), f"--output={model_folder(survey)}"]
    return launcher.run(["teach", *options, "--", str(survey)], feedback)


def learn(survey: Path, feedback: QgsProcessingFeedback) -> Outcome:
    taught, model = _teach(survey, feedback), model_folder(survey)
    with tempfile.TemporaryDirectory() as scratch:
        ranks = Path(scratch, "ranks.json")
        launcher.run(["rank", f"--model={model}", f"--output={ranks}", "--", str(survey)], feedback)
        next_step = (
            "The Sheet has been reordered. To detect with the new model, run Count animals again, "
            f"and give its folder ({model.name}, beside the survey) under the advanced parameters."
        )
        summary = [*taught["summary"][:1], next_step]
        return {"summary": summary, "ranks": json.loads(ranks.read_bytes())}


def relearn(survey: Path, feedback: QgsProcessingFeedback) -> Outcome:
    _teach(survey, feedback)
    found = in_place("relearn", survey, feedback, [f"--model={model_folder(survey)}"])
    return {
        **found,
        "summary": [
            "The detector has learnt from the windows that you checked.",
            *found["summary"],
        ],
    }


def update(survey: Path, feedback: QgsProcessingFeedback) -> Outcome:
    """Bring the layers up to date with the review log.

    This runs unasked, so it compares appearance, which needs a download, only if the last link did.
    """
    return in_place(
        "link", survey, feedback, () if _last_link_options(survey) else ["--no-appearance"]
    )


def in_place(
    command: str, survey: Path, feedback: QgsProcessingFeedback, more: Sequence[str] = ()
) -> Outcome:
    """Run a command into a temporary file, and then replace the survey with that file."""
    beside = survey.with_name(f".{survey.stem}-{os.getpid()}.gpkg")
    with OPEN_FILES.released(survey):
        try:
            options = [*(_last_link_options(survey) if command == "link" else ()), *more]
            arguments = [command, *options, f"--output={beside}", "--", str(survey)]
            outcome = launcher.run(arguments, feedback)
            if Path(f"{survey}-wal").exists():
                raise QgsProcessingException(
                    f"{survey.name} is open in another program. Close it there."
                )
            beside.replace(survey)
        finally:
            beside.unlink(missing_ok=True)
    return {**outcome, "linked": command == "link"}


def _last_link_options(survey: Path) -> list[str]:
    """The options with which the survey was last linked. Another tool's layer records none."""
    with (
        suppress(sqlite3.Error, ValueError, KeyError),
        closing(sqlite3.connect(survey)) as database,
    ):
        rows = database.execute("SELECT key, value FROM skyfauna")
        record = {key: json.loads(value) for key, value in rows}
        before = record["link"]
        options = ["--appearance" if before["appearance"] else "--no-appearance"]
        options += [] if before["speed"] is None else [f"--speed={before['speed']}"]
        # Format 1 kept only the folder's name.
        model = record.get("unireid") or before.get("unireid")
        return options + ([f"--unireid={survey.parent / model}"] if model else [])
    return []


def report(survey: Path, feedback: QgsProcessingFeedback) -> Outcome:
    """Write the report. If verdicts have changed the individuals, link first so the map agrees."""
    page = survey.with_name(f"{survey.stem}-report.html")
    arguments = ["report", f"--output={page}", "--", str(survey)]
    if not (outcome := launcher.run(arguments, feedback))["stale"]:
        return outcome
    in_place("link", survey, feedback)
    return {**launcher.run(arguments, feedback), "linked": True}
