"""The teach command."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from skyfauna.api.examples import as_surveyed, lesson_of
from skyfauna.api.results import Result, counted
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.folder import Description, taught_on
from skyfauna.detect.loading import base_of_probe, starting_weights
from skyfauna.detect.running import Runner
from skyfauna.detect.tiling import USEFUL_ZOOM
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.hub import fetch, registry
from skyfauna.settings import LabelSettings, TeachSettings
from skyfauna.species import species_to_find
from skyfauna.teach.assessment import counting_threshold, fit_calibration
from skyfauna.teach.patches import Lesson
from skyfauna.teach.probing import Sighted, sight
from skyfauna.teach.saving import check_model_output, expectation, save_model
from skyfauna.teach.teaching import Teaching

_PROBE_SHARE = {"probe": 0.7, "auto": 0.25, "combined": 0.25, "spotter": 0.15}  # of the time
_MIRROR_IMAGES = 7
_NEAR_ENOUGH = 1.6
_FEW_HELD_OUT = 30


def teach(
    labels: Sequence[Location],
    output: Location,
    teaching: TeachSettings = TeachSettings(),
    labelling: LabelSettings = LabelSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Make a detector from a few labels, which may be partial."""
    folder, method, started = Path(output), teaching.method, time.monotonic()
    check_model_output(folder)
    lesson = lesson_of(labels, labelling)
    # Even a spotter needs the probe if labels are partial, to tell which ground is safely empty.
    probing = method != "spotter" or not all(one.complete for one in lesson.examples)
    waited = time.monotonic()
    start = None if method == "probe" else starting_weights(teaching.start, reporter)
    if probing:
        fetch("owlvit", reporter)
    deadline = started + teaching.seconds + time.monotonic() - waited

    rng, base = np.random.default_rng(labelling.seed), _base(lesson, teaching.find)
    sighted = _sighted(lesson, base, teaching, labelling, rng, reporter) if probing else []
    course = Teaching(lesson, sighted, reporter)
    if start is None:
        taught = course.probe_alone()
    else:
        from skyfauna.teach.trainer import Trainer

        trainer = Trainer(len(lesson.classes), start, labelling.device, labelling.seed)
        taught = course.with_spotter(trainer, method, teaching.start == "imagenet", deadline, rng)

    calibration = fit_calibration(taught.outcome, taught.expected_calibration)
    outcome = taught.outcome.calibrated(calibration)
    threshold = counting_threshold([outcome])
    expected = {"its labels": outcome.at(threshold)} if outcome.animals else {}
    description = Description(
        taught.kind,
        lesson.classes,
        lesson.length_px,
        lesson.gsd_m,
        threshold,
        calibration,
        expected,
        None if taught.kind == "spotter" else base,
    )
    animals = sum(len(one.boxes) for one in lesson.examples)
    complete = sum(one.complete for one in lesson.examples)
    history = [
        f"Taught a model ({taught.kind}) from {counted(animals, 'animal')} in "
        f"{counted(len(lesson.examples), 'image')}, {complete} of them complete."
    ]
    if len(taught.rivals) > 1:
        history.append(
            "Held-out AP: "
            + ", ".join(f"{kind} {ap:.2f}" for kind, ap in taught.rivals.items())
            + "."
        )
    if outcome.animals < _FEW_HELD_OUT or complete < len(lesson.examples):
        history.append("With so few complete labels, the held-out figures are rough and run high.")
    save_model(
        folder,
        description,
        taught.write,
        history,
        taught_on(teaching.start) | lesson.taught_on(),
    )
    figures = {
        "kind": taught.kind,
        "threshold": threshold,
        "ap": outcome.average_precision,
        "expected": expected,
    }
    return Result(history + expectation(description), figures, folder)


def _is_cached(lesson: Lesson, find: str | None) -> bool:
    """Whether the probe can use the boxes that the reviewed survey left in the cache."""
    return lesson.survey.get("model") == "owlvit" and not find


def _base(lesson: Lesson, find: str | None) -> dict[str, Any]:
    """How to ask the text model for boxes. As the survey did, if any: those are cached."""
    text_model = registry()["owlvit"]
    if _is_cached(lesson, find):
        species = species_to_find(lesson.survey["find"], lesson.survey["length"])
        return {
            "species": [*map(asdict, species)],
            "pixel_scale": text_model["pixel_scale"],
            "knows_size": True,
        }
    labels = Counter(np.concatenate([one.labels for one in lesson.examples]).tolist())
    lengths = [lesson.length_px * lesson.gsd_m] if lesson.gsd_m else []
    one = species_to_find([find or lesson.classes[labels.most_common(1)[0][0]]], lengths)[0]
    one = replace(one, looks_like=one.looks_like or ("slug", "animal"))
    zoom, usual = (
        min(text_model["animal_px"] / lesson.length_px, USEFUL_ZOOM),
        text_model["pixel_scale"],
    )
    zoom = usual if 1 / _NEAR_ENOUGH < zoom / usual < _NEAR_ENOUGH else zoom  # which may be cached
    return {"species": [asdict(one)], "pixel_scale": zoom, "knows_size": bool(lengths)}


def _sighted(
    lesson: Lesson,
    base: dict[str, Any],
    teaching: TeachSettings,
    labelling: LabelSettings,
    rng: np.random.Generator,
    reporter: Reporter,
) -> list[Sighted]:
    settings = as_surveyed(lesson.survey if _is_cached(lesson, teaching.find) else {})
    detector = base_of_probe(base, labelling.device, reporter)
    detector.needs_features = True
    with closing(ResultCache(settings.cache_mb, reporter)) as cache:
        runner = Runner(detector, settings, cache)
        seconds = teaching.seconds * _PROBE_SHARE[teaching.method]
        turns = 0 if teaching.method in ("probe", "spotter") else _MIRROR_IMAGES
        return sight(lesson.examples, runner, seconds, turns, rng, reporter)
