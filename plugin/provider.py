"""The Processing provider `skyfauna`, and the plugin that registers it."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..processing_algorithms import ALGORITHMS
from .launcher import PYTHON_SETTING, ROOT, SCHEMA


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "skyfauna"

    def name(self) -> str:
        return "Skyfauna"

    def versionInfo(self) -> str:
        return str(SCHEMA["version"])

    def icon(self) -> QIcon:
        return QIcon(str(ROOT / "plugin" / "icon.svg"))

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        ProcessingConfig.addSetting(
            Setting(self.name(), PYTHON_SETTING, "The backend's Python", "", valuetype=Setting.FILE)
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(PYTHON_SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())


class Plugin:
    def __init__(self) -> None:
        self._provider: Provider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider("skyfauna")
        self._provider = None
