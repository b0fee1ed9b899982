"""Count wildlife in aerial imagery. Each command is a function in `skyfauna.api`."""

__version__ = "0.1.0"
