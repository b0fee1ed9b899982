"""`train`: a detector trained on fully labelled data sets, from labels to model folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from skyfauna.detect.folder import Description, taught_on
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.assessment import Outcome, counting_threshold
from skyfauna.teach.examples import images_of, read_training_set
from skyfauna.teach.model_folder import check_model_output, save_model
from skyfauna.teach.patches import Example, TrainingSet
from skyfauna.teach.splits import held_out

LEARNERS = {
    Spotter.kind: "skyfauna.teach.spotter_learner:SpotterLearner",
    OpenWildlife.kind: "skyfauna.teach.openwildlife.trainer:GroundingLearner",
}
"""The kinds of detector that can be trained, by import path, as each takes seconds to import."""


def train_detector(
    labels: Sequence[Location],
    folder: Path,
    validation: Sequence[Location],
    background: Sequence[Location],
    training: TrainSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings | None:
    """With several processes, only the main one returns the findings. The others return None."""
    sources = [*labels, *validation]
    check_model_output(folder)
    data = read_training_set(sources, labelling, reporter=reporter)
    train_split, val_split = _split(data, labels, validation)
    empty = [Example.empty(image, True, len(sources)) for image in images_of(background)]
    from skyfauna.teach import train_loop

    job = train_loop.TrainingJob(data, train_split, val_split, empty, training, labelling, reporter)
    learner: train_loop.DetectorLearner = resolve_name(LEARNERS[training.kind])(job)
    names = ["/".join(Path(source).resolve().parts[-2:]) for source in sources]
    # A run is resumed only if its signature is the same. Patience and the device may change.
    settings = replace(training, start=learner.start, patience=1), replace(labelling, device="auto")
    signature = repr((data.fingerprint(), len(train_split), len(empty), learner.base, settings))

    def validate() -> dict[str, float]:
        scored = learner.outcomes(data.match).items()
        return {f"AP50 of {names[n]}": one.average_precision for n, one in scored if one.animals}

    train_loop.train(learner, validate, folder, signature, training.patience, reporter)
    if not learner.leads:
        return None

    raw = learner.outcomes(data.match)
    calibration = Outcome.joined(list(raw.values())).calibration(learner.calibration_prior)
    scored = {source: outcome.calibrated(calibration) for source, outcome in raw.items()}
    threshold = counting_threshold(list(scored.values()))
    expected = {names[n]: one.at(threshold) for n, one in scored.items()}
    sizes = data.length_px, learner.gsd_m
    description = Description(
        training.kind, data.classes, *sizes, threshold, calibration, expected, learner.base
    )
    animals = sum(len(one.boxes) for one in train_split)
    history = [
        f"Trained from {Path(learner.start).name} for {counted(learner.steps, 'step')} on "
        f"{counted(animals, 'animal')} in {counted(len(train_split), 'image')}.",
        *(
            f"On {one['animals']:,} held-out animals of {name}: AP {one['ap']:.2f}, precision "
            f"{one['precision']:.2f}, recall {one['recall']:.2f}, {one['found']:,} counted."
            for name, one in expected.items()
        ),
    ]
    learnt_from = taught_on(learner.start) | data.taught_on()
    save_model(folder, description, learner.write, history, learnt_from)
    train_loop.remove_checkpoint(folder)
    figures = {"steps": learner.steps, "threshold": threshold, "expected": expected}
    return history, figures


def _split(
    data: TrainingSet, labels: Sequence[Location], validation: Sequence[Location]
) -> list[list[Example]]:
    """The training examples and the validation examples."""
    if partial := next((one for one in data.examples if not one.complete), None):
        raise UserError(
            f"{partial.image.location} is not marked complete, so it may hold unmarked animals. "
            "Mark it, or use `teach`, which takes partial labels."
        )
    # A data set with no validation labels in its folder has some of its images held out.
    validated = {Path(source).resolve().parent for source in validation}
    held_images = {one.image.location for one in data.examples if one.source >= len(labels)}
    for number, source in enumerate(labels):
        if Path(source).resolve().parent not in validated:
            own = [one.image.location for one in data.examples if one.source == number]
            held_images |= held_out(own)
    parts = [
        [one for one in data.examples if (one.image.location in held_images) == kept]
        for kept in (False, True)
    ]
    if not all(any(len(one.boxes) for one in part) for part in parts):
        raise UserError(
            f"{labels[0]} has too few images with animals to hold any out. Use `teach`."
        )
    return parts
