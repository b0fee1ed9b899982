"""The workspace's widgets under PyQt6, as in QGIS 4, while QGIS 3 holds the survey.

Both Qts are loaded. The modules that only talk to QGIS keep Qt 5, and all others are given Qt 6.
Every page then gets every key, and every widget in it clicks, a drag and the wheel.
"""

import os
import pkgutil
import string
import sys
import traceback
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

FILE, PYQT6 = Path(sys.argv[1]), Path(sys.argv[2])
os.environ["QGIS_CUSTOM_CONFIG_PATH"] = str(FILE.with_name("profile"))
os.environ["QGIS_NO_OVERRIDE_IMPORT"] = "1"  # with which QGIS 3 lets PyQt6 be imported

import qgis.core  # noqa: E402
import qgis.gui  # noqa: E402
from session import report  # noqa: E402

from skyfauna_qgis.plugin import review  # noqa: E402  # isort: skip
from skyfauna_qgis.plugin.review import jobs, survey_writer  # noqa: E402, F401  # isort: skip

sys.path.append(str(PYQT6.parent))
for part in ("QtCore", "QtGui", "QtWidgets", "QtTest"):
    sys.modules[f"qgis.PyQt.{part}"] = import_module(f"PyQt6.{part}")
sys.path.pop()

from PyQt6 import sip  # noqa: E402
from PyQt6.QtCore import QPoint, QPointF, Qt, QTimer, qVersion  # noqa: E402
from PyQt6.QtGui import QWheelEvent  # noqa: E402
from PyQt6.QtTest import QTest  # noqa: E402
from PyQt6.QtWidgets import QApplication, QWidget  # noqa: E402

QApplication.setLibraryPaths([str(PYQT6 / "Qt6" / "plugins")])
application = QApplication(["skyfauna", "-platform", "offscreen"])
faults, painted = set(), set()


def note(*error):
    faults.add(text := "".join(traceback.format_exception(*error)))
    print(text, file=sys.stderr)


sys.excepthook = note


class FileWidget(QWidget):
    StorageMode = qgis.gui.QgsFileWidget.StorageMode

    def __getattr__(self, name):
        assert hasattr(QT5_FILE_WIDGET, name)
        return str if name == "filePath" else MagicMock()


# These take or are Qt 5 objects in QGIS 3.
QT5_FILE_WIDGET, qgis.gui.QgsFileWidget = qgis.gui.QgsFileWidget, FileWidget
qgis.core.QgsImageOperation = MagicMock()
modules = [
    import_module(one.name) for one in pkgutil.iter_modules(review.__path__, f"{review.__name__}.")
]
classes = {
    kind
    for module in modules
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, QWidget) and kind.__module__ == module.__name__
}


def look():
    """Paint what is showing, and close what would wait for an answer."""
    for window in application.topLevelWidgets():
        if window.isVisible():
            window.grab()
            shown = [window, *filter(QWidget.isVisible, window.findChildren(QWidget))]
            painted.update(kind for one in shown for kind in type(one).__mro__)
    if waiting := application.activeModalWidget() or application.activePopupWidget():
        waiting.close()


def settle():
    for _ in range(600):
        QTest.qWait(50)
        if not any(service.busy for service in space._services):
            break
    look()


def handle(widget):
    middle, aside = widget.rect().center(), widget.rect().center() + QPoint(20, 20)
    for button in (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton):
        QTest.mouseClick(widget, button, pos=middle)
    for held in (Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier):
        QTest.mousePress(widget, Qt.MouseButton.LeftButton, held, middle)
        QTest.mouseMove(widget, aside)
        widget.grab()
        QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, held, aside)
    QTest.mouseDClick(widget, Qt.MouseButton.LeftButton, pos=middle)
    place, none = QPointF(middle), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    turn = QWheelEvent(
        place, place, QPoint(), QPoint(0, 120), *none, Qt.ScrollPhase.NoScrollPhase, False
    )
    application.sendEvent(widget, turn)


iface = MagicMock()
iface.mapCanvas().screen = application.primaryScreen
iface.mapCanvas().mapSettings().destinationCrs = qgis.core.QgsCoordinateReferenceSystem
space = review.workspace.Workspace(iface)
space.job_bar.start = lambda *_: None  # the backend's long jobs show no widget
watcher = QTimer(timeout=look, interval=300)
watcher.start()
space.open(FILE)
look()
space.name.setText("Ana")
QTest.keyClick(space.name, Qt.Key.Key_Return)
named = (
    "Left",
    "Right",
    "Up",
    "Down",
    "Tab",
    "PageDown",
    "Delete",
    "Backspace",
    "Escape",
    "Return",
)
keys = [*string.ascii_lowercase, *"12 +-[]?", *(getattr(Qt.Key, f"Key_{name}") for name in named)]
for place in range(space.tabs.count()):
    for _ in range(2):  # a page may begin with a question
        space.tabs.setCurrentIndex(place)
        settle()
        for widget in space.page.findChildren(QWidget):
            if not sip.isdeleted(widget) and widget.isVisible():
                handle(widget)
        settle()
        for key in keys:
            space.tabs.setCurrentIndex(place)
            QTest.keyClick(space.focusWidget() or space, key)
        space.grab().save(str(FILE.with_name(f"qt6-{place}.png")))
space.dispose()
report(
    qt=qVersion(),
    faults=sorted(faults),
    classes=len(classes),
    unseen=sorted(kind.__name__ for kind in classes - painted),
    verdicts=sum(1 for _ in qgis.core.QgsVectorLayer(f"{FILE}|layername=reviews").getFeatures()),
)
os._exit(0)
