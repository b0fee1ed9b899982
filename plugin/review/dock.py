"""The dock: which survey is under review, its three pages, and the next steps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsMessageLog,
    QgsProcessingUtils,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgsDockWidget, QgsRubberBand
from qgis.PyQt.QtCore import QTimer, QUrl
from qgis.PyQt.QtGui import QColor, QDesktopServices
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QGridLayout,
    QProgressBar,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ..handover import HANDOVER, file_of, layers_in, table_of
from . import jobs
from .audit import AuditPage
from .boxes import BoxesPage
from .page import Page, button, plain_label
from .pairs import PairsPage
from .pictures import Pictures
from .survey import NotSaved, Survey

_PAGES = {"Detections": BoxesPage, "Audit": AuditPage, "Same animal?": PairsPage}
_REPAINT_MS, _MAP_CONTEXT = 400, 25
_FLEETING = (
    "QGIS deletes this survey, and your verdicts, when it closes. First run Count animals again "
    "into a folder of your own, which is quick."
)
_NO_SURVEY = "There is nothing to review yet. Run Count animals, or add a survey.gpkg to the map."


class ReviewDock(QgsDockWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__("Skyfauna review")
        self.setObjectName("SkyfaunaReview")
        self._canvas, self._file = iface.mapCanvas(), Path()
        self.survey: Survey | None = None
        self._pictures: Pictures | None = None
        self.job: jobs.Job | None = None
        self._halo: QgsRubberBand | None = None
        self._files, self.tabs, self.note = QComboBox(), QTabWidget(), plain_label()
        self._files.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self._bar, self._cancel = (
            QProgressBar(),
            button("Cancel", "", self._stop),
        )
        self.steps = {
            text: button(text, tip, action)
            for text, tip, action in (
                (
                    "Learn from my review",
                    "Teach a model, and put the rest in a new order. You can go on meanwhile.",
                    self._learn,
                ),
                (
                    "Draw an audit",
                    "Choose 40 random images to check in full.",
                    partial(self._rewrite, "audit"),
                ),
                (
                    "Link and count",
                    "Count the individuals again, with your verdicts.",
                    partial(self._rewrite, "link"),
                ),
                ("Report", "Write the report beside the survey, and open it.", self._report),
            )
        }
        body, below = QWidget(), QGridLayout()
        for place, step in enumerate(self.steps.values()):
            below.addWidget(step, 0, place)
        below.addWidget(self._bar, 1, 0, 1, 3)
        below.addWidget(self._cancel, 1, 3)
        column = QVBoxLayout(body)
        column.addWidget(self._files)
        column.addWidget(self.tabs, 1)
        column.addWidget(self.note)
        column.addLayout(below)
        self.setWidget(body)
        self._repaint = QTimer(self)
        self._repaint.setSingleShot(True)
        self._repaint.timeout.connect(self._reload_map)
        self._files.activated.connect(lambda: self.open(Path(self._files.currentData())))
        self.tabs.currentChanged.connect(lambda: self.page and self.survey and self._turned())
        self.tabs.tabBarClicked.connect(lambda place: QTimer.singleShot(0, self.take_keys))
        self.openedStateChanged.connect(
            lambda shown: self.find_surveys() if shown else self.let_go()
        )
        project = QgsProject.instance()
        self._heard = [
            (project.layersAdded, self._layers_changed),
            (project.layersRemoved, self._layers_changed),
            (HANDOVER.releasing, self._releasing),
            (HANDOVER.returned, self._layers_changed),
        ]
        for signal, slot in self._heard:
            signal.connect(slot)
        self._enable()

    def dispose(self) -> None:
        for signal, slot in self._heard:
            signal.disconnect(slot)
        if self.job:
            self.job.ended.disconnect()
            self.job.staged.disconnect()
        self._stop()
        self.let_go()

    @property
    def page(self) -> Any:
        return self.tabs.currentWidget()

    def _layers_changed(self, *_: object) -> None:
        if self.isVisible():
            self.find_surveys()

    def find_surveys(self) -> None:
        layers = [*QgsProject.instance().mapLayers().values()][::-1]
        files = (file_of(one) for one in layers if table_of(one.source()) == "detections")
        known = list(
            dict.fromkeys(file for file in files if file and file.suffix.lower() == ".gpkg")
        )
        self._files.clear()
        for file in known:
            self._files.addItem(f"{file.name} in {file.parent.name}", str(file))
        if HANDOVER.is_busy(self._file):
            return
        if not known:
            self.let_go()
            self.note.setText(_NO_SURVEY)
        else:
            self.open(self._file if self._file in known else known[0])

    def open(self, file: Path) -> None:
        self._files.setCurrentIndex(self._files.findData(str(file)))
        if self.survey and file == self._file:
            return
        self.let_go()
        if HANDOVER.is_busy(file):
            self._file = file
            self._releasing(file)
            return
        try:
            self._file, self.survey = file, Survey(file)
        except NotSaved as error:
            self.note.setText(str(error))
            return
        self._pictures = Pictures(file)
        fleeting = Path(QgsProcessingUtils.tempFolder()).resolve() in file.parents
        self.note.setText(_FLEETING if fleeting else "")
        for title, kind in _PAGES.items():
            page: Page = kind(self.survey, self._pictures)
            page.followed.connect(self._go_to)
            page.said.connect(self.note.setText)
            page.saved.connect(lambda: self._repaint.start(_REPAINT_MS))
            self.tabs.addTab(page, title)
        self._enable()

    def let_go(self) -> None:
        survey, self.survey = self.survey, None
        if self._pictures:
            self._pictures.close()
        while self.tabs.count():
            page = self.tabs.widget(0)
            self.tabs.removeTab(0)
            for timer in page.findChildren(QTimer):
                timer.stop()
            page.deleteLater()
        if survey:
            survey.close()
        self._pictures = None
        self._go_to(None)
        self._enable()

    def _releasing(self, file: Path | None) -> None:
        if file in (self._file, None):
            self.let_go()
            self.note.setText("Skyfauna is at work on it. The review goes on afterwards.")

    def take_keys(self) -> None:
        """Only when the user asks: letters typed elsewhere must not become verdicts."""
        if self.page:
            self.page.setFocus()

    def _turned(self) -> None:
        self.page.refresh()

    def _go_to(self, geometry: QgsGeometry | None) -> None:
        if self._halo:
            self._canvas.scene().removeItem(self._halo)
            self._halo = None
        if not geometry or geometry.isNull() or not self.survey:
            return
        shape, crs = QgsGeometry(geometry), self._canvas.mapSettings().destinationCrs()
        shape.transform(QgsCoordinateTransform(self.survey.crs, crs, QgsProject.instance()))
        self._halo = QgsRubberBand(self._canvas, shape.type())
        self._halo.setToGeometry(shape, None)
        self._halo.setStrokeColor(QColor("#0072b2"))
        self._halo.setWidth(3)
        box, seen = shape.boundingBox(), self._canvas.extent()
        side = max(box.width(), box.height())
        if side and not 1.2 * side < min(seen.width(), seen.height()) < 3 * _MAP_CONTEXT * side:
            self._canvas.setExtent(box.buffered(side * _MAP_CONTEXT))
        elif not seen.contains(box):
            self._canvas.setCenter(box.center())
        else:
            return
        self._canvas.refresh()

    def _reload_map(self) -> None:
        for layer in layers_in(self._file):
            if not layer.isEditable():
                layer.reload()
                layer.triggerRepaint()

    def _enable(self) -> None:
        for step in self.steps.values():
            step.setEnabled(bool(self.survey and not self.job))
        self._bar.setVisible(bool(self.job))
        self._cancel.setVisible(bool(self.job))

    def _start(self, name: str, work: Any, then: Callable[[Path, jobs.Outcome], None]) -> None:
        self.job = jobs.Job(name, partial(work, self._file))
        self.job.staged.connect(lambda stage: self._bar.setFormat(f"{stage} %p%"))
        self.job.progressChanged.connect(self._progressed)
        self.job.ended.connect(partial(self._ended, self._file, then))
        self._bar.setValue(0)
        self._bar.setFormat(name)
        self._enable()
        QgsApplication.taskManager().addTask(self.job)

    def _stop(self) -> None:
        if self.job:
            self.job.cancel()

    def _progressed(self, percent: float) -> None:
        self._bar.setValue(int(percent))

    def _ended(
        self, file: Path, then: Callable[[Path, jobs.Outcome], None], outcome: jobs.Outcome
    ) -> None:
        self.job = None
        self._enable()
        try:
            if "problem" not in outcome:
                then(file, outcome)
        except NotSaved as error:
            outcome["problem"] = str(error)
        said = [outcome["problem"]] if "problem" in outcome else outcome["summary"]
        QgsMessageLog.logMessage(text := " ".join([*said, *outcome["warnings"]]), "Skyfauna")
        first, more, _ = text.partition("\n")
        self.note.setText(first + (" Log Messages has the details." if more else ""))

    def _learn(self) -> None:
        def reorder(file: Path, outcome: jobs.Outcome) -> None:
            if self.survey and file == self._file:
                self.survey.reorder(outcome["ranks"])
                # The box in view stays, so that a key on its way does not land on another.
                current = self.page.current if type(self.page) is BoxesPage else None
                if current:
                    self.page.refresh()
                    self.page.lead_with(current.fid)
            outcome["summary"].append(
                "The rest are in a new order. To detect with it, run Count animals again with "
                f"the folder {jobs.model_folder(file).name}, beside the survey, as the model."
            )

        self._start("Learning", jobs.learn, reorder)

    def _rewrite(self, command: str) -> None:
        def show(file: Path, outcome: jobs.Outcome) -> None:
            loaded = {table_of(layer.source()) for layer in layers_in(file)}
            for name in {"audit", "links", "individuals"} & set(outcome["layers"]) - loaded:
                QgsProject.instance().addMapLayer(
                    QgsVectorLayer(f"{file}|layername={name}", name, "ogr")
                )
            if command == "audit":
                self.tabs.setCurrentIndex(1)
                outcome["summary"] = outcome["summary"][:1]

        self._start(command.capitalize(), partial(jobs.in_place, command), show)

    def _report(self) -> None:
        def show(file: Path, outcome: jobs.Outcome) -> None:
            outcome["summary"].append(f"It is in {outcome['output']}.")
            QDesktopServices.openUrl(QUrl.fromLocalFile(outcome["output"]))

        self._start("Report", jobs.report, show)
