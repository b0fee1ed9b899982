"""The plugin's installer with no QGIS, of which it needs only feedback and an exception."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace


class Refusal(Exception):
    pass


class Feedback:
    def __init__(self):
        self.lines, self.cancelled = [], False

    def isCanceled(self):
        return self.cancelled

    def setProgress(self, percent):
        pass

    def pushInfo(self, line):
        self.lines.append(line)

    pushConsoleInfo = setProgressText = pushInfo


def installer(root):
    """Its modules, by name."""
    core, plugin = ModuleType("qgis.core"), ModuleType("plugin")
    core.QgsProcessingException = Refusal
    core.QgsFeedback = core.QgsProcessingFeedback = Feedback
    plugin.__path__ = [str(root / "plugin")]
    sys.modules["plugin"] = plugin
    names = "advice", "computer", "installation", "pins", "stamp"
    sys.modules["qgis.core"] = core
    try:
        modules = {name: import_module(f"plugin.installer.{name}") for name in names}
    finally:
        del sys.modules["qgis.core"]
    return SimpleNamespace(**modules, processes=import_module("plugin.processes"))
