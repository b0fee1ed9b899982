"""The workspace: a window of its own, with the survey under review and its pages."""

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

from ..handover import HANDOVER, file_of, layers_in, table_of
from ..locations import ROOT
from . import jobs
from .card import Card
from .check import CheckPage
from .images import ImagesPage
from .marks import Classes
from .page import Desk, Page, button, plain_label
from .pairs import PairsPage
from .pictures import Pictures
from .service import Service
from .sheet import SheetPage
from .steps import UPDATE, UPGRADE, Steps
from .survey import NotSaved, Outdated, Row, Survey

REVIEWER_SETTING = "skyfauna/reviewer"
WINDOW, SHEET, PAIRS, IMAGES = range(4)
_TABS = {
    "Window": "Check random windows until the count is close enough.",
    "Sheet": "Judge many detections at a glance, and decide conflicts between reviewers.",
    "Pairs": "Say whether two sightings are one animal.",
    "Images": "Correct whole images, and go through an audit.",
}
_FLEETING = (
    "QGIS deletes this survey, and your verdicts, when it closes. First run Count animals again "
    "into a folder of your own, which is quick."
)
_NO_SURVEY = "Run Count animals, or add a survey.gpkg to the map."


class Workspace(QWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__()
        self.setObjectName("SkyfaunaWorkspace")
        self.setWindowTitle("Skyfauna review")
        self.setWindowIcon(QIcon(str(ROOT / "plugin" / "icon.svg")))
        self._map, self._file = iface.mapCanvas(), Path()
        self.survey: Survey | None = None
        self.pages: list[Any] = []
        self._services: list[Service] = []
        self._watched: list[Any] = []
        self._away = self._placed = False
        self._front: Page | None = None
        self.tabs, self._files, self.steps = QTabBar(), QComboBox(), Steps()
        for place, (title, tip) in enumerate(_TABS.items()):
            self.tabs.setTabToolTip(self.tabs.addTab(title), f"{tip} Key: F{place + 1}")
        self._who = button("", "Every verdict carries this name. Click to change it.", self._ask)
        self.name, self.note = QLineEdit(), plain_label()
        self._begin = button("Start (Enter)", "", self._named, main=True)
        self.card, self._stack = Card(self.name, self._begin), QStackedWidget()
        self._stack.addWidget(self.card)
        self._lay_out()
        self.name.returnPressed.connect(self._named)
        self._files.activated.connect(lambda: self.open(Path(self._files.currentData())))
        self.tabs.currentChanged.connect(lambda: self._turn())
        self.steps.asked.connect(self.step)
        self.steps.ended.connect(self._stepped)
        project = QgsProject.instance()
        self._heard = [
            (project.layersAdded, self._list_surveys),
            (project.layersRemoved, self._list_surveys),
            (HANDOVER.releasing, self._releasing),
            (HANDOVER.returned, self._returned),
        ]
        for signal, slot in self._heard:
            signal.connect(slot)

    def _lay_out(self) -> None:
        above, column = QHBoxLayout(), QVBoxLayout(self)
        self.tabs.setDrawBase(False)
        self.tabs.setUsesScrollButtons(False)
        self._files.setMinimumContentsLength(16)
        self._files.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for part in (self.tabs, self._files, self._who):
            part.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            above.addWidget(part)
        above.addStretch(1)
        above.addWidget(self.steps)
        # It keeps its line when empty, so that a short message does not move the picture.
        self.note.setMinimumHeight(self.note.fontMetrics().height())
        self.note.setMaximumHeight(3 * self.note.fontMetrics().lineSpacing())
        self.note.setAlignment(Qt.AlignmentFlag.AlignTop)
        column.setContentsMargins(6, 4, 6, 4)
        column.setSpacing(4)
        column.addLayout(above)
        column.addWidget(self._stack, 1)
        column.addWidget(self.note)

    def dispose(self) -> None:
        for signal, slot in self._heard:
            signal.disconnect(slot)
        self._let_go()
        self.steps.dispose()
        self.hide()

    @property
    def page(self) -> Any:
        return self.pages[self.tabs.currentIndex()] if self.pages else None

    @property
    def reviewer(self) -> str:
        return str(QgsSettings().value(REVIEWER_SETTING) or "")

    def open(self, file: Path | str | None = None, page: int | None = None) -> None:
        """Bring it to the front on a GeoPackage, or else on the newest survey of the map."""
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
            self._finish()
        if page is not None:
            self.tabs.setCurrentIndex(page)
        if file is None:
            self._tell("There is nothing to review yet", _NO_SURVEY)
        elif not self.survey:
            self._file = file
            self._load()
        self._list_surveys()

    def show_detections(self, file: Path | None, fids: list[int]) -> None:
        """One in its image, or two side by side."""
        self.open(file, PAIRS if len(fids) == 2 else IMAGES)
        if self.survey and not self._away and fids:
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
        if self.survey and not self._away:
            self.survey.changes += 1
            self._turn()

    def _load(self, updated: bool = False) -> None:
        if HANDOVER.is_busy(self._file) or self.steps.will_update(self._file):
            self._tell("Skyfauna is at work on this survey", "The review goes on afterwards.")
            return
        try:
            survey = Survey(self._file, self.reviewer)
        except NotSaved as error:
            if isinstance(error, Outdated) and not updated:
                self._tell(f"{UPGRADE}…", f"{error} Every verdict is kept.")
                self.steps.start(UPGRADE, self._file)
            else:
                self._tell("This survey cannot be opened", str(error))
            return
        if survey.behind and not updated:
            survey.close()
            self._tell(f"{UPDATE}…", "The review has verdicts that the layers do not show yet.")
            self.steps.start(UPDATE, self._file)
            return
        self.survey = survey
        self._services = [pictures := Pictures(self._file), checker := Service("check", self._file)]
        desk = Desk(survey, pictures, Classes(survey.labels()))
        self.pages = [CheckPage(desk, checker), SheetPage(desk), PairsPage(desk), ImagesPage(desk)]
        for page in self.pages:
            page.said.connect(self.say)
            page.located.connect(self._go_to)
            self._stack.addWidget(page)
        self.pages[WINDOW].stepped.connect(self.step)
        # It comes in the midst of an answer, which may itself be awaited before a step.
        self.pages[WINDOW].stopped.connect(lambda: QTimer.singleShot(0, self._update_map))
        self.pages[SHEET].opened.connect(self._open_image)
        self.say("")
        self._turn()

    def _tell(self, title: str, text: str, *choices: QWidget) -> None:
        self.card.tell(title, text, *choices)
        self._stack.setCurrentWidget(self.card)
        self._who.setText(f"Reviewer: {self.reviewer.replace('&', '&&')}")
        self._who.setVisible(bool(self.reviewer))
        self.steps.setEnabled(bool(self.survey or self.steps.job))

    def say(self, text: str) -> None:
        fleeting = Path(QgsProcessingUtils.tempFolder()).resolve() in self._file.parents
        self.note.setText(text or (_FLEETING if fleeting else ""))
        self.note.setToolTip("<p>" + text.replace("<", "&lt;") if text else "")

    def _ask(self) -> None:
        self._tell(
            "Who is reviewing?",
            "Your name goes with every verdict, so that a team can compare and merge its work.",
            self.name,
            self._begin,
        )
        self.name.setText(self.reviewer or QgsApplication.userFullName())
        self.name.selectAll()
        self.name.setFocus()

    def _named(self) -> None:
        if name := " ".join(self.name.text().split()):
            QgsSettings().setValue(REVIEWER_SETTING, name)
            self._turn() if self.survey else self.open()

    def _turn(self) -> None:
        """Show the chosen page, as the survey now is."""
        if not (survey := self.survey):
            return
        if not self.reviewer:
            self._ask()
            return
        self._tell("", "")
        survey.reviewer, before, self._front = self.reviewer, self._front, self.page
        if before and before is not self.page:
            before.leave()
            self.page.take_light(before)
            self.say("")
        self._stack.setCurrentWidget(self.page)
        self.page.setFocus()
        if not self._away:
            self.layout().activate()
            self.page.refresh()
            if self.page is self.pages[IMAGES] and survey.behind and before is not self.page:
                QTimer.singleShot(0, self._update_map)  # or an animal might be added twice

    def _open_image(self, detection: Row) -> None:
        self.tabs.setCurrentIndex(IMAGES)
        self.page.open(detection)

    def _go_to(self, geometry: QgsGeometry) -> None:
        if geometry.isNull() or not self.survey:
            self.say("This image has no place on the map.")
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
        """The map is drawn again when the user turns to it, and not after each verdict."""
        turned = event.type() == QEvent.Type.ActivationChange and not self.isActiveWindow()
        if turned and self.survey and self.survey.stale and not self._away:
            self._reload_map()
        super().changeEvent(event)

    def keyPressEvent(self, event: Any) -> None:
        if 0 <= (place := event.key() - int(Qt.Key.Key_F1)) < len(_TABS):
            self.tabs.setCurrentIndex(place)

    def closeEvent(self, event: Any) -> None:
        self._finish()
        super().closeEvent(event)

    def step(self, name: str) -> None:
        if self.survey:
            self.pages[WINDOW].leave()
            self.steps.start(name, self._file)

    def _update_map(self) -> None:
        if self.survey and not self._away:
            self.pages[WINDOW].leave()
            if self.survey.stale or self.survey.behind:
                self.steps.start(UPDATE, self._file)

    def _stepped(self, name: str, file: Path, outcome: jobs.Outcome) -> None:
        if file != self._file:
            return
        done = "problem" not in outcome
        if done and self.survey and outcome.get("linked"):
            self.survey.stale = False
        if name == UPGRADE and not done:
            self._tell("This survey cannot be upgraded", outcome["problem"])
        elif self.isVisible() and not self.survey:
            self._load(updated=name in (UPDATE, UPGRADE))
        if name == "Learn" and done and self.survey and not self._away:
            try:
                self.survey.reorder(outcome["ranks"])
            except NotSaved as error:
                outcome["problem"] = str(error)
        elif name == "Draw an audit" and done:
            self.tabs.setCurrentIndex(IMAGES)
            outcome["summary"] = outcome["summary"][:1]
        elif name in (UPDATE, UPGRADE) and done:
            outcome["summary"] = ["The map is up to date."]
        first, more, _ = jobs.in_words(outcome).partition("\n")
        self.say(first + (" Log Messages has the details." if more else ""))

    def _releasing(self, file: Path | None) -> None:
        """The pages stay in view, and take no verdict until the file is back."""
        if self.survey and file in (self._file, None) and not self._away:
            self.pages[WINDOW].leave()
            self._away = True
            self._stack.setEnabled(False)
            self.survey.close()
            for service in self._services:
                # The workspace's own steps change no imagery, and the check reads only at a start.
                if service.busy or not (file and self.steps.job):
                    service.close()

    def _returned(self, file: Path | None) -> None:
        if file not in (self._file, None) or HANDOVER.is_busy(self._file):
            return
        self._stack.setEnabled(True)
        if self.survey and self._away:
            self._away = False
            try:
                self.survey.open()
            except NotSaved as error:
                self._let_go()
                self._tell("This survey cannot be opened", str(error))
                return
            self._turn()
        elif not self.survey and self.isVisible() and not self.steps.job:
            self._load()

    def _finish(self) -> None:
        self._update_map()
        self._let_go()

    def _let_go(self) -> None:
        if self.pages and not self._away:
            self.pages[WINDOW].leave()
        survey, pages = self.survey, self.pages
        self.survey, self.pages, self._front, self._away = None, [], None, False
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
