"""The batch dialog on three inputs, and selected features of a layer in memory."""

import sys
from unittest.mock import MagicMock

from qgis import utils
from qgis.core import (
    QgsApplication,
    QgsLayerTreeModel,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
)
from qgis.gui import QgsGui, QgsLayerTreeView, QgsMapCanvas
from qgis.PyQt.QtWidgets import QMainWindow
from session import processing, report, run

survey, folder, *rasters = sys.argv[1:]
_, layers = run("link", DETECTIONS=survey, APPEARANCE=False, OUTPUT=f"{folder}/all.gpkg")
rows = QgsProject.instance().addMapLayer(layers["detections"])
rows.selectByExpression("individual <= 2")
chosen = QgsProcessingFeatureSourceDefinition(rows.id(), True)
selected = run("link", DETECTIONS=chosen, APPEARANCE=False, OUTPUT=f"{folder}/two.gpkg")[0]
in_memory = processing.run(
    "native:extractbyexpression", {"INPUT": rows, "EXPRESSION": "id <= 3", "OUTPUT": "memory:"}
)["OUTPUT"]
cut = run("export", DETECTIONS=in_memory, FORMAT="coco", PICTURES="crops", OUTPUT=f"{folder}/set")[
    0
]

utils.iface = MagicMock(
    **{"mainWindow.return_value": QMainWindow(), "mapCanvas.return_value": QgsMapCanvas()}
)
utils.iface.activeLayer.return_value = None
utils.iface.layerTreeView.return_value = tree = QgsLayerTreeView()
tree.setModel(model := QgsLayerTreeModel(QgsProject.instance().layerTreeRoot()))
for module in [*sys.modules.values()]:
    if getattr(module, "__name__", "").startswith("processing") and hasattr(module, "iface"):
        module.iface = utils.iface
QgsGui.editorWidgetRegistry().initEditors()
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog  # noqa: E402

dialog = BatchAlgorithmDialog(
    QgsApplication.processingRegistry().createAlgorithmById("skyfauna:detect")
)
panel = dialog.mainWidget()
while panel.batchRowCount() < len(rasters):
    panel.addRow()
for row, raster in enumerate(rasters):
    for name, value in {"INPUT": raster, "FIND": "cattle"}.items():
        wrapper = next(
            w for w in panel.wrappers[row] if w and w.parameterDefinition().name() == name
        )
        wrapper.setParameterValue(value, QgsProcessingContext())
    cell = panel.tblParameters.cellWidget(row + 1, panel.parameter_to_column["OUTPUT"])
    cell.setValue(f"{folder}/{row}.gpkg")
dialog.runAlgorithm()
while not dialog.runButton().isEnabled():
    QgsApplication.processEvents()
dialog.saveLogToFile(f"{folder}/batch.log")
report(selected=selected["INDIVIDUALS_COUNT"], cut=cut["ROWS"])
