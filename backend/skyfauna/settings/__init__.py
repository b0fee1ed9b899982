"""Every setting, with its default, range and help. The CLI and QGIS are both built from these."""

from skyfauna.settings.base import Settings, flag, options_of
from skyfauna.settings.captions import CaptionSettings, ClueSettings, EndpointSettings
from skyfauna.settings.detection import (
    DetectSettings,
    EvaluateSettings,
    LinkSettings,
    SearchSettings,
    SimulateSettings,
)
from skyfauna.settings.estimates import AuditSettings, EstimateSettings
from skyfauna.settings.exports import ExportSettings, TrendSettings
from skyfauna.settings.identities import IdentifySettings
from skyfauna.settings.models import ImportSettings, LabelSettings, TeachSettings, TrainSettings
from skyfauna.settings.placement import FootprintSettings
from skyfauna.settings.reports import ReportSettings, SiteSettings, TableSettings

__all__ = [
    "AuditSettings",
    "CaptionSettings",
    "ClueSettings",
    "DetectSettings",
    "EndpointSettings",
    "EstimateSettings",
    "EvaluateSettings",
    "ExportSettings",
    "FootprintSettings",
    "IdentifySettings",
    "ImportSettings",
    "LabelSettings",
    "LinkSettings",
    "ReportSettings",
    "SearchSettings",
    "Settings",
    "SimulateSettings",
    "SiteSettings",
    "TableSettings",
    "TeachSettings",
    "TrainSettings",
    "TrendSettings",
    "flag",
    "options_of",
]
