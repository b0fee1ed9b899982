"""Opens the workspace on the first argument's survey, with a bare map in place of QGIS's window."""

import os
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

from hands import ENTER, press, wait
from qgis import utils
from qgis.core import QgsProject, QgsSettings, QgsVectorLayer
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QSettings
from qgis.PyQt.QtTest import QTest
from session import application  # noqa: F401

from skyfauna_qgis.plugin.review.workspace import Workspace  # isort: skip

FILE = Path(sys.argv[1])
FRAME_PX = 70  # what a title bar and a task bar take, which Xvfb has neither of


def fail(*error):
    """An error in a slot would otherwise be printed and passed over."""
    traceback.print_exception(*error)
    shoot("error")
    os._exit(1)


def shoot(name):
    QTest.qWait(150)
    space.grab().save(str(FILE.with_name(f"{name}.png")))


def begin(page=None, name="Ana O'Neil"):
    """Returns what it asked first."""
    space.open(FILE, page)
    screen = space.screen().geometry()
    space.showNormal()
    space.setGeometry(0, 0, screen.width(), screen.height() - FRAME_PX)
    wait(space.name.isVisible)
    asked = space.card.title.text()
    press(space, name, ENTER)
    return asked


sys.excepthook = fail
QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, f"{FILE}-settings")
QSettings.setDefaultFormat(QSettings.Format.IniFormat)
assert not QgsSettings().value("skyfauna/reviewer")
layer = QgsProject.instance().addMapLayer(
    QgsVectorLayer(f"{FILE}|layername=detections", "detections", "ogr")
)
canvas = QgsMapCanvas()
canvas.setDestinationCrs(layer.crs())
utils.iface = SimpleNamespace(mapCanvas=lambda: canvas)
space = Workspace(utils.iface)
