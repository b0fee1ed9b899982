"""The QGIS plugin's entry point. QGIS loads this folder as the package `skyfauna_qgis`."""


def classFactory(iface: object) -> object:
    from .plugin.provider import Plugin

    return Plugin(iface)
