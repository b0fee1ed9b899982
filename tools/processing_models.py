"""Write the Processing models. Run it with ./run qgis-python, in the oldest supported QGIS."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests" / "plugin" / "in_qgis"))

import session  # noqa: E402, F401
from qgis.core import (  # noqa: E402
    QgsApplication,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source  # noqa: E402
from qgis.PyQt.QtCore import QPointF  # noqa: E402

# A parameter is "" if it is an input of the model, or "step.OUTPUT" if an earlier step gives it.
_TABLE = {"STUDY_AREA": "", "SECTION_FIELD": "", "RATIO": ""}
MODELS = {
    "Orthomosaic census": {
        "detect": {"INPUT": "", "FIND": "", "MODEL": "", "AREA": ""},
        "estimate": {"COUNTS": "detect.DETECTIONS", **_TABLE},
        "report": {"SURVEY": "detect.DETECTIONS", **_TABLE},
    },
    "Photo survey": {
        "footprints": {"PHOTOS": ""},
        "detect": {"INPUT": "footprints.FOOTPRINTS", "FIND": "", "MODEL": ""},
        "link": {"DETECTIONS": "detect.DETECTIONS"},
        "estimate": {"COUNTS": "link.DETECTIONS", **_TABLE},
        "report": {"SURVEY": "link.DETECTIONS", **_TABLE},
    },
    "Search and estimate": {
        "search": {"PHOTOS": "", "INPUT": "", "FIND": "", "MODEL": "", "BUDGET": ""},
        "estimate": {"COUNTS": "search.DETECTIONS", **_TABLE},
        "report": {"SURVEY": "search.DETECTIONS", **_TABLE},
    },
}
_RENAMED = {("Orthomosaic census", "INPUT"): "Orthomosaic"}
_SEARCH_BUDGET = 0.3  # share of the images, as in the estimates of benchmarks/search.py


def model_of(name: str, steps: dict[str, dict[str, str]]) -> QgsProcessingModelAlgorithm:
    model = QgsProcessingModelAlgorithm(name, "Whole workflows")
    helps = {}
    outputs = {
        [*steps][-3]: {"survey": "OUTPUT"},
        "estimate": {"estimate": "OUTPUT", "table": "TABLE"},
        "report": {"report": "OUTPUT"},
    }
    for place, (step, parameters) in enumerate(steps.items()):
        algorithm = QgsApplication.processingRegistry().algorithmById(f"skyfauna:{step}")
        child = QgsProcessingModelChildAlgorithm(algorithm.id())
        child.setChildId(step)
        child.setDescription(algorithm.displayName())
        child.setPosition(QPointF(450, 70 + 130 * place))
        for key, given in parameters.items():
            if not given and key not in helps:
                definition = algorithm.parameterDefinition(key).clone()
                definition.setDescription(_RENAMED.get((name, key), definition.description()))
                default = _SEARCH_BUDGET if key == "BUDGET" else definition.defaultValue()
                definition.setDefaultValue(default)
                helps[key] = definition.help()
                component = QgsProcessingModelParameter(key)
                component.setPosition(QPointF(150, 50 + 60 * len(model.parameterComponents())))
                model.addModelParameter(definition, component)
            source = (
                Source.fromChildOutput(*given.split("."))
                if given
                else Source.fromModelParameter(key)
            )
            child.addParameterSources(key, [source])
        made = {}
        for number, (label, key) in enumerate(outputs.get(step, {}).items()):
            made[label] = output = QgsProcessingModelOutput(label, label)
            output.setChildId(step)
            output.setChildOutputName(key)
            output.setPosition(QPointF(730, 110 + 130 * place + 45 * number))
        child.setModelOutputs(made)
        model.addChildAlgorithm(child)
    model.setParameterOrder([*helps])
    model.setHelpContent(helps | {"ALG_DESC": f"It runs these in turn: {', '.join(steps)}."})
    model.updateDestinationParameters()
    return model


if __name__ == "__main__":
    (folder := ROOT / "models" / "processing").mkdir(exist_ok=True)
    for title, chain in MODELS.items():
        model_of(title, chain).toFile(str(folder / f"{title.lower().replace(' ', '-')}.model3"))
