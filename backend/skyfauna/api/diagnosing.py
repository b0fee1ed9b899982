"""The diagnose command."""

import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

from skyfauna import __version__
from skyfauna.api.results import Result
from skyfauna.events import QUIET, Reporter
from skyfauna.hub import downloaded, registry, runtime

_LIBRARIES = "numpy", "pandas", "rasterio", "pyogrio", "cv2", "torch", "torchvision", "transformers"


def diagnose(reporter: Reporter = QUIET) -> Result:
    """What a bug report needs. It holds no path and no key."""
    lines = [
        f"Skyfauna {__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"{os.cpu_count()} cores, {shutil.disk_usage(Path.home()).free / 1e9:.0f} GB of free disk",
    ]
    broken = []
    for name in _LIBRARIES:
        try:
            lines.append(f"{name} {import_module(name).__version__}")
        except Exception as error:  # a broken library fails in any way
            broken.append(name)
            lines.append(f"{name} does not load: {error!r}".replace(str(Path.home()), "~"))
    if not broken:
        lines.append("Models run on {} in {}".format(*runtime("auto")))
    ready = [name for name, entry in registry().items() if "repo" in entry and downloaded(name)]
    return Result([*lines, f"Models at hand: {', '.join(ready) or 'none'}"], {"broken": broken})
