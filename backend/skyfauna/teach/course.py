"""A detector's training on full data sets, from the labels to the saved folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skyfauna.describing import descriptions_of
from skyfauna.detect.folder import Description, taught_on
from skyfauna.detect.kinds import grounding_description, kind_of, model_folder, starting_weights
from skyfauna.detect.probe import SPOTTER_CALIBRATION
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.hub import imported_models, runtime
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach.assessment import Outcome, counting_threshold
from skyfauna.teach.examples import images_of, lesson_of
from skyfauna.teach.model_folder import check_model_output, expectation, save_model
from skyfauna.teach.openwildlife.recipe import SMALL, SWIN, recipe_for
from skyfauna.teach.patches import Example, Lesson, Patch, cut_patches
from skyfauna.teach.splits import held_out

if TYPE_CHECKING:
    from skyfauna.teach.training import DetectorLearner

_MOST_PATCHES, _MOST_VALIDATION_PATCHES = 3000, 600  # about 3 GB together
_MOST_VALIDATION_TILES = 200
_SPOTTER_STEPS, _SPOTTER_BATCH, _SPOTTER_RATE = 3000, 16, 2e-3


@dataclass(frozen=True)
class _Course:
    """What a kind of model is trained with."""

    lesson: Lesson
    fitting: list[Example]
    checking: list[Example]
    bare: list[Example]
    training: TrainSettings
    labelling: LabelSettings
    reporter: Reporter


@dataclass(frozen=True)
class _Run:
    learner: "DetectorLearner"
    validation: list[Patch]
    start: str
    usual_calibration: tuple[float, float]
    gsd_m: float | None
    """The resolution to which imagery is scaled for this model."""
    base: dict[str, Any] | None = None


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
    lesson = lesson_of(sources, labelling)
    fitting, checking = _split(lesson, labels, validation)
    nothing = np.empty((0, 4))
    bare = [
        Example(image, nothing, np.empty(0, int), nothing, True, len(sources))
        for image in images_of(background)
    ]
    course = _Course(lesson, fitting, checking, bare, training, labelling, reporter)
    run = (_spotter if training.kind == "spotter" else _openwildlife)(course)

    from skyfauna.teach import training as long_run

    learner, match = run.learner, lesson.match
    names = ["/".join(Path(source).resolve().parts[-2:]) for source in sources]
    # Patience and the device may change between the parts of one run.
    settings = replace(training, start=run.start, patience=1), replace(labelling, device="auto")
    job = repr((lesson.fingerprint(), len(fitting), len(bare), run.base, settings))

    def validate() -> dict[str, float]:
        scored = long_run.outcomes(learner, run.validation, match).items()
        return {f"AP50 of {names[n]}": one.average_precision for n, one in scored if one.animals}

    long_run.train(learner, validate, folder, job, training.patience, reporter)
    if not learner.leads:
        return None

    raw = long_run.outcomes(learner, run.validation, match)
    calibration = Outcome.joined(list(raw.values())).calibration(run.usual_calibration)
    scored = {source: outcome.calibrated(calibration) for source, outcome in raw.items()}
    threshold = counting_threshold(list(scored.values()))
    expected = {names[n]: one.at(threshold) for n, one in scored.items()}
    sizes = lesson.length_px, run.gsd_m
    description = Description(
        training.kind, lesson.classes, *sizes, threshold, calibration, expected, run.base
    )
    animals = sum(len(one.boxes) for one in fitting)
    history = [
        f"Trained from {Path(run.start).name} for {counted(learner.steps, 'step')} on "
        f"{counted(animals, 'animal')} in {counted(len(fitting), 'image')}.",
        *expectation(description),
    ]
    save_model(
        folder, description, learner.write, history, taught_on(run.start) | lesson.taught_on()
    )
    long_run.remove_checkpoint(folder)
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
    return parts


def _spotter(course: _Course) -> _Run:
    from skyfauna.teach.spotter_run import SpotterLearner
    from skyfauna.teach.trainer import Trainer

    lesson, training, labelling = course.lesson, course.training, course.labelling
    start, rng = training.start or "general", np.random.default_rng(labelling.seed)
    weights = starting_weights(start, course.reporter)
    fitting, checking, empty = (
        cut_patches(part, [*map(zoom, part)], most, rng, course.reporter)
        for part, zoom, most in (
            (course.fitting, lesson.zoom, _MOST_PATCHES),
            (course.checking, lesson.zoom, _MOST_VALIDATION_PATCHES),
            (course.bare, lambda _: 1.0, _MOST_VALIDATION_PATCHES),
        )
    )
    learner = SpotterLearner(
        Trainer(len(lesson.classes), weights, labelling.device, labelling.seed),
        fitting,
        empty,
        training.steps or _SPOTTER_STEPS,
        training.batch or _SPOTTER_BATCH,
        training.rate or _SPOTTER_RATE,
    )
    return _Run(learner, checking, start, SPOTTER_CALIBRATION, lesson.gsd_m)


def _openwildlife(course: _Course) -> _Run:
    import torch

    from skyfauna.grounding.captions import Captioner
    from skyfauna.teach.openwildlife.crops import Crops
    from skyfauna.teach.openwildlife.start import starting_network
    from skyfauna.teach.openwildlife.trainer import GroundingLearner

    lesson, training, labelling = course.lesson, course.training, course.labelling
    best = "openwildlife" if "openwildlife" in imported_models() else "mm-grounding-dino"
    start = training.start or (SMALL if runtime(labelling.device)[0].type == "cpu" else best)
    folder = None if start in (SMALL, SWIN) else model_folder(start, course.reporter)
    if folder and kind_of(folder) != "openwildlife":
        raise UserError(f"--start {start} is not {SMALL}, {SWIN} or an openwildlife model.")
    earlier = (grounding_description(folder).base or {}) if folder else {}
    learnt = earlier.get("descriptions") or {}
    said = descriptions_of(lesson.classes, training, learnt, course.reporter)

    torch.manual_seed(labelling.seed)
    network, noise_labels = starting_network(folder or start, course.reporter)
    reduced = network.config.backbone_config.model_type == "resnet"
    recipe = recipe_for(training, reduced, bool(folder) and start != "mm-grounding-dino")
    animal_px = recipe.animal_px or lesson.length_px
    # The paper keeps every data set's own pixels, so its models need no ground resolution.
    zooms = [
        [lesson.zoom(one, animal_px) if recipe.animal_px else 1.0 for one in part]
        for part in (course.fitting, course.checking)
    ]
    captioner = Captioner(network.tokenizer, network.config.max_text_len, lesson.classes, said)
    examples, scales = course.fitting + course.bare, zooms[0] + [1.0] * len(course.bare)
    crops = Crops(examples, scales, recipe.tile_px, captioner)
    rng = np.random.default_rng(labelling.seed)
    checking = cut_patches(
        course.checking, zooms[1], _MOST_VALIDATION_TILES, rng, course.reporter, recipe.tile_px
    )
    learner = GroundingLearner(
        network, noise_labels, crops, captioner, recipe, labelling.device, labelling.seed
    )
    base = {
        "tile_px": recipe.tile_px,
        "zoom": animal_px / lesson.length_px,
        "descriptions": said and dict(zip(lesson.classes, said, strict=True)),
    }
    return _Run(
        learner, checking, start, (1.0, 0.0), lesson.gsd_m if recipe.animal_px else None, base
    )
