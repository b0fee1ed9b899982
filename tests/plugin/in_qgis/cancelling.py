"""Cancel a detection once the model is at work."""

import sys
import threading
import time

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from session import report, run

raster, output = sys.argv[1:]
feedback, asked = QgsProcessingFeedback(), []


def cancel():
    while not feedback.progress():
        time.sleep(0.01)
    asked.append(time.monotonic())
    feedback.cancel()


threading.Thread(target=cancel, daemon=True).start()
try:
    run("detect", feedback, INPUT=raster, MODEL="spotter", CACHE=False, OUTPUT=output)
except QgsProcessingException as error:
    report(message=str(error), seconds=time.monotonic() - asked[0], progress=feedback.progress())
