"""The thumbnails command."""

from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.events import QUIET, Reporter, counted
from skyfauna.files import Location
from skyfauna.layers.reader import Source
from skyfauna.outputs import check_output
from skyfauna.survey.reader import open_context
from skyfauna.survey.thumbnails import SUFFIX, write_thumbnails


def thumbnails(
    survey: Location, output: Location | None = None, reporter: Reporter = QUIET
) -> Result:
    """Write a low-resolution mosaic of the survey's photos, each on its footprint."""
    source = Source.of(survey).path
    path = Path(output) if output else source.with_suffix(f".thumbnails{SUFFIX}")
    check_output(path, [source], (SUFFIX, ".tif"))
    drawn = write_thumbnails(open_context(source), path, reporter)
    said = f"Made a mosaic of {counted(drawn, 'photo')}." if drawn else "It is up to date."
    return Result([said], {"drawn": drawn or 0}, path)
