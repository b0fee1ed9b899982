"""A user's hands on the workspace: keys go to whatever has the focus, and clicks to a place."""

import time

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QEvent, QPointF, Qt
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest

ENTER, LEFT, RIGHT = Qt.Key.Key_Return, Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
WINDOW, SHEET, PAIRS, IMAGES = (getattr(Qt.Key, f"Key_F{n}") for n in range(1, 5))


def wait(until, seconds=300):
    end = time.monotonic() + seconds
    while not until():
        assert time.monotonic() < end, "It took too long."
        QTest.qWait(20)


def press(space, *keys):
    """A string is typed letter by letter."""
    for key in (one for some in keys for one in (some if isinstance(some, str) else [some])):
        QTest.keyClick(space.focusWidget() or space, key)
        QgsApplication.processEvents()


def point(widget, place):
    none = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QgsApplication.sendEvent(widget, QMouseEvent(QEvent.Type.MouseMove, place, place, *none))


def click(widget, place=None, button=LEFT):
    assert widget.isVisible() and widget.isEnabled()
    place = widget.rect().center() if place is None else place.toPoint()
    assert widget.rect().contains(place)
    QTest.mouseClick(widget, button, pos=place)


def on(canvas, x, y):
    return canvas.to_screen(QPointF(x, y))


def pictured(space):
    wait(lambda: space.page.canvas.isVisible() and space.page.canvas.picture)


def sheet_loaded(space):
    grid = space.page.grid
    QTest.qWait(200)
    wait(lambda: grid.crops and all(map(grid.picture, grid.crops)))
    return grid


def pair_loaded(space):
    wait(lambda: all(canvas.picture for side in space.page.canvases for canvas in side))


def step(space, text):
    click(space.job_bar.buttons[text])
    wait(lambda: not space.job_bar.job, 3000)
    return space.note.text()
