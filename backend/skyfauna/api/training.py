"""The train command."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skyfauna.api.examples import images_of, lesson_of
from skyfauna.api.results import Result, counted
from skyfauna.detect.folder import SPOTTER_WEIGHTS, Description
from skyfauna.detect.loading import starting_weights
from skyfauna.detect.probe import SPOTTER_CALIBRATION
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.assessment import (
    Outcome,
    counting_threshold,
    fit_calibration,
)
from skyfauna.teach.patches import Example, cut_patches
from skyfauna.teach.saving import check_model_output, expectation, save_model
from skyfauna.teach.splitting import held_out

_MOST_PATCHES, _MOST_VALIDATION_PATCHES = 3000, 600  # about 3 GB together


def train(
    labels: Sequence[Location],
    output: Location,
    validation: Sequence[Location] | None = None,
    background: Sequence[Location] | None = None,
    training: TrainSettings = TrainSettings(),
    labelling: LabelSettings = LabelSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Train a spotter on full data sets. Running it again continues a stopped run."""
    folder, sources = Path(output), [*labels, *(validation or ())]
    check_model_output(folder)
    lesson = lesson_of(sources, labelling)
    if partial := next((one for one in lesson.examples if not one.complete), None):
        raise UserError(
            f"{partial.image.location} is not marked complete, so it may hold unmarked animals. "
            "Mark it, or use `teach`, which takes partial labels."
        )
    # A data set with no validation labels of its own, in the same folder, gives up some images.
    checked = {Path(source).resolve().parent for source in validation or ()}
    held = {one.image.location for one in lesson.examples if one.source >= len(labels)}
    for number, source in enumerate(labels):
        if Path(source).resolve().parent not in checked:
            held |= held_out(
                [one.image.location for one in lesson.examples if one.source == number]
            )
    parts = [
        [one for one in lesson.examples if (one.image.location in held) == kept]
        for kept in (False, True)
    ]
    if not all(any(len(one.boxes) for one in part) for part in parts):
        raise UserError(
            f"{labels[0]} has too few images with animals to hold any out. Use `teach`."
        )

    rng, nothing = np.random.default_rng(labelling.seed), np.empty((0, 4))
    fitting, checking = (
        cut_patches(part, [*map(lesson.zoom, part)], most, rng, reporter)
        for part, most in zip(parts, (_MOST_PATCHES, _MOST_VALIDATION_PATCHES), strict=True)
    )
    bare = [
        Example(image, nothing, np.empty(0, int), nothing, True, len(sources))
        for image in images_of(background or ())
    ]
    empty = (
        cut_patches(bare, [1.0] * len(bare), _MOST_VALIDATION_PATCHES, rng, reporter)
        if bare
        else []
    )

    from skyfauna.teach import training as long_run
    from skyfauna.teach.trainer import Trainer

    start = starting_weights(training.start, reporter)
    trainer = Trainer(len(lesson.classes), start, labelling.device, labelling.seed)
    job = repr((lesson.fingerprint(), len(fitting), len(empty), training, labelling))
    long_run.train(trainer, fitting, empty, checking, lesson.match, folder, job, training, reporter)

    raw = long_run.outcomes(trainer, checking, lesson.match)
    calibration = fit_calibration(Outcome.joined(list(raw.values())), SPOTTER_CALIBRATION)
    scored = {source: outcome.calibrated(calibration) for source, outcome in raw.items()}
    threshold = counting_threshold(list(scored.values()))
    expected = {
        "/".join(Path(sources[n]).resolve().parts[-2:]): one.at(threshold)
        for n, one in scored.items()
    }
    description = Description(
        "spotter", lesson.classes, lesson.length_px, lesson.gsd_m, threshold, calibration, expected
    )
    animals = sum(len(one.boxes) for one in parts[0])
    history = [
        f"Trained from {Path(training.start).name} for {counted(trainer.steps, 'step')} on "
        f"{counted(animals, 'animal')} in {counted(len(parts[0]), 'image')}."
    ]
    save_model(folder, description, {SPOTTER_WEIGHTS: trainer.network.save}, history)
    long_run.remove_checkpoint(folder)
    figures = {"steps": trainer.steps, "threshold": threshold, "expected": expected}
    return Result(history + expectation(description), figures, folder)
