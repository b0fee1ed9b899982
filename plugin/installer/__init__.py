"""Installs the backend's Python and libraries. From QGIS it needs only feedback and one error."""
