"""Every setting, with its default, range and help. The CLI and QGIS are both built from these."""

from skyfauna.settings.base import Settings, flag, options_of
from skyfauna.settings.captions import CaptionSettings, ClueSettings, EndpointSettings
from skyfauna.settings.counting import (
    DetectSettings,
    EvaluateSettings,
    LinkSettings,
    SearchSettings,
    SimulateSettings,
)
from skyfauna.settings.estimating import AuditSettings, EstimateSettings
from skyfauna.settings.identifying import IdentifySettings
from skyfauna.settings.learning import ImportSettings, LabelSettings, TeachSettings, TrainSettings
from skyfauna.settings.placing import FootprintSettings
from skyfauna.settings.reporting import ReportSettings, SiteSettings, TableSettings
from skyfauna.settings.sharing import ExportSettings, TrendSettings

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
