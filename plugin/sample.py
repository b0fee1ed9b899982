"""The sample survey: counted in the background, and then opened for review."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from processing.gui.Postprocessing import handleAlgorithmResults
from processing.tools.dataobjects import createContext
from qgis.core import Qgis, QgsApplication, QgsProcessingAlgRunnerTask, QgsProcessingFeedback
from qgis.PyQt.QtCore import QTimer


class Sample:
    def __init__(self, iface: Any, review: Callable[[Path], None]) -> None:
        self._iface, self._review = iface, review
        self._folder = Path(QgsApplication.qgisSettingsDirPath(), "skyfauna", "sample")
        self.task: QgsProcessingAlgRunnerTask | None = None

    def start(self) -> None:
        if self.task:
            return
        self._algorithm = QgsApplication.processingRegistry().createAlgorithmById("skyfauna:demo")
        self._feedback = QgsProcessingFeedback()
        self._context = createContext(self._feedback)
        self.task = QgsProcessingAlgRunnerTask(
            self._algorithm, {"OUTPUT": str(self._folder)}, self._context, self._feedback
        )
        self.task.executed.connect(self._ended)
        QgsApplication.taskManager().addTask(self.task)
        self._say("Counting simulated cattle. The progress is in the status bar.", 10)

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def _ended(self, succeeded: bool, results: dict[str, Any]) -> None:
        self.task = None
        if self._feedback.isCanceled():
            return
        if not succeeded:
            cause = self._feedback.textLog().strip().splitlines()[-1:]
            self._iface.messageBar().pushWarning("Skyfauna", "".join(cause))
            return
        handleAlgorithmResults(self._algorithm, self._context, self._feedback)
        self._iface.mapCanvas().zoomToFullExtent()
        self._review(self._folder / "survey.gpkg")
        found, true = results["FOUND"], results["TRUE"]
        # Show it after QGIS's own "Task complete", which would otherwise cover it.
        QTimer.singleShot(
            0, lambda: self._say(f"Counted {found} of the {true} simulated cattle.", 0)
        )

    def _say(self, text: str, seconds: int) -> None:
        self._iface.messageBar().pushMessage("Skyfauna", text, Qgis.MessageLevel.Info, seconds)
