"""Count wildlife in aerial imagery. Each command is a function in `skyfauna.api`."""

import os

# ONNX Runtime reports its use to its makers, unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
