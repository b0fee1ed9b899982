"""Run inside QGIS's own window, in a clean profile: the zip, Set up, and the sample's button."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest

ASKED = json.loads(os.environ["FIRST_MINUTES"])
FOLDER, SEEN = Path(ASKED["folder"]), {}


def timed(name, button, until):
    began, cpu = time.monotonic(), sum(os.times()[2:4])
    button.click()
    while not until():
        assert time.monotonic() < began + ASKED["patience_s"], f"{name} took too long."
        QTest.qWait(100)
    SEEN[name] = {"wall_s": time.monotonic() - began, "cpu_s": sum(os.times()[2:4]) - cpu}


def shoot(name, widget):
    QTest.qWait(1000)
    widget.grab().save(str(FOLDER / f"{name}.png"))


def job():
    import pyplugin_installer

    os.environ["PATH"] = str(FOLDER / "nothing")
    utils.iface.mainWindow().resize(1400, 900)
    pyplugin_installer.instance().installFromZipFile(ASKED["zip"])
    window, ended = utils.plugins["skyfauna_qgis"].window, []
    window.offer.click()
    shoot("set-up", window.dialog)
    window.dialog.setParameters(ASKED["values"])
    window.dialog.algorithmFinished.connect(lambda done, _: ended.append(done))
    timed("set up", window.dialog.runButton(), lambda: ended)
    window.dialog.saveLogToFile(str(FOLDER / "set-up.log"))
    assert ended[0], (FOLDER / "set-up.log").read_text()
    window.dialog.close()
    shoot("ready", utils.iface.mainWindow())
    SEEN["button"] = window.offer.text()
    timed("sample", window.offer, lambda: not window.sample.task)
    QTest.qWait(200)
    SEEN["message"] = utils.iface.messageBar().currentItem().text()
    SEEN["layers"] = sorted(one.name() for one in QgsProject.instance().mapLayers().values())
    SEEN["reviewing"] = window.workspace.isVisible() and str(window.workspace.survey.file)
    QTest.qWait(ASKED.get("linger_ms", 0))
    shoot("sample", utils.iface.mainWindow())
    shoot("review", window.workspace)
    utils.unloadPlugin("skyfauna_qgis")


def end(*error, **_):
    if error:
        SEEN["error"] = "".join(traceback.format_exception(*error[:3]))
    (FOLDER / "seen.json").write_text(json.dumps(SEEN))
    os._exit(0)


sys.excepthook = utils.showException = end
QTimer.singleShot(1000, lambda: (job(), end()))
