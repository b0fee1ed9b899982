"""A model from a few labels, by the method that is asked for."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.folder import VERIFIER_WEIGHTS, Description, read_description, taught_on
from skyfauna.detect.interface import Detector
from skyfauna.detect.kinds import base_of_probe, starting_weights
from skyfauna.detect.probe import SPOTTER_CALIBRATION
from skyfauna.detect.runner import Runner
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.hub import fetch, registry
from skyfauna.settings import LabelSettings, TeachSettings
from skyfauna.species import species_to_find
from skyfauna.survey.record import as_surveyed
from skyfauna.teach.assessment import Outcome, Taught, counting_threshold
from skyfauna.teach.comparison import Comparison
from skyfauna.teach.examples import lesson_of
from skyfauna.teach.model_folder import check_model_output, save_model
from skyfauna.teach.patches import Lesson
from skyfauna.teach.probe_fit import Sighted, sight

_PROBE_SHARE = {"probe": 0.7, "auto": 0.25, "combined": 0.25}  # of the time
_MIRROR_IMAGES = 7
_NEAR_ENOUGH = 1.6
_UNLABELLED_IMAGES = 8  # of a reviewed survey. Each must be decoded


def teach_into(
    folder: Path,
    labels: Sequence[Location],
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings:
    started = time.monotonic()
    check_model_output(folder)
    lesson = lesson_of(labels, labelling, _UNLABELLED_IMAGES)
    waited = time.monotonic()
    start = None if teaching.method == "probe" else starting_weights(teaching.start, reporter)
    adapting = start and teaching.method == "auto" and start.with_name(VERIFIER_WEIGHTS).exists()
    if teaching.method != "spotter":
        fetch("dinov2" if adapting else "owlvit", reporter)
    deadline = started + teaching.seconds + time.monotonic() - waited
    if start and adapting:
        taught, description = _adapted(
            lesson, start.parent, deadline, teaching, labelling, reporter
        )
    else:
        taught, description = _fitted(lesson, start, deadline, teaching, labelling, reporter)

    outcome, threshold = taught.outcome, description.threshold
    expected = {"its labels": outcome.at(threshold)} if outcome.animals else {}
    animals = sum(len(one.boxes) for one in lesson.examples)
    complete = sum(one.complete for one in lesson.examples)
    history = [
        f"Taught a model ({taught.kind}) from {counted(animals, 'animal')} of about "
        f"{lesson.length_px:.0f} pixels in {counted(len(lesson.examples), 'image')}, {complete} of "
        "them complete.",
        *_held_out(taught, threshold),
    ]
    learnt_from = taught_on(teaching.start) | lesson.taught_on()
    save_model(folder, replace(description, expected=expected), taught.write, history, learnt_from)
    figures = {
        "kind": taught.kind,
        "threshold": threshold,
        "ap": outcome.average_precision,
        "expected": expected,
        "size_px": lesson.length_px,
    }
    return history, figures


def _held_out(taught: Taught, threshold: float) -> list[str]:
    """No AP is promised: these animals stand beside the ones that it learnt from."""

    def tally(outcome: Outcome) -> str:
        right = outcome.right[outcome.scores >= threshold]
        return f"{right.sum():,} and made {counted(int((~right).sum()), 'known mistake')}"

    if not taught.outcome.animals:
        return []
    before = f" Before teaching, it found {tally(taught.before)}." if taught.before else ""
    held_out = counted(taught.outcome.animals, "held-out animal")
    return [
        f"Of {held_out}, it found {tally(taught.outcome)}.{before}",
        "It will do less well on other images. An audit measures by how much.",
    ]


def _adapted(
    lesson: Lesson,
    start: Path,
    deadline: float,
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> tuple[Taught, Description]:
    from skyfauna.teach.adaptation import Adaptation

    course = Adaptation(lesson, start, labelling.device, labelling.seed, reporter)
    taught = course.run(deadline)
    first = read_description(start)
    return taught, replace(
        first, classes=lesson.classes, length_px=lesson.length_px, gsd_m=lesson.gsd_m
    )


def _fitted(
    lesson: Lesson,
    start: Path | None,
    deadline: float,
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> tuple[Taught, Description]:
    rng, base = np.random.default_rng(labelling.seed), _base(lesson, teaching.find)
    method = teaching.method
    sighted = (
        [] if method == "spotter" else _sighted(lesson, base, teaching, labelling, rng, reporter)
    )
    course = Comparison(lesson, sighted, reporter)
    if start is None:
        taught = course.probe_alone()
    else:
        from skyfauna.teach.trainer import Trainer

        trainer = Trainer(len(lesson.classes), start, labelling.device, labelling.seed)
        taught = course.with_spotter(trainer, method, teaching.start == "imagenet", deadline, rng)
    alone = taught.kind == "spotter"
    calibration = taught.outcome.calibration(SPOTTER_CALIBRATION if alone else (1.0, 0.0))
    taught = replace(taught, outcome=taught.outcome.calibrated(calibration))
    threshold, sizes = counting_threshold([taught.outcome]), (lesson.length_px, lesson.gsd_m)
    return taught, Description(
        taught.kind, lesson.classes, *sizes, threshold, calibration, base=None if alone else base
    )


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
        min(text_model["animal_px"] / lesson.length_px, Detector.useful_zoom),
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
        turns = 0 if teaching.method == "probe" else _MIRROR_IMAGES
        return sight(lesson.examples, runner, seconds, turns, rng, reporter)
