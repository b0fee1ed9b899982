"""The base classes of the algorithms: parameters in, one backend command, styled layers out."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFileDestination,
)

from ..plugin import launcher
from ..plugin.locations import SCHEMA
from ..plugin.open_files import OPEN_FILES
from . import options
from .layer_group import PHOTOS, LayerGroup
from .sources import as_path, is_blank

Values = dict[str, Any]


class BaseAlgorithm(QgsProcessingAlgorithm):
    """The name, group, icon and help that every Skyfauna algorithm has."""

    command: str
    title: str
    section = "Stages"
    instructions = ""

    def add(self, parameter: QgsProcessingParameterDefinition, help: str) -> None:
        parameter.setHelp(help)
        self.addParameter(parameter)

    def add_advanced(self, parameter: QgsProcessingParameterDefinition, help: str) -> None:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.add(parameter, help)

    def group(self) -> str:
        return self.section

    def groupId(self) -> str:
        return self.section.lower().replace(" ", "_")

    def name(self) -> str:
        return self.command.replace("-", "_")

    def displayName(self) -> str:
        return self.title

    def shortDescription(self) -> str:
        return str(SCHEMA["commands"][self.command]["help"])

    def shortHelpString(self) -> str:
        return f"{self.shortDescription()}\n\n{self.instructions}"

    def icon(self) -> Any:
        return self.provider().icon() if self.provider() else super().icon()

    def createInstance(self) -> BaseAlgorithm:
        return type(self)()


class Algorithm(BaseAlgorithm):
    """Runs one backend command, with that command's settings as parameters.

    A subclass adds its inputs, and turns them into the command's arguments.
    """

    files: ClassVar[tuple[str, ...]] = ()
    """Keys of the backend's result that name other output files."""
    layers: ClassVar[tuple[str, ...]] = ()
    """The layers that are outputs. The first is always switched on in the map."""
    layers_in = "output"
    """The key of the backend's result that names the GeoPackage of those layers."""
    figures: ClassVar[dict[str, str]] = {}
    """Keys of the backend's result that become numeric outputs, with their labels."""
    shows_photos = False
    """Whether to add the photos' thumbnails to the map, under the layers."""
    advanced: ClassVar[tuple[str, ...]] = ()
    """Settings that other dialogs show, and this one hides under the advanced parameters."""
    has_destination = True

    def add_inputs(self) -> None:
        """Add the parameters that come before the settings."""

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        """The command's options and positional arguments. Runs on the main thread, for layers."""
        raise NotImplementedError

    def add_destination(self) -> None:
        parameter = QgsProcessingParameterFileDestination("OUTPUT", "Output", "GeoPackage (*.gpkg)")
        self.add(
            parameter,
            "A GeoPackage for all the layers, with their styles. If it exists, your verdicts in "
            "it are kept.",
        )

    def geopackage(self) -> Path | None:
        """The GeoPackage that the run will replace, which QGIS may have open."""
        return Path(self._output) if self._output.lower().endswith(".gpkg") else None

    def more_outputs(self, result: Values, source: str) -> Values:
        """Further outputs. `source` plus a layer's name is the URI of that layer."""
        return {}

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add_inputs()
        for name, option in options.options_of(self.command).items():
            advanced = option["advanced"] or name in self.advanced
            self.addParameter(options.parameter(name, {**option, "advanced": advanced}))
        if self.has_destination:
            self.add_destination()
        for layer in self.layers:
            self.addOutput(QgsProcessingOutputVectorLayer(layer.upper(), layer.capitalize()))
        for figure, label in self.figures.items():
            self.addOutput(QgsProcessingOutputNumber(self._output_name(figure), label))

    def checkParameterValues(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Paths are left for the backend to check: it reads folders and COCO, which QGIS cannot."""
        for parameter in self.parameterDefinitions():
            value = values.get(parameter.name())
            if not as_path(value) and not parameter.checkValueIsAcceptable(value, context):
                wrong = "is missing" if is_blank(value) else f"cannot be {value}"
                return False, f"{parameter.description()} ({parameter.name()}) {wrong}."
        return True, ""

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self._options, self._positional = self.input_arguments(values, context)
        for name, option in options.options_of(self.command).items():
            self._options += options.arguments(self, name, option, values, context)
        wanted = not is_blank(values.get("OUTPUT")) or bool(self.layers)
        self._output = self.parameterAsFileOutput(values, "OUTPUT", context) if wanted else ""
        self._to_load: dict[str, str] = {}
        return True

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        output = [f"--output={self._output}"] if self._output else []
        arguments = [self.command, *self._options, *output, "--", *self._positional]
        file = self.geopackage()
        with ExitStack() as stack:
            self._on_the_map = stack.enter_context(OPEN_FILES.released(file)) if file else []
            self.result = result = launcher.run(arguments, feedback)
        for sentence in result["summary"]:
            feedback.pushInfo(sentence)
        outputs = {
            self._output_name(figure): result[figure] for figure in (*self.figures, *self.files)
        }
        if result[self.layers_in] and Path(result[self.layers_in]).suffix.lower() == ".gpkg":
            source = f"{result[self.layers_in]}|layername="
            outputs.update({layer.upper(): source + layer for layer in self.layers})
            outputs.update(self.more_outputs(result, source))
            self._to_load = {name: source + name for name in result["layers"]}
            if self.shows_photos and "footprints" in self._to_load and context.project():
                self._to_load.update(_thumbnails(result[self.layers_in], feedback))
        return {**outputs, "OUTPUT": self._output} if self._output else outputs

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        if self._to_load:
            # Show the coverage of a partial run, so that unprocessed ground does not seem empty.
            shown = {*self.layers[:1], *(["coverage"] if self.result.get("partial") else [])}
            LayerGroup(self._to_load, shown).load(context, self._on_the_map)
        return {}

    def _output_name(self, figure: str) -> str:
        return f"{figure}_count".upper() if figure in self.layers else figure.upper()


def _thumbnails(survey: str, feedback: QgsProcessingFeedback) -> dict[str, str]:
    """Make the raster of thumbnails. A failure is only a warning, as the count is still valid."""
    try:
        return {PHOTOS: launcher.run(["thumbnails", "--", survey], feedback)["output"]}
    except QgsProcessingException as error:
        feedback.pushWarning(f"The photos are not shown on the map. {error}")
        return {}
