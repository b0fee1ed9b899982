"""The base of the algorithms that take imagery: a folder of photos, or a layer."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsDistanceArea,
    QgsMultiBandColorRenderer,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterExtent,
    QgsProcessingParameterMapLayer,
    QgsRasterLayer,
    QgsRectangle,
)

from ..plugin.raster_copy import RasterCopy, needs_copy
from .base import Algorithm, Values
from .options import folder_parameter, remember_model
from .sources import as_path, is_blank, layer_of, vector_source


class ImageryAlgorithm(Algorithm):
    shows_photos = True
    layer_label = "Or a raster, footprints layer or COCO file"

    def add_inputs(self) -> None:
        self.add(
            folder_parameter("PHOTOS", "Folder of photos", optional=True),
            "A folder of drone or aircraft photos, or of orthomosaics. Subfolders are read too.",
        )
        self.add(
            QgsProcessingParameterMapLayer("INPUT", self.layer_label, optional=True),
            "An orthomosaic or other layer, in place of a folder. A raster that only QGIS can "
            "read (WMS, ECW) is first copied to a folder beside the output.",
        )
        self.add_advanced(
            QgsProcessingParameterBoolean("SELECTED", "Selected footprints only", False),
            "If the input is a layer of footprints or counts, use only its selected features.",
        )
        self.add_advanced(
            QgsProcessingParameterExtent("ANIMAL", "One animal, dragged on the map", optional=True),
            "Use this if the animal size in the log is wrong. Choose Draw on Map Canvas, and drag "
            "a box around one animal of typical size.",
        )
        self.add_advanced(
            folder_parameter("MODEL_FOLDER", "A taught model's folder", optional=True),
            "A folder from Teach a species or Train on a data set, to use in place of Model. "
            "After one run it is in the Model list.",
        )

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        if not is_blank(values.get("MODEL_FOLDER")):
            values = {**values, "MODEL": self.parameterAsFile(values, "MODEL_FOLDER", context)}
        super().prepareAlgorithm(values, context, feedback)
        self._model = self.parameterAsString(values, "MODEL", context)
        if not is_blank(values.get("ANIMAL")):
            box = self.parameterAsExtent(values, "ANIMAL", context)
            crs = self.parameterAsExtentCrs(values, "ANIMAL", context)
            self._options.append(_size_option(box, crs, context))
        return True

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        self._copy = None
        photos = (
            []
            if is_blank(values.get("PHOTOS"))
            else [self.parameterAsFile(values, "PHOTOS", context)]
        )
        if is_blank(values.get("INPUT")):
            if not photos:
                raise QgsProcessingException("Choose a folder of photos, or a layer.")
            return [], photos
        path = as_path(values["INPUT"])
        if path and not path.lower().endswith((".ecw", ".sid")):
            return [], [*photos, path]
        layer = self.parameterAsLayer(values, "INPUT", context)
        if layer is None:
            raise QgsProcessingException(f"{values['INPUT']} cannot be opened in QGIS.")
        if not isinstance(layer, QgsRasterLayer):
            if self.parameterAsBoolean(values, "SELECTED", context):
                values = {"INPUT": QgsProcessingFeatureSourceDefinition(layer.id(), True)}
            return [], [*photos, vector_source(self, values, "INPUT", context)]
        if needs_copy(layer):
            area = layer_of(self, values, "AREA", context)
            self._copy = RasterCopy(
                layer, area, self.parameterAsDouble(values, "GSD", context), context
            )
            return (["--sensor=thermal"] if _one_grey_band(layer) else []), photos
        return _bands_as_shown(layer), [*photos, layer.source().removeprefix("/vsicurl/")]

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        if self._copy:
            output = Path(self._output)
            self._positional.append(
                self._copy.write(output if output.suffix else output / "survey", feedback)
            )
        return super().processAlgorithm(values, context, feedback)

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        remember_model(self._model)
        return super().postProcessAlgorithm(context, feedback)


def _size_option(
    box: QgsRectangle, crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext
) -> str:
    """The box's longer side: --length in metres, or --size in pixels if it has no georeference."""
    if not crs.ellipsoidAcronym():
        return f"--size={max(box.width(), box.height())}"
    ruler, corner = QgsDistanceArea(), QgsPointXY(box.xMinimum(), box.yMinimum())
    ruler.setSourceCrs(crs, context.transformContext())
    ruler.setEllipsoid(crs.ellipsoidAcronym())
    ends = QgsPointXY(box.xMaximum(), box.yMinimum()), QgsPointXY(box.xMinimum(), box.yMaximum())
    return f"--length={max(ruler.measureLine(corner, end) for end in ends):.3f}"


def _one_grey_band(layer: QgsRasterLayer) -> bool:
    return bool(layer.bandCount() == 1 and layer.renderer().type() == "singlebandgray")


def _bands_as_shown(layer: QgsRasterLayer) -> list[str]:
    """The bands that QGIS displays. The user's own --bands comes later, and overrides this."""
    shown = layer.renderer()
    if not isinstance(shown, QgsMultiBandColorRenderer):
        return []
    bands = shown.redBand(), shown.greenBand(), shown.blueBand()
    # 1, 2, 3 is QGIS's default whatever the bands hold, so it is not taken as the user's choice.
    return ["--bands={},{},{}".format(*bands)] if min(bands) > 0 and bands != (1, 2, 3) else []
