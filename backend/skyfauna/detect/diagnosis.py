"""An installation check: whether the libraries load, and which device runs the models."""

import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

from skyfauna import __version__
from skyfauna.events import Findings
from skyfauna.hub import downloaded, registry, runtime, uses_gpu

_LIBRARIES = (
    "numpy",
    "pandas",
    "rasterio",
    "pyogrio",
    "cv2",
    "onnxruntime",
    "torch",
    "torchvision",
    "transformers",
)


def diagnosis() -> Findings:
    """Versions and hardware for a bug report, with no private path or API key."""
    lines = [
        f"Skyfauna {__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"{os.cpu_count()} cores, {shutil.disk_usage(Path.home()).free / 1e9:.0f} GB of free disk",
    ]
    broken = []
    for name in _LIBRARIES:
        try:
            lines.append(f"{name} {import_module(name).__version__}")
        except Exception as error:  # a broken library may raise anything
            broken.append(name)
            lines.append(f"{name} does not load: {error!r}".replace(str(Path.home()), "~"))
    if not broken:
        from skyfauna.detect.graph import largest_weight

        bits = f"cpu in int8, with weights up to {largest_weight()}"
        lines.append(f"Models run on {runtime('auto')[0] if uses_gpu('auto') else bits}")
    ready = [name for name, entry in registry().items() if "repo" in entry and downloaded(name)]
    return ([*lines, f"Models at hand: {', '.join(ready) or 'none'}"], {"broken": broken})
