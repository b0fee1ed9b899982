"""The diagnose and cache commands."""

import os
import platform
import shutil
from importlib import import_module
from pathlib import Path

from skyfauna import __version__
from skyfauna.api.results import Result
from skyfauna.events import QUIET, Reporter
from skyfauna.files import cache_folder
from skyfauna.hub import downloaded, registry, runtime
from skyfauna.store import cache_bytes, clear_cache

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
        from skyfauna.detect.int8 import weight_levels

        device, dtype = runtime("auto")
        lines.append(f"Models run on {device} in {'int8' if weight_levels(device) else dtype}")
    ready = [name for name, entry in registry().items() if "repo" in entry and downloaded(name)]
    return Result([*lines, f"Models at hand: {', '.join(ready) or 'none'}"], {"broken": broken})


def cache(clear: bool = False, reporter: Reporter = QUIET) -> Result:
    """Show the result cache's size, or empty it."""
    size = cache_bytes()
    if clear:
        clear_cache()
    said = (
        f"{'Cleared' if clear else 'The result cache holds'} {size / 1e6:.1f} MB: {cache_folder()}"
    )
    return Result([said], {"bytes": cache_bytes(), "path": str(cache_folder())})
