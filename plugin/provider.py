"""The Processing provider `skyfauna`, and the plugin that registers it."""

from __future__ import annotations

from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..processing_algorithms import ALGORITHMS
from .locations import MODELS_SETTING, PYTHON_SETTING, ROOT, SCHEMA, SOURCE_SETTING

_SETTINGS = {
    PYTHON_SETTING: ("Python of an existing backend", Setting.FILE),
    MODELS_SETTING: ("Folder of models", Setting.FOLDER),
    SOURCE_SETTING: ("Another package source", Setting.STRING),
}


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
        for name, (label, kind) in _SETTINGS.items():
            ProcessingConfig.addSetting(Setting(self.name(), name, label, "", valuetype=kind))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        for name in _SETTINGS:
            ProcessingConfig.removeSetting(name)

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())

    def add_models(self) -> None:
        """Add the Processing models. They load only after their algorithms are registered."""
        for file in sorted((ROOT / "models" / "processing").glob("*.model3")):
            model = QgsProcessingModelAlgorithm()
            if model.fromFile(str(file)):
                self.addAlgorithm(model)
        self.algorithmsLoaded.emit()


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: Provider | None = None
        self.window: Any = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            self._provider.add_models()

    def initGui(self) -> None:
        from .window import Window

        self.initProcessing()
        self.window = Window(self._iface)

    def unload(self) -> None:
        if self.window:
            self.window.dispose()
        QgsApplication.processingRegistry().removeProvider("skyfauna")
        self._provider = self.window = None
