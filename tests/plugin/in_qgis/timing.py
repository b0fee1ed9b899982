"""For benchmarks/dock.py: how soon the dock opens, and answers a key."""

import sys
import time
from statistics import median
from types import SimpleNamespace

from qgis.core import QgsProject, QgsVectorLayer
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtTest import QTest
from session import application, report

from skyfauna_qgis.plugin.review.dock import ReviewDock  # isort: skip

layer = QgsProject.instance().addMapLayer(
    QgsVectorLayer(f"{sys.argv[1]}|layername=detections", "d", "ogr")
)
canvas = QgsMapCanvas()
canvas.setDestinationCrs(layer.crs())
canvas.setLayers([layer])
canvas.show()
start = time.perf_counter()
dock = ReviewDock(SimpleNamespace(mapCanvas=lambda: canvas))
dock.resize(520, 800)
dock.show()
dock.find_surveys()
application.processEvents()
opened = time.perf_counter() - start
while not dock.page.viewer.size_px[0]:
    QTest.qWait(10)
pictured, answers, stalls = time.perf_counter() - start, [], []
for key in "ar" * 30:
    start = time.perf_counter()
    QTest.keyClick(dock.page.grid, key)
    application.processEvents()
    answers.append(time.perf_counter() - start)
    while time.perf_counter() - start < 0.5:
        before = time.perf_counter()
        application.processEvents()
        stalls.append(time.perf_counter() - before)
        time.sleep(0.002)
tally = dock.survey.tally()
dock.dispose()
report(
    opened=opened,
    pictured=pictured,
    key=median(answers),
    slowest_key=max(answers),
    longest_stall=max(stalls),
    tally=tally,
)
