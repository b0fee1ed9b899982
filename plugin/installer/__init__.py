"""The backend's own Python and libraries. Of QGIS it uses only feedback and one exception."""
