"""Each command as a function: it reads its inputs, runs a stage, writes, and returns a Result."""

from skyfauna.api.audit import audit, check, relearn
from skyfauna.api.demo import demo, simulate
from skyfauna.api.diagnosing import cache, diagnose
from skyfauna.api.estimating import estimate
from skyfauna.api.identifying import catalogue, identify
from skyfauna.api.labelling import evaluate, import_labels
from skyfauna.api.merging import merge
from skyfauna.api.models import models
from skyfauna.api.placing import footprints
from skyfauna.api.report import report
from skyfauna.api.results import Result, save_survey
from skyfauna.api.reviewing import rank, view
from skyfauna.api.sharing import export
from skyfauna.api.site import describe
from skyfauna.api.surveying import detect, link, search, survey
from skyfauna.api.teaching import teach
from skyfauna.api.thumbnails import thumbnails
from skyfauna.api.training import train
from skyfauna.api.trends import trend
from skyfauna.survey.opening import open_survey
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
