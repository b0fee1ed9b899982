"""The teach command."""

from collections.abc import Sequence
from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.settings import LabelSettings, TeachSettings
from skyfauna.teach.methods import teach_into


def teach(
    labels: Sequence[Location],
    output: Location,
    teaching: TeachSettings = TeachSettings(),
    labelling: LabelSettings = LabelSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Make a detector from a few labels, which may be partial."""
    return Result(*teach_into(Path(output), labels, teaching, labelling, reporter), Path(output))
