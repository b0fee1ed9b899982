"""What a user sees after a survey: the layers, the map, a detection's form and the demo project."""

import runpy
import sys
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingParameterDefinition, QgsProject, QgsSettings
from qgis.gui import QgsAttributeForm, QgsExternalResourceWidget, QgsGui
from qgis.PyQt.QtWidgets import QLabel
from session import processing, render, report, run
from skyfauna_qgis.processing_algorithms.layer_group import LayerGroup

demo, output = sys.argv[1:]
outputs, layers = run("survey", PHOTOS=f"{demo}/photos", FIND="cattle", OUTPUT=output)
picture, to_pixel = render([layers["individuals"]], layers["coverage"].extent())
spot = to_pixel.transform(next(layers["individuals"].getFeatures()).geometry().asPoint())

QgsGui.editorWidgetRegistry().initEditors()
sighting = next(layers["detections"].getFeatures())
form = QgsAttributeForm(layers["detections"], sighting)
labels = form.findChild(QgsExternalResourceWidget).findChildren(QLabel)

# As the dialog would: with a folder for a model, and onto the map.
values = {"PHOTOS": f"{demo}/photos", "FIND": "cattle", "OUTPUT": output}
QgsSettings().remove("skyfauna/own_models")  # an earlier run of the tests leaves its own
folder = str(Path(__file__).parents[3] / "models" / "general")
processing.runAndLoadResults(
    "skyfauna:survey", {**values, "MODEL": "spotter", "MODEL_FOLDER": folder}
)
(group,) = QgsProject.instance().layerTreeRoot().children()
first = {node.name(): node.itemVisibilityChecked() for node in group.children()}
QgsProject.instance().layerTreeRegistryBridge().setLayerInsertionPoint(group, 0)
stray = QgsProject.instance().addMapLayer(layers["coverage"].clone())
stray.setDataSource(f"{demo}/survey.gpkg|layername=coverage", "coverage", "ogr")
LayerGroup({"coverage": stray.source()}, set()).take(stray, QgsProject.instance().layerTreeRoot())
listed = QgsApplication.processingRegistry().createAlgorithmById("skyfauna:survey")
advanced = QgsProcessingParameterDefinition.Flag.FlagAdvanced
models = listed.parameterDefinition("MODEL").metadata()["widget_wrapper"]["value_hints"]
QgsSettings().remove("skyfauna/own_models")

project = QgsProject()
project.read(f"{demo}/demo.qgs")
algorithms = QgsApplication.processingRegistry().providerById("skyfauna").algorithms()
report(
    reference=runpy.run_path(Path(__file__).parents[3] / "tools/algorithm_reference.py")[
        "reference"
    ](),
    counted=outputs["INDIVIDUALS_COUNT"],
    renderers={name: layer.renderer().type() for name, layer in layers.items() if name != "photos"},
    group=first,
    groups=len(QgsProject.instance().layerTreeRoot().findGroups()),
    common={
        algorithm.name(): [
            one.name() for one in algorithm.parameterDefinitions() if not one.flags() & advanced
        ]
        for algorithm in algorithms
        if algorithm.group() != "Whole workflows"
    },
    models=models,
    marker=picture.pixelColor(int(spot.x()), int(spot.y())).name(),
    photo=sighting["photo"],
    photo_shown=any(label.pixmap() and not label.pixmap().isNull() for label in labels),
    project={layer.name(): layer.isValid() for layer in project.mapLayers().values()},
    project_crs=project.crs().authid(),
    without_help=[
        parameter.name()
        for algorithm in algorithms
        for parameter in algorithm.parameterDefinitions()
        if not parameter.help() and algorithm.group() != "Whole workflows"
    ],
)
