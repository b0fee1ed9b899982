"""Run inside QGIS's own window, in a clean profile: from the zip to the report, as a user would."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import (
    QgsApplication,
    QgsExpression,
    QgsExpressionContextUtils,
    QgsProject,
    QgsSettings,
)
from qgis.PyQt.QtCore import QObject, QPoint, Qt, QTimer, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtTest import QTest

ASKED = json.loads(os.environ["WHOLE_JOB"])
FOLDER, SEEN = Path(ASKED["folder"]), {}


class Browser(QObject):
    @pyqtSlot(QUrl)
    def open(self, url):
        SEEN["opened"] = url.toLocalFile()


def wait(until, seconds=3000):
    end = time.monotonic() + seconds
    while not until():
        assert time.monotonic() < end, "It took too long."
        QTest.qWait(50)


def shoot(name, widget=None):
    if name != "offer":
        utils.iface.messageBar().clearWidgets()
    QTest.qWait(1200)
    (widget or utils.iface.mainWindow()).grab().save(str(FOLDER / f"{name}.png"))


def finish(dialog, name):
    ended = []
    dialog.algorithmFinished.connect(lambda done, results: ended.append((done, results)))
    dialog.runButton().click()
    wait(lambda: ended)
    shoot(name, dialog)
    dialog.saveLogToFile(str(FOLDER / f"{name}.log"))
    assert ended[0][0], (FOLDER / f"{name}.log").read_text()
    dialog.close()
    return ended[0][1]


def press(keys):
    DOCK.take_keys()
    for key in keys:
        QTest.keyClick(QgsApplication.focusWidget() or DOCK.page.focusProxy() or DOCK.page, key)
        QTest.qWait(5)


def step(text):
    DOCK.steps[text].click()
    wait(lambda: not DOCK.job)
    SEEN[text] = DOCK.note.text()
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
    wait(lambda: DOCK.page.viewer.size_px[0], 60)
    press("rz" + "a" * 11)
    shoot("review")
    press("a" * 27 + "ra")
    SEEN["heading"] = DOCK.page.heading.text()
    viewer, before = DOCK.page.viewer, DOCK.survey.tally()["accepted"]
    press("w")
    QTest.qWait(300)
    wait(lambda: viewer.size_px[0], 60)
    corner = viewer.mapFromScene(30, 30)
    QTest.mouseClick(viewer.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(corner))
    wait(lambda: DOCK.survey.tally()["accepted"] > before, 60)
    SEEN["added"] = DOCK.page.current.geometry.area()
    press("z")


def tips_and_actions(window):
    animals = layer("individuals")
    animal = max(animals.getFeatures(), key=lambda one: one["sightings"])
    context = animals.createExpressionContext()
    context.appendScope(QgsExpressionContextUtils.projectScope(QgsProject.instance()))
    context.setFeature(animal)
    SEEN["tip"] = QgsExpression.replaceExpressionText(animals.mapTipTemplate(), context)[:40]
    window.actions.photo.triggerForFeature(animals, animal)
    SEEN["photo of"] = [animal["individual"], DOCK.page.current["individual"]]
    window.actions.only.triggerForFeature(animals, animal)
    SEEN["filtered"] = [animal["sightings"], len([*layer("detections").getFeatures()])]
    window.actions.everyone.triggerForLayer(animals)


def job():
    global DOCK
    main = utils.iface.mainWindow()
    main.resize(1400, 900)
    main.activateWindow()
    QDesktopServices.setUrlHandler("file", browser := Browser(), "open")
    QgsSettings().setValue("skyfauna/teach_seconds", ASKED["seconds"])
    window = set_up()
    count(window, "counted")
    utils.iface.mapCanvas().zoomToFullExtent()
    shoot("map")
    DOCK = window.dock
    main.activateWindow()
    window.entries["Review"].trigger()
    review()
    step("Learn from my review")
    SEEN["reordered"] = DOCK.survey.row("detections", DOCK.survey.waiting(1)[0])["taught_score"]
    DOCK.tabs.setCurrentIndex(2)
    shoot("pairs")
    press("sd")
    step("Link and count")
    tips_and_actions(window)
    step("Report")
    SEEN["on the map"] = sum(bool(one["counted"]) for one in layer("individuals").getFeatures())
    count(window, "again")
    SEEN["tally"], SEEN["layers"] = (
        DOCK.survey.tally(),
        len(QgsProject.instance().mapLayersByName("detections")),
    )
    SEEN["links"] = sorted({row["status"] for row in DOCK.survey.rows("links")})
    step("Draw an audit")
    while DOCK.page.current is None:
        press("n")
    press("a" * len(DOCK.page.crops.fids))
    wait(lambda: DOCK.page.viewer.size_px[0], 60)
    shoot("audit")
    press("c")
    SEEN["audit"] = DOCK.page.heading.text()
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
