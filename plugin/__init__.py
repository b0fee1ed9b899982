"""The QGIS side of Skyfauna. It imports only the standard library and `qgis`."""
