"""A faultless reviewer goes from an unchecked survey to "You can stop", by keys and clicks.

The second argument holds the true animals, as x, y and label.
"""

import json
import sys
from pathlib import Path

from desk import begin, layer, shoot, space
from hands import ENTER, SHEET, WINDOW, click, on, pictured, point, press, sheet_loaded, wait
from qgis.PyQt.QtCore import QLineF, QPointF
from session import report

TRUTH = json.loads(Path(sys.argv[2]).read_text())
seen = {"reached": [], "left": []}


def correct(canvas):
    x0, y0, x1, y1 = canvas.frame
    animals = [(QPointF(x, y), label) for x, y, label in TRUTH if x0 <= x < x1 and y0 <= y < y1]
    for mark in [one for one in canvas.marks if not one.outside]:
        animal = min(animals, key=lambda one: QLineF(one[0], mark.middle).length(), default=None)
        if not animal or QLineF(animal[0], mark.middle).length() > page.animal_px / 2:
            click(canvas, canvas.to_screen(mark.middle))
            continue
        animals.remove(animal)
        if animal[1] != mark.label:
            point(canvas, canvas.to_screen(mark.middle))
            press(space, str(page.context.classes.number(animal[1])))
    for place, label in animals:
        click(canvas, canvas.to_screen(place))
        if label != page.context.classes.for_new:
            press(space, str(page.context.classes.number(label)))


def grey(canvas):
    return canvas.grab().toImage().pixelColor(canvas.rect().center()).lightness()


def try_the_keys(canvas):
    marks, (x0, y0, x1, y1) = list(canvas.marks), canvas.frame
    seen["canvas"] = [canvas.width(), canvas.height()]
    seen["frame"] = QLineF(on(canvas, x0, y0), on(canvas, x0, y1)).length()
    click(canvas, on(canvas, *((x0 - 4, y0 + 9) if x0 else (x1 + 4, y0 + 9))))
    seen["edge"] = [canvas.marks == marks, space.note.text()]
    marked, before = canvas.grab().toImage(), grey(canvas)
    press(space, "h")
    seen["hides"] = canvas.grab().toImage() != marked
    press(space, "h", "+++")
    seen["brighter"] = grey(canvas) - before
    press(space, "0")
    click(canvas, on(canvas, x0 + 3, y0 + 3))
    seen["click undone"] = [canvas.marks != marks, press(space, "z") or canvas.marks == marks]
    first = page.window_shown["window"]
    press(space, ENTER, "z")
    seen["window undone"] = page.window_shown["window"] == first and page.progress["windows"] == 0


begin()
page = space.page
pictured(space)
shoot("first")
try_the_keys(page.canvas)
while True:
    wait(lambda: page.choices["R"].isVisible() or (page.canvas.isVisible() and page.canvas.picture))
    if page.choices["R"].isVisible():
        break
    correct(page.canvas)
    if page.progress["reached"]:
        seen["reached"].append(page.progress["reached"])
        seen["left"].append(page.meter.left.text())
        if len(seen["reached"]) % 25 == 2:
            shoot("under-way")
    press(space, ENTER)
    if page.progress["windows"] == 5 and "sheet" not in seen:
        press(space, SHEET)
        seen["sheet"] = [
            space.survey.tally(),
            {crop.row["status"] for crop in sheet_loaded(space).crops} == {"unreviewed"},
        ]
        press(space, WINDOW)

wait(lambda: "up to date" in space.note.text() and not page.checker.busy)
shoot("stop")
seen |= {
    "title": page.card.title.text(),
    "text": page.card.text.text(),
    "progress": page.progress,
    "size": [space.width(), space.height()],
    "scrolls": page.panel.verticalScrollBar().isVisible(),
    "added on the map": len([*layer.getFeatures("score IS NULL")]),
}
press(space, "g")
pictured(space)
seen["tighter"] = page.progress
space.dispose()
report(**seen)
