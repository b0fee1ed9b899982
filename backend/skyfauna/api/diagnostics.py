"""The diagnose and cache commands."""

from skyfauna.api.results import Result
from skyfauna.detect.diagnosis import diagnosis
from skyfauna.events import QUIET, Reporter
from skyfauna.files import cache_folder
from skyfauna.store import cache_bytes, clear_cache


def diagnose(reporter: Reporter = QUIET) -> Result:
    """Report what a bug report needs. It includes no file path and no API key."""
    return Result(*diagnosis())


def cache(clear: bool = False, reporter: Reporter = QUIET) -> Result:
    """Show the result cache's size, or empty it."""
    size = cache_bytes()
    if clear:
        clear_cache()
    said = (
        f"{'Cleared' if clear else 'The result cache holds'} {size / 1e6:.1f} MB: {cache_folder()}"
    )
    return Result([said], {"bytes": cache_bytes(), "path": str(cache_folder())})
