"""For benchmarks/workspace.py: how soon the workspace opens, and shows the next window or sheet.

Each time is given by the clock and as this process's CPU time, which other programs cannot spoil.
"""

import time
from statistics import median

from desk import begin, space
from hands import ENTER, SHEET, pictured, press, sheet_loaded, wait
from qgis.PyQt.QtTest import QTest
from session import report

LOOK_MS = 3000  # how long the reviewer takes over a window


def timed(action):
    clock, cpu = time.perf_counter(), time.process_time()
    action()
    return time.perf_counter() - clock, time.process_time() - cpu


def next_window():
    press(space, ENTER)
    if not (space.page.canvas.isVisible() and space.page.canvas.picture):
        pictured(space)
    space.page.canvas.repaint()


def in_ms(times):
    return {
        name: {"median": round(1000 * median(own)), "most": round(1000 * max(own))}
        for name, own in zip(("clock", "cpu"), zip(*times, strict=True), strict=True)
    }


figures = {"opened": in_ms([timed(begin)])}
wait(space.page.choices["N"].isVisible)  # the photos have no place, so it asks if they overlap
figures["first window"] = in_ms([timed(lambda: press(space, "n") or pictured(space))])
for name, keys in (("next window", ""), ("next window, brightened", "++..")):
    press(space, keys)
    figures[name] = in_ms([QTest.qWait(LOOK_MS) or timed(next_window) for _ in range(10)])
press(space, "0", SHEET)
sheets = []
for _ in range(3):
    sheet_loaded(space)
    QTest.qWait(3 * LOOK_MS)
    sheets.append(timed(lambda: press(space, ENTER)))
figures["next sheet"] = in_ms(sheets)
space.dispose()
report(**figures)
