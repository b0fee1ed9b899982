"""A detector's training on full data sets, from the labels to the saved folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from skyfauna.detect.folder import Description, taught_on
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.assessment import Outcome, counting_threshold
from skyfauna.teach.examples import images_of, lesson_of
from skyfauna.teach.model_folder import check_model_output, save_model
from skyfauna.teach.patches import Example, Lesson
from skyfauna.teach.splits import held_out

LEARNERS = {
    Spotter.kind: "skyfauna.teach.spotter_learner:SpotterLearner",
    OpenWildlife.kind: "skyfauna.teach.openwildlife.trainer:GroundingLearner",
}
"""The kinds of detector that can be trained. Each takes seconds to import."""


def train_detector(
    labels: Sequence[Location],
    folder: Path,
    validation: Sequence[Location],
    background: Sequence[Location],
    training: TrainSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings | None:
    """None in all but the first of the processes that train together."""
    sources = [*labels, *validation]
    check_model_output(folder)
    lesson = lesson_of(sources, labelling, reporter=reporter)
    fitting, checking = _split(lesson, labels, validation)
    nothing = np.empty((0, 4))
    bare = [
        Example(image, nothing, np.empty(0, int), nothing, True, len(sources))
        for image in images_of(background)
    ]
    from skyfauna.teach import train_loop

    course = train_loop.Course(lesson, fitting, checking, bare, training, labelling, reporter)
    learner: train_loop.DetectorLearner = resolve_name(LEARNERS[training.kind])(course)
    names = ["/".join(Path(source).resolve().parts[-2:]) for source in sources]
    # Patience and the device may change between the parts of one run.
    settings = replace(training, start=learner.start, patience=1), replace(labelling, device="auto")
    job = repr((lesson.fingerprint(), len(fitting), len(bare), learner.base, settings))

    def validate() -> dict[str, float]:
        scored = learner.outcomes(lesson.match).items()
        return {f"AP50 of {names[n]}": one.average_precision for n, one in scored if one.animals}

    train_loop.train(learner, validate, folder, job, training.patience, reporter)
    if not learner.leads:
        return None

    raw = learner.outcomes(lesson.match)
    calibration = Outcome.joined(list(raw.values())).calibration(learner.usual_calibration)
    scored = {source: outcome.calibrated(calibration) for source, outcome in raw.items()}
    threshold = counting_threshold(list(scored.values()))
    expected = {names[n]: one.at(threshold) for n, one in scored.items()}
    sizes = lesson.length_px, learner.gsd_m
    description = Description(
        training.kind, lesson.classes, *sizes, threshold, calibration, expected, learner.base
    )
    animals = sum(len(one.boxes) for one in fitting)
    history = [
        f"Trained from {Path(learner.start).name} for {counted(learner.steps, 'step')} on "
        f"{counted(animals, 'animal')} in {counted(len(fitting), 'image')}.",
        *(
            f"On {one['animals']:,} held-out animals of {name}: AP {one['ap']:.2f}, precision "
            f"{one['precision']:.2f}, recall {one['recall']:.2f}, {one['found']:,} counted."
            for name, one in expected.items()
        ),
    ]
    learnt_from = taught_on(learner.start) | lesson.taught_on()
    save_model(folder, description, learner.write, history, learnt_from)
    train_loop.remove_checkpoint(folder)
    figures = {"steps": learner.steps, "threshold": threshold, "expected": expected}
    return history, figures


def _split(
    lesson: Lesson, labels: Sequence[Location], validation: Sequence[Location]
) -> list[list[Example]]:
    if partial := next((one for one in lesson.examples if not one.complete), None):
        raise UserError(
            f"{partial.image.location} is not marked complete, so it may hold unmarked animals. "
            "Mark it, or use `teach`, which takes partial labels."
        )
    # A data set with no validation labels of its own, in the same folder, gives up some images.
    checked = {Path(source).resolve().parent for source in validation}
    held = {one.image.location for one in lesson.examples if one.source >= len(labels)}
    for number, source in enumerate(labels):
        if Path(source).resolve().parent not in checked:
            own = [one.image.location for one in lesson.examples if one.source == number]
            held |= held_out(own)
    parts = [
        [one for one in lesson.examples if (one.image.location in held) == kept]
        for kept in (False, True)
    ]
    if not all(any(len(one.boxes) for one in part) for part in parts):
        raise UserError(
            f"{labels[0]} has too few images with animals to hold any out. Use `teach`."
        )
    return parts
