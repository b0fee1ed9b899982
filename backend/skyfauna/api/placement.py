"""The footprints command."""

from collections.abc import Sequence

from skyfauna.api.destination import destination, saved
from skyfauna.api.results import Result
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, several
from skyfauna.intake.photos import placed
from skyfauna.settings import FootprintSettings
from skyfauna.survey.writer import taking_over


def footprints(
    photos: Sequence[Location],
    output: Location | None = None,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Place photos on the ground, with their flight lines and the gaps between them."""
    path, earlier = destination(output, [*(photos := several(photos)), placement.log])
    survey, found = placed(photos, placement, reporter)
    return saved(taking_over(survey, earlier), path, found, reporter)
