"""The Sheet, Pairs and Images pages by keys and clicks, then Report, and an old file."""

import sys

from desk import begin, shoot, space
from hands import (
    ENTER,
    IMAGES,
    PAIRS,
    RIGHT,
    SHEET,
    click,
    on,
    pair_loaded,
    pictured,
    point,
    press,
    sheet_loaded,
    step,
    wait,
)
from qgis.PyQt.QtCore import QObject, Qt, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices
from session import report

seen = {}


class Browser(QObject):
    @pyqtSlot(QUrl)
    def open(self, url):
        seen["opened"] = url.toLocalFile()


def choose(combo, place):
    combo.setCurrentIndex(place)
    combo.activated.emit(place)
    return sheet_loaded(space)


def sheet():
    grid = sheet_loaded(space)
    seen["crops"], seen["smallest"] = len(grid.crops), grid.cell(0).width()
    click(grid, grid.cell(0).center())
    press(space, ENTER)
    seen["accepted"] = space.survey.tally()
    seen["asked again"] = [crop.row["status"] for crop in sheet_loaded(space).crops]
    press(space, "z")
    seen["undone"], seen["clicks kept"] = space.survey.tally(), grid.crops[0].wrong
    seen["widths"] = [
        round(crop.row["x1"] - crop.row["x0"]) for crop in choose(space.page.order, 3).crops
    ]
    choose(space.page.order, 0)
    choose(space.page.kind, 3)
    seen["said"] = [crop.said for crop in grid.crops]
    shoot("conflicts")
    press(space, Qt.Key.Key_Right, " ", ENTER)
    seen["decided"] = space.survey.tally()
    choose(space.page.kind, 0)
    click(grid, grid.cell(5).center(), RIGHT)
    seen["opened at"] = space.page.canvas.highlighted == grid.crops[5].row.fid


def images():
    canvas = space.page.canvas
    pictured(space)
    press(space, ENTER)
    seen["shown first"] = space.note.text()
    pictured(space)
    seen["scale"], seen["image"] = canvas.picture.answer["metres_per_px"], canvas.image
    click(canvas, on(canvas, 20, 380))
    press(space, "z")
    click(canvas, on(canvas, 580, 380))
    point(canvas, canvas.to_screen(canvas.marks[10].middle))
    shoot("images")
    press(space, ENTER)
    seen["complete"] = space.page.heading.text()


def pairs():
    pair_loaded(space)
    first, seen["before"] = space.page.pair, space.page.progress.text()
    shoot("pairs")
    press(space, "s", "z")
    seen["pair again"] = [row.fid for row in first] == [row.fid for row in space.page.pair]
    pair_loaded(space)
    press(space, "d")
    seen["after"] = space.page.progress.text()


QDesktopServices.setUrlHandler("file", browser := Browser(), "open")
seen["asked"] = begin(1)
sheet()
press(space, IMAGES)
images()
press(space, PAIRS)
pairs()
seen["report"] = step(space, "Report")
press(space, SHEET)

space.open(sys.argv[2])
wait(lambda: space.survey)
seen["old"] = space.survey.tally()
space.dispose()
report(**seen)
