"""Run inside QGIS's own window, in a clean profile: from the zip to the report, as a user would."""

import json
import os
import sys
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import (
    QgsExpression,
    QgsExpressionContextUtils,
    QgsProject,
    QgsSettings,
)
from qgis.PyQt.QtCore import QObject, QTimer, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtTest import QTest

ASKED = json.loads(os.environ["WHOLE_JOB"])
sys.path.append(ASKED["scripts"])

import hands  # noqa: E402
from hands import press, wait  # noqa: E402

FOLDER, SEEN = Path(ASKED["folder"]), {}


class Browser(QObject):
    @pyqtSlot(QUrl)
    def open(self, url):
        SEEN["opened"] = url.toLocalFile()


def shoot(name, widget=None):
    if name != "offer":
        utils.iface.messageBar().clearWidgets()
    QTest.qWait(1200)
    (widget or utils.iface.mainWindow()).grab().save(str(FOLDER / f"{name}.png"))


def finish(dialog, name):
    ended = []
    dialog.algorithmFinished.connect(lambda done, results: ended.append((done, results)))
    dialog.runButton().click()
    wait(lambda: ended, 3000)
    shoot(name, dialog)
    dialog.saveLogToFile(str(FOLDER / f"{name}.log"))
    assert ended[0][0], (FOLDER / f"{name}.log").read_text()
    dialog.close()
    return ended[0][1]


def step(text):
    SEEN[text] = hands.step(SPACE, text)
    (FOLDER / "so-far.json").write_text(json.dumps(SEEN))


def layer(name):
    return QgsProject.instance().mapLayersByName(name)[0]


def set_up():
    import pyplugin_installer

    pyplugin_installer.instance().installFromZipFile(ASKED["zip"])
    window = utils.plugins["skyfauna_qgis"].window
    if not ASKED.get("python"):
        shoot("offer")
        window.offer.click()
        shoot("set-up", window.dialog)
        finish(window.dialog, "set-up-done")
    return window


def count(window, name):
    window.entries["Count animals…"].trigger()
    values = {"PHOTOS": ASKED["photos"], "FIND": ASKED["species"], "OUTPUT": str(FOLDER / "relevé")}
    window.dialog.setParameters({"FIND": ASKED["species"]})
    shoot(f"dialog-{name}", window.dialog)
    window.dialog.setParameters(values)
    SEEN[name] = finish(window.dialog, name)["INDIVIDUALS_COUNT"]
    wait(lambda: QgsProject.instance().mapLayersByName("detections"))


def review():
    wait(SPACE.name.isVisible)
    press(SPACE, "Your name", hands.ENTER)
    hands.pictured(SPACE)
    shoot("window", SPACE)
    press(SPACE, hands.SHEET)
    grid = hands.sheet_loaded(SPACE)
    SEEN["crops"] = len(grid.crops)
    hands.click(grid, grid.cell(0).center())
    shoot("sheet", SPACE)
    press(SPACE, hands.ENTER, hands.IMAGES)
    SEEN["judged"] = SPACE.survey.tally()
    hands.pictured(SPACE)
    canvas = SPACE.page.canvas
    hands.click(canvas, hands.on(canvas, 30, 30))
    SEEN["added"] = SPACE.survey.row("detections", canvas.marks[-1].key).geometry.area()
    press(SPACE, "z")


def tips_and_actions(window):
    animals = layer("individuals")
    animal = max(animals.getFeatures(), key=lambda one: one["sightings"])
    context = animals.createExpressionContext()
    context.appendScope(QgsExpressionContextUtils.projectScope(QgsProject.instance()))
    context.setFeature(animal)
    SEEN["tip"] = QgsExpression.replaceExpressionText(animals.mapTipTemplate(), context)[:40]
    window.actions.photo.triggerForFeature(animals, animal)
    shown = SPACE.survey.row("detections", SPACE.page.canvas.highlighted)
    SEEN["photo of"] = [animal["individual"], shown["individual"]]
    window.actions.only.triggerForFeature(animals, animal)
    SEEN["filtered"] = [animal["sightings"], len([*layer("detections").getFeatures()])]
    window.actions.everyone.triggerForLayer(animals)


def job():
    global SPACE
    main = utils.iface.mainWindow()
    main.resize(1400, 900)
    main.activateWindow()
    QDesktopServices.setUrlHandler("file", browser := Browser(), "open")
    QgsSettings().setValue("skyfauna/teach_seconds", ASKED["seconds"])
    window = set_up()
    count(window, "counted")
    utils.iface.mapCanvas().zoomToFullExtent()
    shoot("map")
    SPACE = window.workspace
    main.activateWindow()
    window.entries["Review"].trigger()
    review()
    step("Learn")
    (first,) = SPACE.survey.listed("unreviewed", None, "review_order", 1)
    SEEN["reordered"] = SPACE.survey.row("detections", first)["taught_score"]
    press(SPACE, hands.PAIRS)
    shoot("pairs", SPACE)
    for key in "sd":
        hands.pair_loaded(SPACE)
        press(SPACE, key)
    step("Link")
    tips_and_actions(window)
    step("Report")
    SEEN["on the map"] = sum(bool(one["counted"]) for one in layer("individuals").getFeatures())
    count(window, "again")
    SEEN["tally"], SEEN["layers"] = (
        SPACE.survey.tally(),
        len(QgsProject.instance().mapLayersByName("detections")),
    )
    SEEN["links"] = sorted({row["status"] for row in SPACE.survey.rows("links")})
    step("Draw an audit")
    hands.pictured(SPACE)
    shoot("audit", SPACE)
    press(SPACE, hands.ENTER)
    SEEN["audit"] = SPACE.page.heading.text()
    SEEN["unloaded"] = utils.unloadPlugin("skyfauna_qgis")
    del browser


def end(*error, **_):
    """An error in a slot would otherwise open a dialog, and wait for ever."""
    if error:
        SEEN["error"] = "".join(traceback.format_exception(*error[:3]))
        utils.iface.mainWindow().grab().save(str(FOLDER / "error.png"))
    (FOLDER / "seen.json").write_text(json.dumps(SEEN))
    os._exit(0)


sys.excepthook = utils.showException = end
QTimer.singleShot(1000, lambda: (job(), end()))
