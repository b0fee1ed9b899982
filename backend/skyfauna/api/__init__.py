"""Each command as a function: it reads its inputs, runs a stage, writes, and returns a Result.

A function's module is imported on first use, so a command loads only the libraries that it needs.
"""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

_MODULE_OF = {
    "Result": "skyfauna.api.results",
    "Survey": "skyfauna.survey.survey",
    "audit": "skyfauna.api.audits",
    "cache": "skyfauna.api.diagnostics",
    "catalogue": "skyfauna.api.identities",
    "check": "skyfauna.api.audits",
    "demo": "skyfauna.api.sample_survey",
    "describe": "skyfauna.api.site",
    "detect": "skyfauna.api.surveys",
    "diagnose": "skyfauna.api.diagnostics",
    "estimate": "skyfauna.api.estimates",
    "evaluate": "skyfauna.api.labels",
    "export": "skyfauna.api.exports",
    "footprints": "skyfauna.api.placement",
    "identify": "skyfauna.api.identities",
    "import_labels": "skyfauna.api.labels",
    "link": "skyfauna.api.surveys",
    "merge": "skyfauna.api.merges",
    "models": "skyfauna.api.model_list",
    "open_survey": "skyfauna.survey.reader",
    "rank": "skyfauna.api.workspace",
    "relearn": "skyfauna.api.audits",
    "report": "skyfauna.api.reports",
    "save_survey": "skyfauna.api.destination",
    "search": "skyfauna.api.surveys",
    "simulate": "skyfauna.api.sample_survey",
    "survey": "skyfauna.api.surveys",
    "teach": "skyfauna.api.taught_model",
    "thumbnails": "skyfauna.api.thumbnail_map",
    "train": "skyfauna.api.trained_model",
    "trend": "skyfauna.api.trends",
    "view": "skyfauna.api.workspace",
}
__all__ = [*_MODULE_OF]

if TYPE_CHECKING:
    from skyfauna.api.audits import audit, check, relearn
    from skyfauna.api.destination import save_survey
    from skyfauna.api.diagnostics import cache, diagnose
    from skyfauna.api.estimates import estimate
    from skyfauna.api.exports import export
    from skyfauna.api.identities import catalogue, identify
    from skyfauna.api.labels import evaluate, import_labels
    from skyfauna.api.merges import merge
    from skyfauna.api.model_list import models
    from skyfauna.api.placement import footprints
    from skyfauna.api.reports import report
    from skyfauna.api.results import Result
    from skyfauna.api.sample_survey import demo, simulate
    from skyfauna.api.site import describe
    from skyfauna.api.surveys import detect, link, search, survey
    from skyfauna.api.taught_model import teach
    from skyfauna.api.thumbnail_map import thumbnails
    from skyfauna.api.trained_model import train
    from skyfauna.api.trends import trend
    from skyfauna.api.workspace import rank, view
    from skyfauna.survey.reader import open_survey
    from skyfauna.survey.survey import Survey
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
