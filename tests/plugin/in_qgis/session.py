"""Starts QGIS with the plugin. The scripts beside it run in QGIS's Python and print JSON."""

import json
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
)
from qgis.PyQt.QtCore import QSize

application = QgsApplication([], True)
application.initQgis()
sys.path.append(str(Path(QgsApplication.pkgDataPath(), "python", "plugins")))

import processing  # noqa: E402
import skyfauna_qgis  # noqa: E402
from processing.core.Processing import Processing  # noqa: E402

Processing.initialize()
plugin = skyfauna_qgis.classFactory(None)
plugin.initProcessing()


class Loud(QgsProcessingFeedback):
    def reportError(self, error, fatalError=False):
        print(error, file=sys.stderr)


def run(name, feedback=None, **values):
    """The algorithm's outputs, and the layers that it asks QGIS to load."""
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    outputs = processing.run(
        f"skyfauna:{name}", values, lambda *_: None, feedback or Loud(), context
    )
    loaded = [context.takeResultLayer(key) for key in context.layersToLoadOnCompletion()]
    return outputs, {layer.name(): layer for layer in loaded}


def render(layers, extent, side=900):
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[0].crs())
    settings.setExtent(extent)
    settings.setOutputSize(QSize(side, side))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage(), settings.mapToPixel()


def report(**facts):
    print("\n" + json.dumps(facts), flush=True)
