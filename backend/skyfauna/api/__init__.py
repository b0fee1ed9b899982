"""Each command as a function: it reads its inputs, runs a stage, writes, and returns a Result."""

from skyfauna.api.demo import demo, simulate
from skyfauna.api.detecting import detect
from skyfauna.api.diagnosing import cache, diagnose
from skyfauna.api.estimating import audit, estimate
from skyfauna.api.exporting import export
from skyfauna.api.identifying import catalogue, identify
from skyfauna.api.labelling import evaluate, import_labels
from skyfauna.api.linking import link
from skyfauna.api.models import models
from skyfauna.api.placing import footprints
from skyfauna.api.reporting import report
from skyfauna.api.results import Result
from skyfauna.api.reviewing import rank, view
from skyfauna.api.searching import search
from skyfauna.api.surveying import survey
from skyfauna.api.teaching import teach
from skyfauna.api.training import train

__all__ = [
    "Result",
    "audit",
    "cache",
    "catalogue",
    "demo",
    "detect",
    "diagnose",
    "estimate",
    "evaluate",
    "export",
    "footprints",
    "identify",
    "import_labels",
    "link",
    "models",
    "rank",
    "report",
    "search",
    "simulate",
    "survey",
    "teach",
    "train",
    "view",
]
