"""The review workspace: a separate window with four pages on one survey."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsProcessingUtils,
    QgsProject,
    QgsSettings,
)
from qgis.PyQt.QtCore import QEvent, Qt, QTimer
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QStackedWidget,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from ..layer_files import file_of, layers_in, table_of
from ..locations import ROOT
from ..open_files import OPEN_FILES
from . import jobs
from .check_page import CheckPage
from .images_page import ImagesPage
from .job_bar import UPDATE, UPGRADE, JobBar
from .marks import Classes
from .message_card import Card
from .page import Page, ReviewContext, button, plain_label
from .pairs_page import PairsPage
from .pictures import Pictures
from .rows import Row
from .service import Service
from .sheet_page import SheetPage
from .survey_reader import OldFormatError, ReviewError
from .survey_writer import SurveyWriter

REVIEWER_SETTING = "skyfauna/reviewer"
WINDOW, SHEET, PAIRS, IMAGES = range(4)
_TABS = {
    "Window": "Check random windows until the count is precise enough.",
    "Sheet": "Accept or reject many detections at once, and decide conflicts between reviewers.",
    "Pairs": "Decide whether two sightings are the same animal.",
    "Images": "Correct whole images, or work through an audit.",
}
_TEMPORARY_WARNING = (
    "This survey is in a temporary folder: QGIS deletes it, with your verdicts, on closing. "
    "Before you review, run Count animals again into a folder of your own. That is quick."
)
_NO_SURVEY = "Run Count animals, or add a survey.gpkg to the map."


class Workspace(QWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__()
        self.setObjectName("SkyfaunaWorkspace")
        self.setWindowTitle("Skyfauna review")
        self.setWindowIcon(QIcon(str(ROOT / "plugin" / "icon.svg")))
        self._map, self._file = iface.mapCanvas(), Path()
        self.survey: SurveyWriter | None = None
        self.pages: list[Any] = []
        self._services: list[Service] = []
        self._watched: list[Any] = []
        self._released = self._placed = False
        self._front: Page | None = None
        self.tabs, self._files, self.job_bar = QTabBar(), QComboBox(), JobBar()
        for place, (title, tip) in enumerate(_TABS.items()):
            self.tabs.setTabToolTip(self.tabs.addTab(title), f"{tip} Key: F{place + 1}")
        self._reviewer_button = button(
            "", "This name is saved with every verdict. Click to change it.", self._ask_name
        )
        self.name, self.note = QLineEdit(), plain_label()
        self._begin = button("Start (Enter)", "", self._save_name, main=True)
        self.card, self._stack = Card(self.name, self._begin), QStackedWidget()
        self._stack.addWidget(self.card)
        self._lay_out()
        self.name.returnPressed.connect(self._save_name)
        self._files.activated.connect(lambda: self.open(Path(self._files.currentData())))
        self.tabs.currentChanged.connect(lambda: self._show_page())
        self.job_bar.asked.connect(self.start_job)
        self.job_bar.ended.connect(self._job_ended)
        project = QgsProject.instance()
        self._connections = [
            (project.layersAdded, self._list_surveys),
            (project.layersRemoved, self._list_surveys),
            (OPEN_FILES.releasing, self._releasing),
            (OPEN_FILES.returned, self._returned),
        ]
        for signal, slot in self._connections:
            signal.connect(slot)

    def _lay_out(self) -> None:
        above, column = QHBoxLayout(), QVBoxLayout(self)
        self.tabs.setDrawBase(False)
        self.tabs.setUsesScrollButtons(False)
        self._files.setMinimumContentsLength(16)
        self._files.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for part in (self.tabs, self._files, self._reviewer_button):
            part.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            above.addWidget(part)
        above.addStretch(1)
        above.addWidget(self.job_bar)
        # Reserve one line for the note, so that a short message does not move the picture.
        self.note.setMinimumHeight(self.note.fontMetrics().height())
        self.note.setMaximumHeight(3 * self.note.fontMetrics().lineSpacing())
        self.note.setAlignment(Qt.AlignmentFlag.AlignTop)
        column.setContentsMargins(6, 4, 6, 4)
        column.setSpacing(4)
        column.addLayout(above)
        column.addWidget(self._stack, 1)
        column.addWidget(self.note)

    def dispose(self) -> None:
        for signal, slot in self._connections:
            signal.disconnect(slot)
        self._close_survey()
        self.job_bar.dispose()
        self.hide()

    @property
    def page(self) -> Any:
        return self.pages[self.tabs.currentIndex()] if self.pages else None

    @property
    def reviewer(self) -> str:
        return str(QgsSettings().value(REVIEWER_SETTING) or "")

    def open(self, file: Path | str | None = None, page: int | None = None) -> None:
        """Show the workspace on a GeoPackage or, by default, on the newest survey in the map."""
        if not self._placed:
            self._placed = True
            self.setGeometry(self._map.screen().availableGeometry())
            self.showMaximized()
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()
        known = self._surveys()
        file = Path(file).resolve() if file else self._file if self._file in known else None
        file = file or next(iter(known), self._file if self._file.is_file() else None)
        if file != self._file:
            self._update_and_close()
        if page is not None:
            self.tabs.setCurrentIndex(page)
        if file is None:
            self._show_card("There is nothing to review yet", _NO_SURVEY)
        elif not self.survey:
            self._file = file
            self._load()
        self._list_surveys()

    def show_detections(self, file: Path | None, fids: list[int]) -> None:
        """Show one detection in its image, or two side by side."""
        self.open(file, PAIRS if len(fids) == 2 else IMAGES)
        if self.survey and not self._released and fids:
            rows = [self.survey.row("detections", fid) for fid in fids]
            self.page.open(rows[0]) if len(rows) == 1 else self.page.compare(rows)

    def _surveys(self) -> list[Path]:
        layers = [*QgsProject.instance().mapLayers().values()][::-1]
        files = (file_of(one) for one in layers if table_of(one.source()) == "detections")
        return list(dict.fromkeys(one for one in files if one and one.suffix.lower() == ".gpkg"))

    def _list_surveys(self, *_: object) -> None:
        self._files.clear()
        for file in dict.fromkeys([*([self._file] if self._file.name else []), *self._surveys()]):
            self._files.addItem(f"{file.name} in {file.parent.name}", str(file))
        for layer in layers_in(self._file):
            if layer.id() not in self._watched:
                self._watched.append(layer.id())
                layer.afterCommitChanges.connect(self._edited)

    def _edited(self) -> None:
        if self.survey and not self._released:
            self.survey.changes += 1
            self._show_page()

    def _load(self, updated: bool = False) -> None:
        if OPEN_FILES.is_busy(self._file) or self.job_bar.will_update(self._file):
            self._show_card(
                "This survey is being processed", "You can review it when that has finished."
            )
            return
        try:
            survey = SurveyWriter(self._file, self.reviewer)
        except ReviewError as error:
            if isinstance(error, OldFormatError) and not updated:
                self._show_card(f"{UPGRADE}…", f"{error} Every verdict is kept.")
                self.job_bar.start(UPGRADE, self._file)
            else:
                self._show_card("This survey cannot be opened", str(error))
            return
        if survey.behind and not updated:
            survey.close()
            self._show_card(f"{UPDATE}…", "Some verdicts are not shown in the layers yet.")
            self.job_bar.start(UPDATE, self._file)
            return
        self.survey = survey
        self._services = [pictures := Pictures(self._file), checker := Service("check", self._file)]
        context = ReviewContext(survey, pictures, Classes(survey.labels()))
        self.pages = [
            CheckPage(context, checker),
            SheetPage(context),
            PairsPage(context),
            ImagesPage(context),
        ]
        for page in self.pages:
            page.said.connect(self.say)
            page.located.connect(self._go_to)
            self._stack.addWidget(page)
        self.pages[WINDOW].job_asked.connect(self.start_job)
        # Deferred: the signal comes while an answer is handled, which a job may be waiting for.
        self.pages[WINDOW].stopped.connect(lambda: QTimer.singleShot(0, self._update_map))
        self.pages[SHEET].opened.connect(self._open_image)
        self.say("")
        self._show_page()

    def _show_card(self, title: str, text: str, *choices: QWidget) -> None:
        self.card.tell(title, text, *choices)
        self._stack.setCurrentWidget(self.card)
        self._reviewer_button.setText(f"Reviewer: {self.reviewer.replace('&', '&&')}")
        self._reviewer_button.setVisible(bool(self.reviewer))
        self.job_bar.setEnabled(bool(self.survey or self.job_bar.job))

    def say(self, text: str) -> None:
        temporary = Path(QgsProcessingUtils.tempFolder()).resolve() in self._file.parents
        self.note.setText(text or (_TEMPORARY_WARNING if temporary else ""))
        self.note.setToolTip("<p>" + text.replace("<", "&lt;") if text else "")

    def _ask_name(self) -> None:
        self._show_card(
            "Who is reviewing?",
            "Your name is saved with every verdict, so that a team can compare and merge its work.",
            self.name,
            self._begin,
        )
        self.name.setText(self.reviewer or QgsApplication.userFullName())
        self.name.selectAll()
        self.name.setFocus()

    def _save_name(self) -> None:
        if name := " ".join(self.name.text().split()):
            QgsSettings().setValue(REVIEWER_SETTING, name)
            self._show_page() if self.survey else self.open()

    def _show_page(self) -> None:
        """Show the selected page, refreshed from the survey."""
        if not (survey := self.survey):
            return
        if not self.reviewer:
            self._ask_name()
            return
        self._show_card("", "")
        survey.reviewer, before, self._front = self.reviewer, self._front, self.page
        if before and before is not self.page:
            before.leave()
            self.page.copy_light(before)
            self.say("")
        self._stack.setCurrentWidget(self.page)
        self.page.setFocus()
        if not self._released:
            self.layout().activate()
            self.page.refresh()
            if self.page is self.pages[IMAGES] and survey.behind and before is not self.page:
                QTimer.singleShot(0, self._update_map)  # or an animal might be added twice

    def _open_image(self, detection: Row) -> None:
        self.tabs.setCurrentIndex(IMAGES)
        self.page.open(detection)

    def _go_to(self, geometry: QgsGeometry) -> None:
        if geometry.isNull() or not self.survey:
            self.say("This image has no georeference, so it cannot be shown on the map.")
            return
        shape, crs = QgsGeometry(geometry), self._map.mapSettings().destinationCrs()
        if self.survey.on_earth:
            shape.transform(QgsCoordinateTransform(self.survey.crs, crs, QgsProject.instance()))
        box = shape.boundingBox()
        self._map.zoomToFeatureExtent(box.buffered(max(box.width(), box.height())))
        self._map.flashGeometries([shape], crs)
        self._map.window().raise_()
        self._map.window().activateWindow()

    def _reload_map(self) -> None:
        for layer in layers_in(self._file):
            if not layer.isEditable():
                layer.reload()
                layer.triggerRepaint()

    def changeEvent(self, event: Any) -> None:
        """Redraw the map when the user leaves this window, which is cheaper than per verdict."""
        turned = event.type() == QEvent.Type.ActivationChange and not self.isActiveWindow()
        if turned and self.survey and self.survey.stale and not self._released:
            self._reload_map()
        super().changeEvent(event)

    def keyPressEvent(self, event: Any) -> None:
        if 0 <= (place := event.key() - int(Qt.Key.Key_F1)) < len(_TABS):
            self.tabs.setCurrentIndex(place)

    def closeEvent(self, event: Any) -> None:
        self._update_and_close()
        super().closeEvent(event)

    def start_job(self, name: str) -> None:
        if self.survey:
            self.pages[WINDOW].leave()
            self.job_bar.start(name, self._file)

    def _update_map(self) -> None:
        if self.survey and not self._released:
            self.pages[WINDOW].leave()
            if self.survey.stale or self.survey.behind:
                self.job_bar.start(UPDATE, self._file)

    def _job_ended(self, name: str, file: Path, outcome: jobs.Outcome) -> None:
        if file != self._file:
            return
        done = "problem" not in outcome
        if done and self.survey and outcome.get("linked"):
            self.survey.stale = False
        if name == UPGRADE and not done:
            self._show_card("This survey cannot be upgraded", outcome["problem"])
        elif self.isVisible() and not self.survey:
            self._load(updated=name in (UPDATE, UPGRADE))
        if name == "Learn" and done and self.survey and not self._released:
            try:
                self.survey.reorder(outcome["ranks"])
            except ReviewError as error:
                outcome["problem"] = str(error)
        elif name == "Draw an audit" and done:
            self.tabs.setCurrentIndex(IMAGES)
            outcome["summary"] = outcome["summary"][:1]
        elif name in (UPDATE, UPGRADE) and done:
            outcome["summary"] = ["The map is up to date."]
        first, more, _ = jobs.in_words(outcome).partition("\n")
        self.say(first + (" See the Log Messages panel for details." if more else ""))

    def _releasing(self, file: Path | None) -> None:
        """Close the file for the backend. The pages are disabled until it is back."""
        if self.survey and file in (self._file, None) and not self._released:
            self.pages[WINDOW].leave()
            self._released = True
            self._stack.setEnabled(False)
            self.survey.close()
            for service in self._services:
                # Idle services can stay open during the workspace's own jobs: those change no
                # imagery, and the check reads the file only when it starts.
                if service.busy or not (file and self.job_bar.job):
                    service.close()

    def _returned(self, file: Path | None) -> None:
        if file not in (self._file, None) or OPEN_FILES.is_busy(self._file):
            return
        self._stack.setEnabled(True)
        if self.survey and self._released:
            self._released = False
            try:
                self.survey.open()
            except ReviewError as error:
                self._close_survey()
                self._show_card("This survey cannot be opened", str(error))
                return
            self._show_page()
        elif not self.survey and self.isVisible() and not self.job_bar.job:
            self._load()

    def _update_and_close(self) -> None:
        self._update_map()
        self._close_survey()

    def _close_survey(self) -> None:
        if self.pages and not self._released:
            self.pages[WINDOW].leave()
        survey, pages = self.survey, self.pages
        self.survey, self.pages, self._front, self._released = None, [], None, False
        self._stack.setEnabled(True)
        for service in self._services:
            service.close()
        for page in pages:
            for timer in page.findChildren(QTimer):
                timer.stop()
            self._stack.removeWidget(page)
            page.deleteLater()
        if survey:
            survey.close()
