"""What the algorithms share: settings from the schema, one backend run, and styled layers back."""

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
from ..plugin.handover import HANDOVER
from ..plugin.locations import SCHEMA
from . import options
from .layer_group import PHOTOS, LayerGroup
from .sources import as_path, is_blank

Values = dict[str, Any]


class Described(QgsProcessingAlgorithm):
    command: str
    title: str
    section = "Stages"
    advice = ""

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
        return f"{self.shortDescription()}\n\n{self.advice}"

    def icon(self) -> Any:
        return self.provider().icon() if self.provider() else super().icon()

    def createInstance(self) -> Described:
        return type(self)()


class Algorithm(Described):
    """A subclass adds its inputs, and turns them into the command's arguments."""

    files: ClassVar[tuple[str, ...]] = ()
    """The result's other files that are outputs."""
    layers: ClassVar[tuple[str, ...]] = ()
    layers_in = "output"
    """Which of the result's files holds the layers."""
    figures: ClassVar[dict[str, str]] = {}
    """The result's numbers that a model can use, with their labels."""
    shows_photos = False
    """Whether the thumbnails of a photo survey are laid under its layers."""
    advanced: ClassVar[tuple[str, ...]] = ()
    """Settings that are common elsewhere, and seldom needed here."""

    def add_inputs(self) -> None:
        raise NotImplementedError

    def input_arguments(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[list[str], list[str]]:
        """Options, and positional arguments. It runs on the main thread, where layers live."""
        raise NotImplementedError

    def add_destination(self) -> None:
        parameter = QgsProcessingParameterFileDestination("OUTPUT", "Output", "GeoPackage (*.gpkg)")
        self.add(parameter, "Holds every layer, with its style. Verdicts already in it are kept.")

    def geopackage(self) -> Path | None:
        """The one that the run replaces, which QGIS may have open."""
        return Path(self._output) if self._output.lower().endswith(".gpkg") else None

    def more_outputs(self, result: Values, source: str) -> Values:
        """`source` with a layer's name added is that layer."""
        return {}

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add_inputs()
        for name, option in options.options_of(self.command).items():
            advanced = option["advanced"] or name in self.advanced
            self.addParameter(options.parameter(name, {**option, "advanced": advanced}))
        self.add_destination()
        for layer in self.layers:
            self.addOutput(QgsProcessingOutputVectorLayer(layer.upper(), layer.capitalize()))
        for figure, label in self.figures.items():
            self.addOutput(QgsProcessingOutputNumber(self._output_name(figure), label))

    def checkParameterValues(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Files are the backend's to judge: it reads folders and COCO, which QGIS cannot load."""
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
        arguments, file = (
            [self.command, *self._options, *output, "--", *self._positional],
            self.geopackage(),
        )
        with ExitStack() as stack:
            self._on_the_map = stack.enter_context(HANDOVER.released(file)) if file else []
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
            # Ground that was not looked at must not pass for ground with no animals.
            shown = {*self.layers[:1], *(["coverage"] if self.result.get("partial") else [])}
            LayerGroup(self._to_load, shown).load(context, self._on_the_map)
        return {}

    def _output_name(self, figure: str) -> str:
        return f"{figure}_count".upper() if figure in self.layers else figure.upper()


def _thumbnails(survey: str, feedback: QgsProcessingFeedback) -> dict[str, str]:
    """The count stands without them."""
    try:
        return {PHOTOS: launcher.run(["thumbnails", "--", survey], feedback)["output"]}
    except QgsProcessingException as error:
        feedback.pushWarning(f"The photos are not shown on the map. {error}")
        return {}
