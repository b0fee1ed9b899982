"""Each command as a function: it reads its inputs, runs a stage, writes, and returns a Result."""

from skyfauna.api.audits import audit, check, relearn
from skyfauna.api.diagnostics import cache, diagnose
from skyfauna.api.estimates import estimate
from skyfauna.api.exports import export
from skyfauna.api.identities import catalogue, identify
from skyfauna.api.labels import evaluate, import_labels
from skyfauna.api.merges import merge
from skyfauna.api.model_list import models
from skyfauna.api.placement import footprints
from skyfauna.api.reports import report
from skyfauna.api.results import Result, save_survey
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

__all__ = [
    "Result",
    "Survey",
    "audit",
    "cache",
    "catalogue",
    "check",
    "demo",
    "describe",
    "detect",
    "diagnose",
    "estimate",
    "evaluate",
    "export",
    "footprints",
    "identify",
    "import_labels",
    "link",
    "merge",
    "models",
    "open_survey",
    "rank",
    "relearn",
    "report",
    "save_survey",
    "search",
    "simulate",
    "survey",
    "teach",
    "thumbnails",
    "train",
    "trend",
    "view",
]
