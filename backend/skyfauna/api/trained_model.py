"""The train command."""

from collections.abc import Sequence
from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, several
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.full_training import LEARNERS, train_detector


def train(
    labels: Sequence[Location],
    output: Location,
    validation: Sequence[Location] | None = None,
    background: Sequence[Location] | None = None,
    training: TrainSettings = TrainSettings(),
    labelling: LabelSettings = LabelSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Train a model on full data sets. Running it again continues a stopped run."""
    folder, sets, held_out, bare = Path(output), *map(several, (labels, validation, background))
    if training.kind in LEARNERS:
        done = train_detector(sets, folder, held_out, bare, training, labelling, reporter)
        return Result(*done, folder) if done else Result([])
    if bare:
        raise UserError("--background is for detectors, not for --kind unireid.")
    from skyfauna.teach.unireid.stage import train_unireid

    return Result(*train_unireid(sets, folder, held_out, training, labelling, reporter), folder)
