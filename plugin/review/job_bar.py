"""The Learn, Draw an audit, Link and Report buttons, and the progress of their background jobs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsMessageLog, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QHBoxLayout, QProgressBar, QWidget

from ..layer_files import layers_in, table_of
from . import jobs
from .page import button

_BUTTONS = {
    "Learn": "Train a model on your verdicts, and reorder the Sheet. You can keep reviewing.",
    "Draw an audit": "Choose 40 random images to check in full, on the Images page.",
    "Link": "Link the sightings again with your verdicts, and update the count.",
    "Report": "Write the report beside the survey, and open it.",
}
UPDATE, UPGRADE = "Updating the map", "Upgrading the file"
_WORK: dict[str, Callable[[Path, Any], jobs.Outcome]] = {
    "Learn": jobs.learn,
    "Relearn": jobs.relearn,
    "Draw an audit": partial(jobs.in_place, "audit"),
    "Link": partial(jobs.in_place, "link"),
    "Report": jobs.report,
    UPDATE: jobs.update,
    UPGRADE: jobs.update,
}


class JobBar(QWidget):
    asked = pyqtSignal(str)
    ended = pyqtSignal(str, object, object)
    """The job's name, the survey's file, and the job's outcome."""

    def __init__(self) -> None:
        super().__init__()
        self.job: jobs.Job | None = None
        self._running: tuple[str, Path] | None = None
        self._queued: list[tuple[str, Path]] = []
        self.buttons = {
            name: button(name, tip, partial(self.asked.emit, name))
            for name, tip in _BUTTONS.items()
        }
        self._bar, self._cancel = QProgressBar(), button("Cancel", "", self.stop)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for part in (self._bar, self._cancel, *self.buttons.values()):
            row.addWidget(part)
        self._bar.setMinimumWidth(self._bar.fontMetrics().horizontalAdvance("n") * 30)
        self._show()

    def start(self, name: str, file: Path) -> None:
        """Start a job, or queue it if another is running."""
        if self.job:
            self._queued += [(name, file)] * ((name, file) not in (self._running, *self._queued))
            return
        self.job, self._running = jobs.Job(name, partial(_WORK[name], file)), (name, file)
        self.job.staged.connect(lambda stage: self._bar.setFormat(f"{stage} %p%"))
        self.job.progressChanged.connect(self._progressed)
        self.job.ended.connect(partial(self._ended, name, file))
        self._bar.setValue(0)
        self._bar.setFormat(name)
        self._show()
        QgsApplication.taskManager().addTask(self.job)

    def will_update(self, file: Path) -> bool:
        return bool({(UPDATE, file), (UPGRADE, file)} & {self._running, *self._queued})

    def stop(self) -> None:
        self._queued = []
        if self.job:
            self.job.cancel()

    def dispose(self) -> None:
        if self.job:
            self.job.ended.disconnect()
            self.job.staged.disconnect()
        self.stop()

    def _show(self) -> None:
        for one in self.buttons.values():
            one.setVisible(not self.job)
        self._bar.setVisible(bool(self.job))
        self._cancel.setVisible(bool(self.job))

    def _progressed(self, percent: float) -> None:
        self._bar.setValue(int(percent))

    def _ended(self, name: str, file: Path, outcome: jobs.Outcome) -> None:
        self.job = self._running = None
        self._show()
        loaded = {table_of(layer.source()) for layer in layers_in(file)}
        for table in {"audit", "links", "individuals"} & set(outcome.get("layers", ())) - loaded:
            if loaded and name in _BUTTONS:
                layer = QgsVectorLayer(f"{file}|layername={table}", table, "ogr")
                QgsProject.instance().addMapLayer(layer)
        if name == "Report" and "problem" not in outcome:
            outcome["summary"].append(f"The report is in {outcome['output']}.")
            QDesktopServices.openUrl(QUrl.fromLocalFile(outcome["output"]))
        QgsMessageLog.logMessage(jobs.in_words(outcome), "Skyfauna")
        self.ended.emit(name, file, outcome)
        if self._queued and not self.job:
            self.start(*self._queued.pop(0))
