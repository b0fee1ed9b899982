"""The backend's settings, from its schema, as Processing parameters and back as arguments."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsSettings,
)

from ..plugin.locations import SCHEMA
from .sources import as_path, is_blank, raster_file, vector_source

_LAYER_PARAMETERS = {
    "DEM": QgsProcessingParameterRasterLayer,
    "IMAGERY": QgsProcessingParameterRasterLayer,
    "AREA": QgsProcessingParameterFeatureSource,
    "STUDY_AREA": QgsProcessingParameterFeatureSource,
    "PRIOR": QgsProcessingParameterMapLayer,
}
_OWN_MODELS = "skyfauna/own_models"
_MODELS_KEPT = 8  # recently used models in the Model list. A guess


def _own_models() -> list[str]:
    return list(QgsSettings().value(_OWN_MODELS, [], type=list))


def remember_model(model: str) -> None:
    """Add a taught or imported model to the dialogs' Model list."""
    if model and model not in SCHEMA["detectors"]:
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        QgsSettings().setValue(
            _OWN_MODELS, [*dict.fromkeys([model, *_own_models()])][:_MODELS_KEPT]
        )


def options_of(command: str) -> dict[str, dict[str, Any]]:
    """A command's settings from the schema, keyed by Processing parameter name."""
    groups = (SCHEMA["settings"][group] for group in SCHEMA["commands"][command]["settings"])
    return {name.upper(): option for group in groups for name, option in group.items()}


def folder_parameter(name: str, label: str, optional: bool = False) -> QgsProcessingParameterFile:
    folder = QgsProcessingParameterFile.Behavior.Folder
    return QgsProcessingParameterFile(name, label, folder, optional=optional)


def parameter(name: str, option: dict[str, Any]) -> QgsProcessingParameterDefinition:
    label, default, kind = option["label"], option["default"], option["type"]
    optional = default is None
    if option["choices"] and not option["many"]:
        made = QgsProcessingParameterEnum(
            name, label, option["choices"], defaultValue=default, usesStaticStrings=True
        )
    elif kind == "flag":
        made = QgsProcessingParameterBoolean(name, label, default)
    elif name == "UNIREID":
        made = folder_parameter(name, label, optional=True)
    elif kind == "file":
        made = _LAYER_PARAMETERS.get(name, QgsProcessingParameterFile)(name, label, optional=True)
    elif kind == "text" or option["many"]:
        made = QgsProcessingParameterString(name, label, default, optional=optional)
        if name == "MODEL":  # a drop-down list in the dialog, but free text in a script
            own = [
                one for one in _own_models() if Path(one).exists() or not Path(one).is_absolute()
            ]
            made.setMetadata({"widget_wrapper": {"value_hints": [*SCHEMA["detectors"], *own]}})
    else:
        types = QgsProcessingParameterNumber.Type
        made = QgsProcessingParameterNumber(
            name, label, types.Integer if kind == "integer" else types.Double, default, optional
        )
        if kind == "number" and default is not None:
            made.setMetadata({"widget_wrapper": {"decimals": 4}})
        if option["low"] is not None:
            made.setMinimum(option["low"])
        if option["high"] is not None:
            made.setMaximum(option["high"])
    among = f" Any of: {', '.join(option['choices'])}." if option["choices"] else ""
    several = f"{among} Separate several values with semicolons." if option["many"] else ""
    made.setHelp(option["help"] + several)
    if option["advanced"]:
        made.setFlags(made.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return made


def arguments(
    algorithm: QgsProcessingAlgorithm,
    name: str,
    option: dict[str, Any],
    values: dict[str, Any],
    context: QgsProcessingContext,
) -> list[str]:
    """The command-line arguments for one setting's value."""
    flag, kind, given = option["flag"], option["type"], (values, name, context)
    # The dialog passes defaults too. A default choice such as --sensor=auto is left out, or it
    # would override the option that was taken from the layer.
    if is_blank(values.get(name)) or (option["choices"] and values[name] == option["default"]):
        return []
    if kind == "flag":
        return [flag if algorithm.parameterAsBoolean(*given) else f"--no-{flag[2:]}"]
    if option["many"]:
        items = [item.strip() for item in re.split("[;\n]", algorithm.parameterAsString(*given))]
        items = [item.replace(",", ".") if kind == "number" else item for item in items]
        return [f"{flag}={item}" for item in items if item]
    if name in _LAYER_PARAMETERS:
        raster = (
            "AREA" not in name
            and not as_path(values[name])
            and algorithm.parameterAsRasterLayer(*given)
        )
        return [f"{flag}={(raster_file if raster else vector_source)(algorithm, *given)}"]
    readers = {"integer": algorithm.parameterAsInt, "number": algorithm.parameterAsDouble}
    return [f"{flag}={readers.get(kind, algorithm.parameterAsString)(*given)}"]
